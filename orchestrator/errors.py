"""Errors that are reported to the user as a message, never as a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class HeadwayError(Exception):
    """Something failed that the user can act on."""

    exit_code = 1


class BadInput(HeadwayError):
    """A file, setting or argument is wrong."""

    exit_code = 2


def suggest(word: str, choices: Iterable[str], *, otherwise: str = "") -> str:
    """A clause that names the nearest choice, or else lists them, or else says `otherwise`."""
    known = sorted(choices)
    if nearest := get_close_matches(word.lower(), known, n=1):
        return f'did you mean "{nearest[0]}"?'
    if not known:
        return otherwise or "there are none"
    listed = "choose from " + ", ".join(known[:25]) + (", …" if len(known) > 25 else "")
    return f"{listed}, or {otherwise}" if otherwise else listed
