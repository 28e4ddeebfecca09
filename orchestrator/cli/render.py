"""The pieces that every view is made of. Nothing is read as markup, and no control character gets through."""

import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from rich.cells import cell_len

from orchestrator.core.records import State
from orchestrator.core.text import printable

Styled = tuple[str, str]  # a text, and its style as Rich spells it
Cell = str | Styled

COLOURS = {
    State.QUEUED: "cyan",
    State.RUNNING: "blue",
    State.SUCCEEDED: "green",
    State.FAILED: "red",
    State.CANCELLED: "yellow",
    State.SKIPPED: "yellow",
    State.MISSED: "red",
}


class Line(NamedTuple):
    """A view is a list of these. Rich's own texts and tables take a second for a few thousand rows."""

    parts: Sequence[Styled]
    cut: bool = False  # at a terminal's edge; other lines wrap

    @property
    def plain(self) -> str:
        return "".join([text for text, _ in self.parts])


def show(*lines: Line) -> None:
    """A terminal gets colours, and rows cut to its width. A pipe gets whole, plain lines."""
    if sys.stdout.isatty():
        from orchestrator.cli import terminal

        terminal.show(lines)
    else:
        print("\n".join([each.plain.rstrip() for each in lines]))


def line(*cells: Cell) -> Line:
    return Line([(printable(text), style) for text, style in _styled(cells)])


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> list[Line]:
    """Columns two spaces apart."""
    *columns, last = zip([(heading, "dim") for heading in headings], *rows, strict=True)
    return [Line(row, True) for row in zip(*map(_padded, columns), line(*last).parts, strict=True)]


def width_of(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _styled(cells: Iterable[Cell]) -> list[Styled]:
    return [(cell, "") if isinstance(cell, str) else cell for cell in cells]


def _padded(column: Sequence[Cell]) -> list[Styled]:
    """Most cells repeat, so each is measured once."""
    distinct = list(set(column))
    safe = line(*distinct).parts
    widths = [width_of(text) for text, _ in safe]
    room = max(widths) + 2
    padded = {
        cell: (text + " " * (room - width), style)
        for cell, (text, style), width in zip(distinct, safe, widths, strict=True)
    }
    return [padded[cell] for cell in column]


def state(of: State) -> Styled:
    return of, COLOURS[of]


def clock(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"
