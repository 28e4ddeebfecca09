"""Commands that turn another scheduler's jobs into a jobs file."""

import getpass
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from orchestrator.core.text import counted, printable
from orchestrator.errors import BadInput

if TYPE_CHECKING:
    from orchestrator.importers.draft import Draft
    from orchestrator.importers.source import Options


@click.group("import")
def import_() -> None:
    """Turn a crontab or OpenClaw's jobs into a jobs file.

    The file goes to standard output, and what was not carried over to standard error.
    """


def _shared(command: Callable[..., None]) -> Callable[..., None]:
    for decorate in (
        click.option("--keep-secrets", is_flag=True, help="Copy secret variables and webhook URLs into the file."),
        click.option("--timezone", metavar="ZONE", help="The old host's time zone, for jobs that name none."),
        click.option("--host", metavar="NAME", help="Start each name with NAME, and pin the jobs to the queue NAME."),
        click.argument("file"),
    ):
        command = decorate(command)
    return command


@import_.command()
@_shared
@click.option("--form", type=click.Choice(["user", "system"]), help="Whether a user stands before each command.")
@click.option("--worker-user", metavar="USER", help="The user that the workers run as.  [default: you]")
def crontab(file: str, form: str | None, worker_user: str | None, **shared: Any) -> None:
    """Import a user's or a system crontab. FILE may be -."""
    from orchestrator.importers.crontab import convert
    from orchestrator.importers.crontab_lines import LARGEST_CRONTAB
    from orchestrator.importers.source import read

    options = _options(**shared)
    _print(convert(read(file, LARGEST_CRONTAB), options, form=form, worker_user=worker_user or _own_name()))


@import_.command()
@_shared
@click.option("--model", metavar="PROVIDER/MODEL", help="OpenClaw's default model, for jobs that name none.")
@click.option("--workspace", metavar="FOLDER", help="Where jobs work, such as ~/.openclaw/workspace.")
def openclaw(file: str, model: str | None, workspace: str | None, **shared: Any) -> None:
    """Import `openclaw cron list --all --json`, or a jobs.json. FILE may be -."""
    from orchestrator.importers.openclaw import convert
    from orchestrator.importers.openclaw_export import LARGEST_EXPORT
    from orchestrator.importers.source import read

    options = _options(**shared)
    _print(convert(read(file, LARGEST_EXPORT), options, model=model, workspace=workspace, now=datetime.now(UTC)))


def _own_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no account
        return "unknown"


def _options(host: str | None, timezone: str | None, keep_secrets: bool) -> "Options":
    from orchestrator.config.queues import MONITOR_QUEUE
    from orchestrator.config.schedule import clean_timezone
    from orchestrator.config.settings import worker_environment
    from orchestrator.importers.source import Options

    if host is not None and (host == MONITOR_QUEUE or not re.fullmatch(r"\w[\w.-]{0,39}", host)):
        raise BadInput(f'--host: use up to 40 letters, digits and _ . -, and not "{MONITOR_QUEUE}"')
    try:
        zone = clean_timezone(timezone) if timezone is not None else None
    except ValueError as error:
        raise BadInput(f"--timezone: {error}") from None
    return Options(host, zone, keep_secrets, worker_environment())


def _print(draft: "Draft") -> None:
    from orchestrator.importers import writing

    click.echo(writing.jobs_file(draft), nl=False)
    summary = f"Imported {counted(len(draft.jobs), 'job')}, {sum(job.enabled for job in draft.jobs):,} enabled."
    if any(job.decisions for job in draft.jobs):
        summary += " Settle each DECIDE comment, then remove that job's enabled = false."
    click.echo(printable("\n".join([*writing.report(draft), summary])), err=True)


COMMANDS = (import_,)
