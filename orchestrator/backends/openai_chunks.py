"""One reply of a chat-completions server, put together from its chunks."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct

from orchestrator.backends.faults import classify
from orchestrator.backends.framing import decode
from orchestrator.core.journal import Reply, ToolCall
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.records import new_id
from orchestrator.core.text import clip
from orchestrator.core.watchdog import Event, Watchdog

LARGEST_REPLY = 8 * 2**20  # characters of text, reasoning and tool calls
_CUT_SHORT = {"length": "the token limit", "content_filter": "a content filter"}
_DETAIL_TEXTS = ("text", "summary", "data", "signature")


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallFragment(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: dict[str, Any] | None = None  # Gemini's thought signature


class _Delta(Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_CallFragment] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None  # from a server that does not stream
    finish_reason: str | None = None
    error: Any = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    object: str | None = None


_CHUNK = msgspec.json.Decoder(_Chunk)


@dataclass
class _Call:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    echo: dict[str, Any] = field(default_factory=dict)


class Assembler:
    """Tells the watchdog of whatever in a chunk is new. An empty or repeated field is not."""

    def __init__(self, watch: Watchdog) -> None:
        self.finish_reason: str | None = None
        self.input_tokens = self.output_tokens = 0
        self._watch = watch
        self._size = 0
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._reasoning: list[str] = []
        self._details: list[dict[str, Any]] = []
        self._calls: list[_Call] = []

    @property
    def text(self) -> str:
        return "".join(self._text)

    def add(self, data: bytes, *, last: bool = False) -> None:
        if not data.startswith(b"{"):
            return  # a keepalive in words, such as `data: ping`
        try:
            chunk = decode(_CHUNK, data)
        except (ValueError, RecursionError) as error:
            if last:
                return  # cut in the middle, which the lack of a finish reason tells
            raise Failure(Reason.SERVER_ERROR, f"unreadable chunk ({error}): {clip(data, 200)}") from None
        choice = chunk.choices[0] if chunk.choices else _Choice()
        if chunk.error or choice.error or chunk.object == "error" or choice.finish_reason == "error":
            raise classify(None, data[: 2**16].decode(errors="replace"))
        if delta := choice.delta or choice.message:
            self._add_delta(delta)
        if choice.finish_reason and not self.finish_reason:
            self.finish_reason = choice.finish_reason
            self._watch.saw(Event.FINISH)
        if chunk.usage:
            read, written = chunk.usage.prompt_tokens or 0, chunk.usage.completion_tokens or 0
            if read > self.input_tokens or written > self.output_tokens:
                self.input_tokens, self.output_tokens = (
                    max(read, self.input_tokens),
                    max(written, self.output_tokens),
                )
                self._watch.saw(Event.USAGE)

    def _grew(self, event: Event, size: int) -> None:
        self._watch.saw(event)
        self._size += size
        if self._size > LARGEST_REPLY:
            raise Failure(Reason.INCOMPLETE_ANSWER, f"the reply grew past {LARGEST_REPLY // 2**20} MiB")

    def _add_text(self, parts: list[str], text: object, event: Event) -> None:
        if text and isinstance(text, str):
            parts.append(text)
            self._grew(event, len(text))

    def _add_delta(self, delta: _Delta) -> None:
        if isinstance(delta.content, list):
            for part in delta.content:
                self._add_text(self._text, part.get("text"), Event.CONTENT)
                if part.get("thinking"):
                    self._watch.saw(Event.REASONING)
        else:
            self._add_text(self._text, delta.content, Event.CONTENT)
        if delta.refusal:
            self._add_text(self._refusal, delta.refusal, Event.CONTENT)
        if delta.reasoning:
            self._watch.saw(Event.REASONING)
        if delta.reasoning_content:
            self._add_text(self._reasoning, delta.reasoning_content, Event.REASONING)
        for detail in delta.reasoning_details or ():
            if any(detail.get(key) for key in _DETAIL_TEXTS):
                self._details.append(detail)
                self._grew(Event.REASONING, len(str(detail)))
        for fragment in delta.tool_calls or ():
            self._add_fragment(fragment)

    def _add_fragment(self, fragment: _CallFragment) -> None:
        function = fragment.function or _Function()
        if not (fragment.id or function.name or function.arguments or fragment.extra_content):
            return
        call = self._call_for(fragment, function)
        if (fragment.id and not call.id) or (function.name and not call.name):
            call.id, call.name = call.id or fragment.id or "", call.name or function.name or ""
            self._grew(Event.TOOL_FRAGMENT, 1000 + len(call.id) + len(call.name))
        arguments = function.arguments
        if isinstance(arguments, dict):
            arguments = msgspec.json.encode(arguments).decode()
        self._add_text(call.arguments, arguments, Event.TOOL_FRAGMENT)
        if fragment.extra_content:
            call.echo["extra_content"] = fragment.extra_content

    def _call_for(self, fragment: _CallFragment, function: _Function) -> _Call:
        """By index, else by id, else the last call. Some servers give every call the index 0."""
        for call in reversed(self._calls):
            same_id = not (fragment.id and call.id) or fragment.id == call.id
            if fragment.index is None and same_id:
                return call
            if fragment.index is not None and fragment.index == call.index and (same_id or not function.name):
                return call
        self._calls.append(_Call(fragment.index))
        return self._calls[-1]

    def reply(self, backend: str, used_ids: set[str]) -> Reply:
        """The whole reply. Raises Failure if it is not whole."""
        if not self.finish_reason:
            raise Failure(Reason.NETWORK, "the stream ended before the answer did")
        if cause := _CUT_SHORT.get(self.finish_reason):
            raise Failure(Reason.INCOMPLETE_ANSWER, f"the answer was cut short by {cause}")
        if self._refusal:
            raise Failure(Reason.INCOMPLETE_ANSWER, f"the model refused: {clip(''.join(self._refusal), 400)}")
        calls = []
        for call in self._calls:
            # Some servers give no ids, or count from zero in each turn.
            unique = call.id if call.id and call.id not in used_ids else f"call_{new_id()}"
            used_ids.add(unique)
            calls.append(ToolCall(unique, call.name, "".join(call.arguments), call.echo))
        echo = {"reasoning_content": "".join(self._reasoning), "reasoning_details": self._details}
        return Reply(backend, self.text, calls, {key: value for key, value in echo.items() if value and calls})
