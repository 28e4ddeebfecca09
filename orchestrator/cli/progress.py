"""Live progress of one run, on standard error."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click

from orchestrator.cli import run_view
from orchestrator.core.journal import AnyEntry
from orchestrator.core.records import Run
from orchestrator.core.text import one_line

EVENTS_SHOWN = 8

Update = Callable[[Run, Sequence[AnyEntry]], None]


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
