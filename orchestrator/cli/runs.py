"""Commands that start, stop and show runs."""

import logging
import time
from math import inf
from typing import TYPE_CHECKING

import click

from orchestrator.cli import common
from orchestrator.errors import HeadwayError

if TYPE_CHECKING:
    from orchestrator.core.journal import AnyEntry
    from orchestrator.core.records import Run
    from orchestrator.store.client import Store

CANCEL_PATIENCE = 8.0
WORKER_PATIENCE = 5.0


def _print_run(run: "Run", journal: "list[AnyEntry]", as_json: bool) -> None:
    if as_json:
        common.print_json(run)
    else:
        from orchestrator.cli import render

        render.run(run, journal)


def _wait(store: "Store", run: "Run", patience: float = inf) -> "Run":
    from contextlib import suppress

    from orchestrator.store import runs
    from orchestrator.store.client import Unavailable

    began, warned = time.monotonic(), False
    while not run.ended and (waited := time.monotonic() - began) < patience:
        if waited > WORKER_PATIENCE and run.waiting_for == "worker" and not run.attempts and not warned:
            click.echo(f'Run {run.id} is waiting for a worker of the queue "{run.queue}".', err=True)
            warned = True
        time.sleep(min(0.01 + waited / 20, 0.25))
        with suppress(Unavailable):  # the run outlives a restart of Redis, so the wait does too
            run = runs.get(store, run.id)
    return run


@click.command("try")
@click.argument("job")
@common.json_option
def try_(job: str, as_json: bool) -> None:
    """Run a job once, here, with full supervision. Needs no Redis."""
    import asyncio

    from orchestrator.runtime import log
    from orchestrator.runtime.local import LocalRun

    log.configure("try", logging.WARNING)
    local = LocalRun(common.fleet().job(job))
    run = asyncio.run(local.complete())
    _print_run(run, local.claim.journal, as_json)
    common.exit_for(run)


@click.command("run")
@click.argument("job")
@click.option("--wait", is_flag=True, help="Wait for the run to end.")
@common.json_option
def run_(job: str, wait: bool, as_json: bool) -> None:
    """Start a run now, through the lanes and the workers."""
    from orchestrator.store import runs

    with common.open_store() as store:
        run = runs.start(store, job)
        try:
            run = _wait(store, run) if wait else run
        except KeyboardInterrupt:
            raise HeadwayError(f"stopped waiting; the run goes on until `headway cancel {run.id}`") from None
        _print_run(run, [] if as_json else runs.journal(store, run.id), as_json)
    common.exit_for(run)


@click.command("runs")
@click.argument("job", required=False)
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=20, show_default=True, metavar="N")
@common.json_option
def runs_(job: str | None, limit: int, as_json: bool) -> None:
    """List runs, newest first."""
    from orchestrator.store import jobs, runs

    with common.open_store() as store:
        found = runs.newest(store, limit, [job] if job else None)
        if job and not found:
            found = runs.newest(store, limit, jobs.matching(jobs.names(store), job))
    if as_json:
        common.print_json(found)
    else:
        from orchestrator.cli import render

        render.runs(found)


@click.command()
@click.argument("run")
@common.json_option
def show(run: str, as_json: bool) -> None:
    """Show one run, with its attempts and tool calls."""
    from orchestrator.store import runs

    with common.open_store() as store:
        found = runs.get(store, run)
        _print_run(found, [] if as_json else runs.journal(store, found.id), as_json)


@click.command()
@click.argument("run")
def cancel(run: str) -> None:
    """Cancel a run, and end its processes."""
    from orchestrator.store import runs

    with common.open_store() as store:
        found = runs.get(store, run)
        runs.cancel(store, found.id)
        found = _wait(store, found, CANCEL_PATIENCE)
    if not found.ended:
        click.echo(f"Run {found.id} will be cancelled. Its worker has not answered; the monitor will step in.")
    elif found.state == "cancelled":
        click.echo(f"Run {found.id} is cancelled.")
    else:
        raise HeadwayError(f"run {found.id} had already ended: {found.state}")


def _set_paused(job: str, paused: bool) -> None:
    from orchestrator.store import jobs

    with common.open_store() as store:
        names = jobs.matching(jobs.names(store), job)
        jobs.set_paused(store, names, paused)
    click.echo("\n".join(f"{'paused' if paused else 'resumed'} {name}" for name in names))


@click.command()
@click.argument("job")
def pause(job: str) -> None:
    """Stop a job's schedule. A run that has started goes on."""
    _set_paused(job, True)


@click.command()
@click.argument("job")
def resume(job: str) -> None:
    """Restart a paused job's schedule, from its next slot."""
    _set_paused(job, False)


COMMANDS = (try_, run_, runs_, show, cancel, pause, resume)
