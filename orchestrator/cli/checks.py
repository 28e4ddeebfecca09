"""Commands that check a deployment, and exit with 1 if they find a fault."""

from typing import TYPE_CHECKING

import click

from orchestrator.cli import common
from orchestrator.errors import BadInput

if TYPE_CHECKING:
    from orchestrator.runtime.findings import Finding


def _report(findings: "list[Finding]", as_json: bool) -> None:
    ok = all(finding.ok for finding in findings)
    if as_json:
        common.print_json({"ok": ok, "checks": findings})
    else:
        from orchestrator.cli.render import line, show

        marks = {True: ("ok    ", "green"), False: ("FAIL  ", "red")}
        show(*(line(marks[finding.ok], f"{finding.name}: {finding.detail}") for finding in findings))
    if not ok:
        raise click.exceptions.Exit(1)


@click.command()
@click.option("--timeout", default="5s", show_default=True, metavar="DURATION", help="How long each part may take.")
@click.option(
    "--live",
    "role",
    type=click.Choice(["worker", "beat", "monitor"]),
    help="Only check, without Redis, that this host's processes of a role are not stuck.",
)
@common.json_option
def health(timeout: str, role: str | None, as_json: bool) -> None:
    """Prove that the whole path works, for probes.

    Redis must answer, beat must tick, and a real task must come back from the monitor and from each queue.
    """
    from orchestrator.config.durations import positive_seconds

    if role:
        from orchestrator.runtime import liveness

        alive = liveness.check(common.settings(), role)
        common.print_json({"ok": True, "detail": alive}) if as_json else click.echo(alive)
        return

    from orchestrator.runtime.health import check

    try:
        seconds = positive_seconds(timeout)
    except ValueError as error:
        raise BadInput(f"--timeout: {error}") from None
    _report(check(common.broker(), seconds), as_json)


@click.command()
@common.json_option
def doctor(as_json: bool) -> None:
    """Check keys, programs, folders and queues, on each worker."""
    from orchestrator.runtime import doctor
    from orchestrator.runtime.findings import Finding

    findings, file = [], None
    if common.settings().config.exists():
        try:
            file = common.fleet()
        except BadInput as error:
            findings += [Finding("jobs file", False, mistake) for mistake in str(error).splitlines()]
    _report(findings + doctor.diagnose(common.broker(), file), as_json)


@click.command()
def drill() -> None:
    """Play three stalls, and show each recovery. Uses a throwaway stack, and needs no key."""
    from orchestrator.cli.drill_view import perform

    if not perform():
        raise click.exceptions.Exit(1)


COMMANDS = (health, doctor, drill)
