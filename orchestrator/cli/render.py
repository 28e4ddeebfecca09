"""Runs, for people. Nothing here is read as markup, and no control character gets through."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from rich.console import Console
from rich.table import Table
from rich.text import Text

from orchestrator.config.durations import show_duration
from orchestrator.core.journal import AnyEntry, Reply, ToolEnd, ToolStart
from orchestrator.core.records import Attempt, Run, State
from orchestrator.core.text import one_line, printable

_COLOURS = {
    State.QUEUED: "cyan",
    State.RUNNING: "blue",
    State.SUCCEEDED: "green",
    State.FAILED: "red",
    State.CANCELLED: "yellow",
    State.SKIPPED: "yellow",
    State.MISSED: "red",
}


def console() -> Console:
    found = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not found.is_terminal:
        found.width = 10_000  # a pipe gets whole lines
    return found


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def clock(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Table:
    found = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        found.add_column(heading, no_wrap=heading != headings[-1], overflow="fold")
    for row in rows:
        found.add_row(*(Text(printable(cell)) if isinstance(cell, str) else cell for cell in row))
    return found


def _state(found: Run) -> Text:
    return Text(found.state, _COLOURS[found.state])


def _took(found: Run) -> str:
    if found.started_at and found.ended_at:
        return show_duration((found.ended_at - found.started_at).total_seconds())
    return ""


def _note(found: Run) -> str:
    if found.waiting_for:
        return f"waiting for {found.waiting_for}"
    if found.slots > 1 and found.last_due_at:
        return f"{found.reason}: {found.slots:,} slots, to {clock(found.last_due_at)}"
    if found.reason:
        return found.reason + (f": {found.detail}" if found.detail else "")
    faults = [str(attempt.reason) for attempt in found.attempts if attempt.reason]
    return f"after {', '.join(faults)}" if faults else ""


def runs(found: list[Run]) -> None:
    rows = [
        (r.id, r.job, _state(r), clock(r.due_at), _took(r), one_line(_note(r) or r.output or "", 80)) for r in found
    ]
    console().print(
        table(("RUN", "JOB", "STATE", "DUE", "TOOK", "NOTE"), rows) if rows else "No runs yet.",
        soft_wrap=False,
    )


def run(found: Run, journal: Sequence[AnyEntry]) -> None:
    out = console()
    out.print(Text.assemble((printable(found.job), "bold"), f"  run {found.id}  ", _state(found), " ", _took(found)))
    out.print(f"due {clock(found.due_at)}  {one_line(_note(found), 600)}".rstrip())
    for attempt in found.attempts:
        out.print(f"attempt {attempt.number} on {attempt.backend}: {_verdict(attempt)}")
        for line in _calls(attempt, journal):
            out.print(f"  {line}")
    if found.output:
        out.print("\n" + printable(found.output).rstrip("\n"))


def _verdict(attempt: Attempt) -> str:
    if attempt.ended_at is None:
        return f"running; last progress {show_duration(attempt.pulse.last_progress_age)} ago"
    if attempt.reason is None:
        return f"succeeded in {show_duration(attempt.worked)}"
    detail = one_line(attempt.detail or "", 600)
    return f"{attempt.reason} ({detail}), found by the {attempt.detected_by}; {attempt.action}"


def _calls(attempt: Attempt, journal: Sequence[AnyEntry]) -> Iterable[str]:
    calls = {call.id: call for entry in journal if isinstance(entry, Reply) for call in entry.calls}
    ends = {entry.call: entry for entry in journal if isinstance(entry, ToolEnd)}
    for entry in journal:
        if isinstance(entry, ToolStart) and entry.attempt == attempt.number:
            end = ends.get(entry.call)
            result = one_line(end.output, 100) if end else "outcome unknown" if attempt.ended_at else "running"
            yield f"{one_line(entry.name, 60)} {one_line(calls[entry.call].arguments, 100)} -> {result}"
