"""Live progress of one run, on standard error."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click
from rich.live import Live

from orchestrator.cli import render, run_view
from orchestrator.core.journal import AnyEntry
from orchestrator.core.records import Run
from orchestrator.core.text import one_line

Update = Callable[[Run, Sequence[AnyEntry]], None]


@contextmanager
def display() -> Iterator[Update]:
    """A terminal shows the timeline as it grows, and clears it at the end. A pipe gets a line per change."""
    console = render.console(stderr=True)
    if console.is_terminal:
        with Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
            yield lambda run, journal: live.update(
                render.fit(run_view.summary(run, journal, console.width, 8), console.height - 1), refresh=True
            )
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
