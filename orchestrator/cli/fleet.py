"""Commands that tell how the whole deployment is doing."""

import time
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

import click

from orchestrator.cli import common
from orchestrator.errors import BadInput, HeadwayError

if TYPE_CHECKING:
    from orchestrator.runtime.health import Finding

HISTORY_READ = 200


@click.command()
@click.option("--watch", is_flag=True, help="Refresh every second, until Ctrl-C.")
@common.json_option
def status(watch: bool, as_json: bool) -> None:
    """Show what runs, what is stuck, and the lanes, workers and jobs."""
    from orchestrator.store import overview

    broker = common.broker()
    fleet = overview.read(broker.store)
    if as_json and not watch:
        common.print_json(fleet)
        return

    from rich.console import Group
    from rich.live import Live

    from orchestrator.cli import render, status_view

    view = status_view.status(fleet)
    if not watch:
        render.show(view)
        return
    console = render.console()
    on_screen = console.is_terminal and not as_json
    live = Live(console=console, screen=True, auto_refresh=False)
    with suppress(KeyboardInterrupt), live if on_screen else nullcontext():
        while True:
            try:
                fleet = overview.read(broker.store)
                report: object = fleet
                view = status_view.status(fleet)
            except HeadwayError as error:
                report, view = {"error": str(error)}, Group(render.line((str(error), "red")))
            if as_json:
                common.print_json(report, indent=None)
            elif on_screen:
                live.update(render.fit(view, console.height), refresh=True)
            else:
                render.show(view, render.line())
            time.sleep(1)


@click.command()
@common.job_argument
def why(job: str) -> None:
    """Explain why a job is or is not running."""
    from orchestrator.cli import render, why_view
    from orchestrator.store import jobs, overview, runs

    broker = common.broker()
    store = broker.store
    names, fleet = common.applied_jobs(jobs.names(store), job), overview.read(store)
    live = jobs.live(store, names)
    for name in names:
        active, history = runs.active(store, name, why_view.MOST_ACTIVE + 1), runs.newest(store, HISTORY_READ, [name])
        explained = why_view.why(live[name], fleet, active, history)
        render.show(*[render.line()] * (name != names[0]), explained)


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
    from orchestrator.runtime.health import Finding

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
