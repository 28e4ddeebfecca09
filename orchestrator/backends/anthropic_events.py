"""One reply of a Messages server, put together from its events."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct

from orchestrator.backends.assembly import PART_SIZE, Assembler, claim_id, error_in_stream, parse
from orchestrator.core.budget import Usage
from orchestrator.core.journal import Reply, ToolCall
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.watchdog import Event, Watchdog

_CUT_SHORT = {
    "max_tokens": (Reason.INCOMPLETE_ANSWER, "the answer was cut short by the token limit; raise max_tokens"),
    "model_context_window_exceeded": (Reason.CONTEXT_OVERFLOW, "the answer was cut short by the context window"),
    "refusal": (Reason.INCOMPLETE_ANSWER, "the model refused"),
    "schema_enforcement_failed": (Reason.INCOMPLETE_ANSWER, "the answer could not be held to its schema"),
}
# What the start of a block shows. Any other kind is the work of a tool that the server runs.
_STARTS = {"text": Event.KEEPALIVE, "thinking": Event.REASONING, "redacted_thinking": Event.REASONING}


class _Usage(Struct):
    input_tokens: int | None = None  # only those that the cache had no part in
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _StopDetails(Struct):
    explanation: str | None = None


class _Delta(Struct):
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    partial_json: str | None = None
    citation: dict[str, Any] | None = None
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None


class _Event(Struct):
    """An event, or the whole message from a server that does not stream."""

    type: str | None = None
    index: int = 0
    message: "_Event | str | None" = None
    content_block: dict[str, Any] | None = None
    delta: _Delta | None = None
    content: list[dict[str, Any]] | None = None
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None
    usage: _Usage | None = None
    error: Any = None


_EVENT = msgspec.json.Decoder(_Event)


@dataclass
class _Block:
    type: str
    start: dict[str, Any] = field(default_factory=dict)
    parts: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    citations: list[dict[str, Any]] = field(default_factory=list)

    def joined(self, key: str) -> str:
        return str(self.start.get(key) or "") + "".join(self.parts[key])

    @property
    def arguments(self) -> str:
        return self.joined("partial_json") or msgspec.json.encode(self.start.get("input") or {}).decode()

    def whole(self) -> dict[str, Any]:
        """As the server wants it back, but for a call's id, name and input, which the journal has."""
        block = self.start | {"type": self.type}
        if self.type == "tool_use":
            return {key: value for key, value in block.items() if key not in ("id", "name", "input")}
        if self.type in ("text", "thinking"):
            block[self.type] = self.joined(self.type)
        if self.citations:
            block["citations"] = self.citations
        if self.parts["partial_json"]:
            with suppress(msgspec.DecodeError, RecursionError):
                block["input"] = msgspec.json.decode(self.arguments)
        return block


class EventAssembler(Assembler):
    def __init__(self, watch: Watchdog) -> None:
        super().__init__(watch)
        self._blocks: list[_Block] = []
        self._open: dict[int, _Block] = {}
        self._tokens = [0, 0, 0, 0]
        self._explanation: str | None = None

    @property
    def text(self) -> str:
        return "".join(block.joined("text") for block in self._blocks if block.type == "text")

    def _add(self, data: bytes) -> None:
        event = parse(_EVENT, data)
        if event.error or event.type == "error":
            raise error_in_stream(data)
        if event.type == "content_block_delta" and event.delta:
            self._extend(event.index, event.delta)
        elif event.type == "content_block_start" and event.content_block and event.index not in self._open:
            self._open[event.index] = self._begin(event.content_block)
        elif event.type == "content_block_stop":
            self._open.pop(event.index, None)
        elif event.type == "message_start" and isinstance(event.message, _Event):
            self._add_usage(event.message.usage)
        elif event.type in ("message_delta", "message"):
            for block in event.content or ():
                self._begin(block)
            ending = event.delta or event
            self._explanation = self._explanation or (ending.stop_details or _StopDetails()).explanation
            self._finish(ending.stop_reason)
            self._add_usage(event.usage)
        elif event.type == "message_stop":
            self._finish("end_turn")
            self.closed = True
        self.watch.expects_silence = self._works_unseen()

    def _works_unseen(self) -> bool:
        """Omitted thinking, an argument in the making and a server's own tool all send nothing until they are done."""
        if self.finish_reason or not self._blocks:
            return False
        last = self._blocks[-1]
        return last.type.endswith("_tool_use") or (bool(self._open) and last.type != "text")

    def _begin(self, start: dict[str, Any]) -> _Block:
        block = _Block(str(start.get("type")), start)
        event = Event.CONTENT if start.get("text") else _STARTS.get(block.type, Event.TOOL_FRAGMENT)
        self._grew(event, PART_SIZE + len(msgspec.json.encode(start)))
        self._blocks.append(block)
        return block

    def _extend(self, index: int, delta: _Delta) -> None:
        if (block := self._open.get(index)) is None:
            if not (delta.text or delta.thinking):
                return
            block = self._open[index] = self._begin({"type": "text" if delta.text else "thinking"})
        self._add_text(block.parts["text"], delta.text, Event.CONTENT)
        self._add_text(block.parts["thinking"], delta.thinking, Event.REASONING)
        self._add_text(block.parts["partial_json"], delta.partial_json, Event.TOOL_FRAGMENT)
        if delta.signature and delta.signature != block.start.get("signature"):
            block.start["signature"] = delta.signature
            self._grew(Event.REASONING, len(delta.signature))
        if delta.citation:
            block.citations.append(delta.citation)
            self._grew(Event.CONTENT, PART_SIZE + len(msgspec.json.encode(delta.citation)))

    def _add_usage(self, usage: _Usage | None) -> None:
        """Each count is a total so far, and one that is left out still holds."""
        if usage:
            self._tokens = [new or old for new, old in zip(msgspec.structs.astuple(usage), self._tokens, strict=True)]
            fresh, written, cache_read, cache_write = self._tokens
            self._count(Usage(fresh + cache_read + cache_write, written, cache_read, cache_write))

    def _reply(self, backend: str, used_ids: set[str]) -> Reply:
        if self.finish_reason in _CUT_SHORT:
            reason, detail = _CUT_SHORT[self.finish_reason]
            raise Failure(reason, detail + (f": {self._explanation}" if self._explanation else ""))
        calls = [
            ToolCall(claim_id(block.joined("id"), used_ids), block.joined("name"), block.arguments)
            for block in self._blocks
            if block.type == "tool_use"
        ]
        goes_on = calls or (self.finish_reason == "pause_turn" and self._blocks)
        return Reply(backend, self.text, calls, {"content": [b.whole() for b in self._blocks]} if goes_on else {})
