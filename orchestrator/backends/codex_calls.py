"""Codex tells of a call at a hook before it starts, and on its output afterwards, under another id. This pairs them."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from orchestrator.core.journal import ToolCall

_UNQUOTE = str.maketrans("", "", "'\"\\")
_BLANK = "[REDACTED_SECRET]"


@dataclass
class Call:
    recorded: ToolCall
    command: str | None = None  # as the hook told it; None for a patch
    paired: bool = False
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Foretold(dict[str, Call]):
    """The calls that a hook has told of, by the hook's id."""

    def pair_command(self, shown: str) -> Call | None:
        return self._pair(lambda command: command is not None and _shows(shown, command))

    def pair_patch(self) -> Call | None:
        return self._pair(lambda command: command is None)

    def take_over(self, patch: str) -> Call | None:
        """Codex takes `apply_patch <<EOF` from the shell, and tells of it a second time as a patch."""
        if call := self._latest(lambda command: command is not None and patch in command):
            call.command = None
        return call

    def _pair(self, fits: Callable[[str | None], bool]) -> Call | None:
        if call := self._latest(fits):
            call.paired = True
        return call

    def _latest(self, fits: Callable[[str | None], bool]) -> Call | None:
        """An earlier one may have been refused."""
        return next((call for call in reversed(self.values()) if not call.paired and fits(call.command)), None)


def _shows(shown: str, command: str) -> bool:
    """Codex shows `bash -lc '…'`. It blanks what looks like a secret, and may take a part of the quoting with that."""
    pieces = re.split(r" -l?c ", shown.translate(_UNQUOTE), maxsplit=1)[-1].split(_BLANK)
    command = command.translate(_UNQUOTE)
    return all(piece in command for piece in pieces) if len(pieces) > 1 else pieces == [command]
