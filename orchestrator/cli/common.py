"""What several commands share."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from orchestrator.cli import completion
from orchestrator.errors import BadInput, HeadwayError

if TYPE_CHECKING:
    from orchestrator.config.loader import Fleet
    from orchestrator.config.settings import Settings
    from orchestrator.runtime.broker import Broker
    from orchestrator.store.client import Store

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
job_argument = click.argument("job", shell_complete=completion.jobs)
run_argument = click.argument("run", shell_complete=completion.runs)


def settings() -> "Settings":
    from orchestrator.config.settings import load_settings

    return load_settings()


def fleet() -> "Fleet":
    from orchestrator.config.loader import load_fleet

    return load_fleet(settings().config)


def broker() -> "Broker":
    from orchestrator.runtime.broker import Broker

    return Broker(settings())


def store() -> "Store":
    return broker().store


def applied_jobs(store: "Store", name: str) -> list[str]:
    """The job of that name, or all the jobs that `for_each` made of it."""
    from orchestrator.store import jobs

    if found := [job for job in jobs.names(store) if f"{job}/".startswith(f"{name}/")]:
        return found
    raise not_applied(store, name)


def not_applied(store: "Store", name: str) -> HeadwayError:
    from orchestrator.config.loader import no_such_job
    from orchestrator.store import jobs

    with suppress(HeadwayError):
        if name in fleet().jobs:
            return BadInput(f'"{name}" is in the jobs file, which has not been applied; run `headway apply`')
    return no_such_job(name, jobs.names(store))


def print_json(value: object, indent: int = 2) -> None:
    """An indent of 0 gives one line. All is ASCII, so that no control character reaches a terminal."""
    import json

    import msgspec

    text = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    click.echo(re.sub(r"[^\0-~]+", lambda found: json.dumps(found[0])[1:-1], text))
