"""Commands that tell how the whole deployment is doing."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from orchestrator.cli import common
from orchestrator.errors import BadInput, HeadwayError

if TYPE_CHECKING:
    from orchestrator.cli.render import Line
    from orchestrator.runtime.findings import Finding
    from orchestrator.store.client import Store
    from orchestrator.store.overview import Overview


@click.command()
@click.option("--watch", is_flag=True, help="Refresh every second, until Ctrl-C.")
@common.json_option
def status(watch: bool, as_json: bool) -> None:
    """Show what runs, what is stuck, and the lanes, workers and jobs."""
    from orchestrator.store import overview

    store = common.broker().store
    fleet = overview.read(store)
    if watch:
        with suppress(KeyboardInterrupt):
            _watch(_each_second(store, fleet), as_json)
    elif as_json:
        common.print_json(fleet)
    else:
        from orchestrator.cli import render, status_view

        render.show(*status_view.status(fleet))


def _each_second(store: "Store", first: "Overview") -> Iterator["Overview | HeadwayError"]:
    """A watch outlasts a restart of Redis."""
    from orchestrator.store import overview

    yield first
    while True:
        time.sleep(1)
        try:
            yield overview.read(store)
        except HeadwayError as error:
            yield error


def _watch(readings: Iterator["Overview | HeadwayError"], as_json: bool) -> None:
    from orchestrator.cli import render, status_view, terminal

    def view(reading: "Overview | HeadwayError") -> list["Line"]:
        return (
            [render.line((str(reading), "red"))] if isinstance(reading, HeadwayError) else status_view.status(reading)
        )

    if as_json:
        for reading in readings:
            common.print_json({"error": str(reading)} if isinstance(reading, HeadwayError) else reading, indent=0)
    elif sys.stdout.isatty():
        with terminal.redrawing(whole_screen=True) as draw:
            for reading in readings:
                draw(view(reading))
    else:
        for reading in readings:
            render.show(*view(reading), render.line())


@click.command()
@common.job_argument
def why(job: str) -> None:
    """Explain why a job is or is not running."""
    from orchestrator.cli import render, why_view
    from orchestrator.store import jobs, overview, runs

    store = common.broker().store
    live = jobs.live(store, common.applied_jobs(jobs.names(store), job))
    fleet, lines = overview.read(store), []
    for status in fleet.jobs:
        if (name := status.name) in live:
            active = runs.active(store, name, why_view.MOST_ACTIVE + 1)
            history = runs.newest(store, why_view.HISTORY_READ, [name])
            lines += [render.line(), *why_view.why(live[name], status, fleet, active, history)]
    render.show(*lines[1:])


def _report(findings: "list[Finding]", as_json: bool) -> None:
    ok = all(finding.ok for finding in findings)
    if as_json:
        common.print_json({"ok": ok, "checks": findings})
    else:
        from orchestrator.cli.render import line, show

        for finding in findings:
            show(line(("ok    ", "green") if finding.ok else ("FAIL  ", "red"), f"{finding.name}: {finding.detail}"))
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
    """Prove by real tasks that Redis, beat, the monitor and each queue work."""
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
    broker = common.broker()
    _report(check(broker, seconds), as_json)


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
    broker = common.broker()
    _report(findings + doctor.diagnose(broker, file), as_json)


@click.command()
def drill() -> None:
    """Play three stalls on a throwaway stack, and show each recovery. Needs no key."""
    from orchestrator.cli.drill_view import perform

    if not perform():
        raise click.exceptions.Exit(1)


COMMANDS = (status, why, health, doctor, drill)
