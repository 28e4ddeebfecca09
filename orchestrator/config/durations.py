"""Durations as users write them, and as Headway prints them."""

from typing import Annotated

import durationpy
from pydantic import BeforeValidator

LONGEST = 10 * 365 * 86400.0
SHORTEST = 0.001  # the store counts in milliseconds


def _seconds(value: object) -> float:
    text = "".join(str(value).lower().split())
    try:
        seconds = durationpy.from_str(text + "s" if text.replace(".", "").isdigit() else text).total_seconds()
    except durationpy.DurationError:
        raise ValueError(
            f'{value!r} is not a duration; write "500ms", "90s", "1h30m", "2d" or a number of seconds'
        ) from None
    if not 0 <= seconds <= LONGEST:
        raise ValueError(f"{value!r} is out of range; a duration lies between zero and ten years")
    return seconds


def positive_seconds(value: object) -> float:
    seconds = _seconds(value)
    if seconds < SHORTEST:
        raise ValueError(f'{value!r} is too short; write "1ms" or more')
    return seconds


Duration = Annotated[float, BeforeValidator(positive_seconds)]
DurationOrZero = Annotated[float, BeforeValidator(_seconds)]


def show_duration(seconds: float) -> str:
    """The duration in the form that the jobs file takes, to a precision that suits its size."""
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    if seconds < 60:
        return f"{round(seconds, 1):g}s"
    rest, parts = round(seconds), []
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts)
