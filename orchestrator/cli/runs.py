"""Commands that start, stop and show runs."""

import logging
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from orchestrator.cli import common, completion
from orchestrator.errors import HeadwayError

if TYPE_CHECKING:
    from orchestrator.core.journal import AnyEntry
    from orchestrator.core.records import Run

CANCEL_PATIENCE = 8.0


def print_run(run: "Run", journal: "Callable[[], Sequence[AnyEntry]]", as_json: bool = False) -> None:
    if as_json:
        common.print_json(run)
    else:
        from orchestrator.cli import render, run_view

        render.show(*run_view.in_full(run, journal(), shutil.get_terminal_size().columns))


def _exit_for(run: "Run") -> None:
    if run.ended and run.state != "succeeded" and run.reason != "only_if":
        raise click.exceptions.Exit(1)


@click.command("try")
@common.job_argument
@common.json_option
def try_(job: str, as_json: bool) -> None:
    """Run a job once, here, with full supervision. Needs no Redis."""
    from orchestrator.cli import progress
    from orchestrator.runtime import log
    from orchestrator.runtime.local import perform

    log.configure("try", common.settings().log_format, level=logging.WARNING)
    found = common.fleet().job(job)
    with progress.display() as update:
        local = perform(found, update)
    print_run(local.run, lambda: local.journal, as_json)
    _exit_for(local.run)


@click.command("run")
@common.job_argument
@click.option("--wait", is_flag=True, help="Show the run's progress until it ends.")
@common.json_option
def run_(job: str, wait: bool, as_json: bool) -> None:
    """Start a run now, through the lanes and the workers."""
    from orchestrator.cli import progress
    from orchestrator.store import runs

    store = common.store()
    if (run := runs.start(store, job)) is None:
        raise common.not_applied(store, job)
    try:
        run = progress.watch_run(store, run) if wait else run
    except KeyboardInterrupt:
        raise HeadwayError(f"stopped waiting; the run goes on until `headway cancel {run.id}`") from None
    print_run(run, lambda: runs.journal(store, run.id), as_json)
    _exit_for(run)


@click.command("runs")
@click.argument("job", required=False, shell_complete=completion.jobs)
@click.option(
    "--limit", type=click.IntRange(1, 1_000_000), default=20, show_default=True, metavar="N", help="How many."
)
@common.json_option
def runs_(job: str | None, limit: int, as_json: bool) -> None:
    """List runs, newest first."""
    from orchestrator.store import runs

    store = common.store()
    found = runs.newest(store, limit, [job] if job else None)
    if job and not found:
        found = runs.newest(store, limit, common.applied_jobs(store, job))
    if as_json:
        common.print_json(found)
    else:
        from orchestrator.cli import render, run_view

        render.show(*run_view.listing(found))


@click.command()
@common.run_argument
@common.json_option
def show(run: str, as_json: bool) -> None:
    """Show one run and its timeline. The start of its id is enough."""
    from orchestrator.store import runs

    store = common.store()
    found = runs.get(store, run)
    print_run(found, lambda: runs.journal(store, found.id), as_json)


@click.command()
@common.run_argument
@click.option("-f", "--follow", is_flag=True, help="Go on until the run ends.")
def logs(run: str, follow: bool) -> None:
    """Print a run's output and transcript."""
    from orchestrator.cli.transcript import print_logs
    from orchestrator.store import runs

    store = common.store()
    with suppress(KeyboardInterrupt):
        print_logs(store, runs.get(store, run), follow=follow)


@click.command()
@common.run_argument
def cancel(run: str) -> None:
    """Cancel a run, and end its processes."""
    from orchestrator.cli import progress
    from orchestrator.store import runs

    store = common.store()
    found = runs.get(store, run)
    runs.cancel(store, found.id)
    found = progress.wait(store, found, patience=CANCEL_PATIENCE)
    if not found.ended:
        click.echo(f"Run {found.id} will be cancelled. Its worker has not answered; the monitor will step in.")
    elif found.state == "cancelled":
        click.echo(f"Run {found.id} is cancelled.")
    else:
        raise HeadwayError(f"run {found.id} had already ended: {found.state}")


def _set_paused(job: str, paused: bool) -> None:
    from orchestrator.store import jobs

    store = common.store()
    names = common.applied_jobs(store, job)
    jobs.set_paused(store, names, paused)
    click.echo("\n".join(f"{'paused' if paused else 'resumed'} {name}" for name in names))


@click.command()
@common.job_argument
def pause(job: str) -> None:
    """Stop a job's schedule. A run that has started goes on."""
    _set_paused(job, True)


@click.command()
@common.job_argument
def resume(job: str) -> None:
    """Restart a paused job's schedule, from its next slot."""
    _set_paused(job, False)


COMMANDS = (try_, run_, runs_, show, logs, cancel, pause, resume)
