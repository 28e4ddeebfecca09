"""The pieces that every view is made of. Nothing is read as markup, and no control character gets through."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from rich.cells import cell_len
from rich.console import Console, Group
from rich.text import Text

from orchestrator.core.records import State
from orchestrator.core.text import printable

Cell = str | Text

_COLOURS = {
    State.QUEUED: "cyan",
    State.RUNNING: "blue",
    State.SUCCEEDED: "green",
    State.FAILED: "red",
    State.CANCELLED: "yellow",
    State.SKIPPED: "yellow",
    State.MISSED: "red",
}


def console(*, stderr: bool = False) -> Console:
    return Console(markup=False, highlight=False, emoji=False, stderr=stderr)


def _lines(*parts: Text | Group) -> Iterator[Text]:
    for part in parts:
        yield from _lines(*part.renderables) if isinstance(part, Group) else [part]  # type: ignore[arg-type]


def show(*parts: Text | Group) -> None:
    """A terminal gets colours, and rows cut to its width. A pipe gets whole, plain lines."""
    out = console()
    if not out.is_terminal:
        print("\n".join(text.plain for text in _lines(*parts)))
        return
    for text in _lines(*parts):
        out.print(text, soft_wrap=not text.no_wrap, no_wrap=text.no_wrap, overflow=text.overflow)


def fit(view: Group, height: int) -> Group:
    """For a display that is redrawn in place: no line wraps, and those that do not fit are counted."""
    lines = [line(text, cut=True) for text in _lines(view)]
    if len(lines) > height:
        lines[height - 1 :] = [line((f"… {len(lines) - height + 1} more lines", "dim"))]
    return Group(*lines)


def line(*parts: Cell | tuple[str, str], cut: bool = False) -> Text:
    safe = [
        (printable(p[0]), p[1]) if isinstance(p, tuple) else printable(p) if isinstance(p, str) else p for p in parts
    ]
    text = Text.assemble(*safe, no_wrap=cut, overflow="ellipsis" if cut else None)
    text.rstrip()
    return text


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Group:
    """Columns two spaces apart. Rich's own tables take a second to lay out a few thousand rows."""
    cells = [[Text(heading, "dim") for heading in headings]] if headings else []
    cells += [[line(cell) for cell in row] for row in rows]
    widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*cells, strict=True)]
    padded = [
        [part for cell, width in zip(row, widths, strict=True) for part in (cell, " " * (width - cell.cell_len + 2))]
        for row in cells
    ]
    return Group(*(line(*row, cut=True) for row in padded))


def state(of: State) -> Text:
    return Text(of, _COLOURS[of])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def clock(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"
