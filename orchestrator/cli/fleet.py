"""Commands that tell how the whole deployment is doing."""

from contextlib import suppress

import click

from orchestrator.cli import common


@click.command()
@click.option("--watch", is_flag=True, help="Refresh every second, until Ctrl-C.")
@common.json_option
def status(watch: bool, as_json: bool) -> None:
    """Show what is stuck, what runs, and lanes, workers and jobs."""
    from orchestrator.cli import render, status_view
    from orchestrator.store import overview

    store = common.store()
    if watch:
        from orchestrator.cli.watch import keep_showing

        with suppress(KeyboardInterrupt):
            keep_showing(store, as_json)
    elif as_json:
        common.print_json(overview.read(store))
    else:
        render.show(*status_view.status(overview.read(store)))


@click.command()
@common.job_argument
def why(job: str) -> None:
    """Explain why a job is or is not running."""
    from orchestrator.cli import render, why_view
    from orchestrator.store import jobs, overview, runs

    store = common.store()
    live = jobs.live(store, common.applied_jobs(store, job))
    fleet, lines = overview.read(store), []
    for status in fleet.jobs:
        if (name := status.name) in live:
            active = runs.active(store, name, why_view.MOST_ACTIVE + 1)
            history = runs.newest(store, why_view.HISTORY_READ, [name])
            lines += [
                render.line(),
                *why_view.why(live[name], status, fleet, active, history, jobs.histories(store, name)),
            ]
    render.show(*lines[1:])


COMMANDS = (status, why)
