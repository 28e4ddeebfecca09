"""A run's timeline: a chart of where its time went, and the list of what happened."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from math import ceil
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from orchestrator.cli.render import Cell, Line, line
from orchestrator.config.durations import show_duration
from orchestrator.core.journal import AnyEntry, Reply, ToolEnd, ToolStart
from orchestrator.core.reasons import Reason
from orchestrator.core.records import Attempt, Run
from orchestrator.core.text import one_line
from orchestrator.core.watchdog import NOTABLE_SILENCE

WAITING, PROGRESS, SILENCE, TOOL = ("·", "dim"), ("█", "green"), ("░", "yellow"), ("▒", "blue")
_LEGEND = {WAITING: "waiting", PROGRESS: "progress", SILENCE: "no progress", TOOL: "tool"}


class _Span(NamedTuple):
    """Seconds since the run was due."""

    start: float
    end: float


class _Call(NamedTuple):
    span: _Span
    name: str
    arguments: str
    end: ToolEnd | None


def _since_due(run: Run, moment: datetime | None) -> float:
    return max((moment - run.due_at).total_seconds(), 0) if moment else 0


def _span(run: Run, attempt: Attempt) -> _Span:
    start = _since_due(run, attempt.started_at)
    return _Span(start, _since_due(run, attempt.ended_at) if attempt.ended_at else start + attempt.worked)


def _calls(attempt: Attempt, within: _Span, journal: Sequence[AnyEntry]) -> Iterator[_Call]:
    arguments = {call.id: call.arguments for entry in journal if isinstance(entry, Reply) for call in entry.calls}
    ends = {entry.call: entry for entry in journal if isinstance(entry, ToolEnd)}
    for entry in journal:
        if isinstance(entry, ToolStart) and entry.attempt == attempt.number:
            end = ends.get(entry.call)
            span = _Span(within.start + entry.at, within.start + end.at if end else within.end)
            yield _Call(span, entry.name, arguments.get(entry.call, ""), end)


def _silences(attempt: Attempt, within: _Span) -> Iterator[_Span]:
    pulse = attempt.pulse
    for length, start in pulse.silences:
        yield _Span(within.start + start, within.start + start + length)
    if not pulse.tool and pulse.last_progress_age >= min(NOTABLE_SILENCE, max((within.end - within.start) / 4, 0.1)):
        yield _Span(max(within.end - pulse.last_progress_age, within.start), within.end)


def chart(run: Run, journal: Sequence[AnyEntry], width: int) -> list[Line]:
    """One row per attempt, on one time axis."""
    labels = [f"{attempt.number} {'>'.join(attempt.route)}" for attempt in run.attempts]
    indent = max(map(cell_len, labels)) + 2
    columns = max(min(width, 100) - indent - 2, 10)
    per_column = max(_span(run, run.attempts[-1]).end, 0.001) / columns
    rows, used, free_from = [], set(), 0.0
    for label, attempt in zip(labels, run.attempts, strict=True):
        within = _span(run, attempt)
        layers = [
            (WAITING, [_Span(free_from, within.start)]),
            (PROGRESS, [within]),
            (SILENCE, list(_silences(attempt, within))),
            (TOOL, [call.span for call in _calls(attempt, within, journal)]),
        ]
        cells = [(" ", "")] * min(max(ceil(within.end / per_column), 1), columns)
        for mark, spans in layers:
            for span in spans:
                first = min(int(span.start / per_column), len(cells) - 1)
                last = min(max(ceil(span.end / per_column), first + 1), len(cells))
                cells[first:last] = [mark] * (last - first)
        used.update(cells)
        ending = ("", "") if not attempt.ended_at else ("✗", "red") if attempt.reason else ("✓", "green")
        bars = [("".join(mark for mark, _ in same), style) for style, same in groupby(cells, lambda cell: cell[1])]
        rows.append(line(set_cell_size(label, indent), *bars, ending))
        free_from = within.end
    legend: list[Cell] = [
        part for mark, name in _LEGEND.items() if mark in used for part in ("  ", mark, (f" {name}", "dim"))
    ]
    return [row._replace(cut=True) for row in (*rows, line(" " * (indent - 2), *legend))]


def events(run: Run, journal: Sequence[AnyEntry]) -> list[Line]:
    found, free_from = [], 0.0
    for attempt in run.attempts:
        within = _span(run, attempt)
        where = f" at {attempt.worker.partition('#')[0]}" if attempt.worker else ""
        waited = f", after waiting {show_duration(wait)}" if (wait := within.start - free_from) >= 0.1 else ""
        during = [(span.start, f"no progress for {_length(span)}", "yellow") for span in _silences(attempt, within)]
        during += [(call.span.start, _describe(call, attempt), "") for call in _calls(attempt, within, journal)]
        during += [(within.start + hedge.at, str(hedge), "cyan") for hedge in attempt.pulse.hedges]
        start = f"attempt {attempt.number} starts on {attempt.route[0]}{where}{waited}"
        found.append((within.start, start + "".join(f"; {name} is cooling down" for name in attempt.passed_over), ""))
        found += sorted(during)
        if attempt.reason in (Reason.CANCELLED, Reason.ONLY_IF):
            found.append((within.end, one_line(attempt.detail or "", 600), "yellow"))
        elif attempt.reason:
            cause = f"{attempt.reason}: {one_line(attempt.detail or '', 600)}"
            found.append((within.end, f"{cause}; found by the {attempt.detected_by}; {attempt.action}", "red"))
        elif attempt.ended_at:
            found.append((within.end, "succeeded", "green"))
        free_from = within.end
    return [line((f"{'+' + show_duration(at):>9}  ", "dim"), (text, style)) for at, text, style in found]


def _length(span: _Span) -> str:
    return show_duration(span.end - span.start)


def _describe(call: _Call, attempt: Attempt) -> str:
    if call.end:
        result = f"killed at its bound, after {_length(call.span)}" if call.end.overran else _length(call.span)
        result += "" if call.end.overran else f", {one_line(call.end.output, 80)}"
    else:
        result = "outcome unknown" if attempt.ended_at else "running"
    return f"tool {one_line(call.name, 60)} {one_line(call.arguments, 80)}: {result}"
