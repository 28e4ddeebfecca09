"""Waiting for a run, and its live progress on standard error."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf

import click

from orchestrator.cli import run_view
from orchestrator.core.journal import AnyEntry
from orchestrator.core.records import Run
from orchestrator.core.text import one_line
from orchestrator.store import runs
from orchestrator.store.client import Store, Unavailable

EVENTS_SHOWN = 8

Update = Callable[[Run, Sequence[AnyEntry]], None]


def wait(store: Store, run: Run, meanwhile: Callable[[Run], None] = lambda run: None, patience: float = inf) -> Run:
    """The run once it has ended, or as it is when patience runs out."""
    began = time.monotonic()
    while not run.ended and (waited := time.monotonic() - began) < patience:
        time.sleep(min(0.01 + waited / 10, 0.2))
        with suppress(Unavailable):  # the run outlives a restart of Redis, so the wait does too
            meanwhile(run := runs.get(store, run.id))
    return run


def watch_run(store: Store, run: Run, meanwhile: Callable[[Run], None] = lambda run: None) -> Run:
    """Show the run's progress until it ends."""
    journal: list[AnyEntry] = []

    def refresh(seen: Run) -> None:
        journal.extend(runs.journal(store, run.id, len(journal)))
        update(seen, journal)
        meanwhile(seen)

    with display() as update:
        return wait(store, run, refresh)


@contextmanager
def display() -> Iterator[Update]:
    """A terminal shows the timeline as it grows, and clears it at the end. A pipe gets a line per change."""
    if sys.stderr.isatty():
        from orchestrator.cli import terminal

        with terminal.redrawing(whole_screen=False) as draw:
            yield lambda run, journal: draw(run_view.summary(run, journal, terminal.width(), EVENTS_SHOWN))
        return
    said = ""

    def tell(run: Run, journal: Sequence[AnyEntry]) -> None:
        nonlocal said
        if not run.ended and (stage := _stage(run)) != said:
            click.echo(f"run {run.id}: {(said := stage)}", err=True)

    yield tell


def _stage(run: Run) -> str:
    if run.waiting_for or not run.attempts:
        return f"waiting for {run.waiting_for or 'its start'}"
    attempt = run.attempts[-1]
    tool = f", in tool {one_line(attempt.pulse.tool, 60)}" if attempt.pulse.tool else ""
    return f"attempt {attempt.number} on {attempt.backend}{tool}"
