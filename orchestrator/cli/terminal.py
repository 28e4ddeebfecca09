"""Views on a terminal: in colour, cut to its width, and redrawn in place."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.live import Live
from rich.segment import Segment, Segments
from rich.style import Style

from orchestrator.cli.render import Line, Styled, line, width_of


def width() -> int:
    return Console().width


def show(lines: Iterable[Line]) -> None:
    console = Console()
    console.print(_segments(lines, console.width), crop=False)


@contextmanager
def redrawing(*, whole_screen: bool) -> Iterator[Callable[[Sequence[Line]], None]]:
    """Takes over the screen, or a few lines of standard error, and clears them at the end.

    Yields a function that draws a view. No line wraps, and those that do not fit are counted.
    """
    console = Console(stderr=not whole_screen)

    def draw(view: Sequence[Line]) -> None:
        lines, height = list(view), console.height - 1
        if len(lines) > height:
            lines[height - 1 :] = [line((f"… {len(lines) - height + 1:,} more lines", "dim"))]
        live.update(_segments([each._replace(cut=True) for each in lines], console.width), refresh=True)

    with Live(console=console, screen=whole_screen, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        yield draw


def _segments(lines: Iterable[Line], width: int) -> Segments:
    """Text without a style runs on from line to line, as Rich's time goes by the number of segments."""
    segments: list[Segment] = []
    plain = ""
    for each in lines:
        for text, style in _cut(each, width) if each.cut else each.parts:
            if style:
                segments += Segment(plain), Segment(text, Style.parse(style))
                plain = ""
            else:
                plain += text
        plain += "\n"
    return Segments([*segments, Segment(plain)])


def _cut(whole: Line, width: int) -> Sequence[Styled]:
    plain = whole.plain
    if width_of(plain) <= width:
        return whole.parts
    overlong = cell_len(plain.rstrip()) > width  # padding goes without a mark
    parts: list[Styled] = []
    room = width - overlong
    for text, style in whole.parts:
        if (length := cell_len(text)) > room:
            return [*parts, (set_cell_size(text, room) + "…" * overlong, style)]
        parts.append((text, style))
        room -= length
    return parts
