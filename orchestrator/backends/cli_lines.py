"""Reading an agent CLI's JSON lines. Each kind of CLI adds what its lines mean."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import msgspec

from orchestrator.backends.context import TOOL_OUTPUT, Context
from orchestrator.backends.framing import Lines, decode
from orchestrator.core.journal import Reply, ToolCall, ToolEnd, ToolStart, call_ids
from orchestrator.core.records import new_id
from orchestrator.core.text import clip
from orchestrator.core.watchdog import Event

Line = TypeVar("Line")


class Reader(ABC, Generic[Line]):
    """Turns a CLI's JSON lines into events and journal entries."""

    def __init__(self, context: Context, decoder: msgspec.json.Decoder[Line]) -> None:
        self.settled: Callable[[bool], None] = lambda _: None  # True at a result, False if work then goes on
        self._context = context
        self._watch = context.watch
        self._decoder = decoder
        self._lines = Lines()
        self._call_ids = call_ids(context.journal)  # a CLI may count from the start again in each attempt
        self._said = ""  # since the last call, to be recorded with the next

    def feed(self, data: bytes) -> None:
        self._watch.saw(Event.KEEPALIVE)
        for text in self._lines.feed(data):
            try:
                line = decode(self._decoder, text)
            except (ValueError, RecursionError):
                continue  # a warning in prose, or a kind of line that we do not know
            self._read(line)

    @abstractmethod
    def _read(self, line: Line) -> None: ...

    @abstractmethod
    def answer(self) -> str | None:
        """The text of the last result, or None if there was none. Raises Failure if it tells of one."""

    def _record_start(self, its_id: str, name: str, arguments: object) -> ToolCall:
        """For the CLI's own tools. Those that Headway serves are recorded, run and timed by Headway itself."""
        unique = its_id if its_id not in self._call_ids else f"call_{new_id()}"
        self._call_ids.add(unique)
        call = ToolCall(unique, name, msgspec.json.encode(arguments or {}).decode())
        self._context.record(Reply(self._context.backend.name, self._said, [call]))
        self._context.record(ToolStart(call.id, name))
        self._said = ""
        return call

    def _record_end(self, call: ToolCall, output: str, failed: bool) -> None:
        self._context.record(ToolEnd(call.id, clip(self._context.redact(output), TOOL_OUTPUT), failed=failed))
        self._watch.tool_ended(call.id)


def tokens(usage: Mapping[str, Any] | None, field: str) -> int:
    return count if isinstance(count := (usage or {}).get(field), int) else 0


def text_of(content: object) -> str:
    """A tool's result is a string or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(str(part.get("text", f"[{part.get('type')}]")) for part in content if isinstance(part, dict))
    return str(content or "")
