"""One reply of a chat-completions server, put together from its chunks."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct

from orchestrator.backends.assembly import PART_SIZE, Assembler, claim_id, error_in_stream, parse
from orchestrator.core.budget import Usage
from orchestrator.core.journal import Reply, ToolCall
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.watchdog import Event, Watchdog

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


class _PromptDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek's name for cached tokens
    cost: Any = None  # OpenRouter's; other servers may mean something else by these three
    cost_details: Any = None
    is_byok: Any = None

    def total_cost(self) -> float | None:
        """With the user's own provider key, OpenRouter's `cost` is only its fee."""
        details = self.cost_details if isinstance(self.cost_details, dict) else {}
        parts: list[Any] = [self.cost, details.get("upstream_inference_cost") if self.is_byok else 0]
        return sum(parts) if all(type(part) in (int, float) for part in parts) else None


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


class ChunkAssembler(Assembler):
    def __init__(self, watch: Watchdog) -> None:
        super().__init__(watch)
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._reasoning: list[str] = []
        self._details: list[dict[str, Any]] = []
        self._calls: list[_Call] = []

    @property
    def text(self) -> str:
        return "".join(self._text)

    def _add(self, data: bytes) -> None:
        chunk = parse(_CHUNK, data)
        choice = chunk.choices[0] if chunk.choices else _Choice()
        if chunk.error or choice.error or chunk.object == "error" or choice.finish_reason == "error":
            raise error_in_stream(data)
        if delta := choice.delta or choice.message:
            self._add_delta(delta)
        self._finish(choice.finish_reason)
        if chunk.usage:
            self._add_usage(chunk.usage)

    def _add_usage(self, usage: _Usage) -> None:
        details = usage.prompt_tokens_details or _PromptDetails()
        before, cost = self.usage, usage.total_cost()
        self._count(
            Usage(
                max(usage.prompt_tokens or 0, before.input_tokens),
                max(usage.completion_tokens or 0, before.output_tokens),
                details.cached_tokens or usage.prompt_cache_hit_tokens or before.cache_read_tokens,
                details.cache_write_tokens or before.cache_write_tokens,
                before.cost if cost is None else cost,
            )
        )

    def _add_delta(self, delta: _Delta) -> None:
        if isinstance(delta.content, list):
            for part in delta.content:
                self._add_text(self._text, part.get("text"), Event.CONTENT)
                if part.get("thinking"):
                    self.watch.saw(Event.REASONING)
        else:
            self._add_text(self._text, delta.content, Event.CONTENT)
        if delta.refusal:
            self._add_text(self._refusal, delta.refusal, Event.CONTENT)
        if delta.reasoning:
            self.watch.saw(Event.REASONING)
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
            self._grew(Event.TOOL_FRAGMENT, PART_SIZE + len(call.id) + len(call.name))
        arguments = function.arguments
        if isinstance(arguments, dict):
            arguments = msgspec.json.encode(arguments).decode()
        self._add_text(call.arguments, arguments, Event.TOOL_FRAGMENT)
        if fragment.extra_content and fragment.extra_content != call.echo.get("extra_content"):
            self._grew(Event.REASONING, PART_SIZE + len(msgspec.json.encode(fragment.extra_content)))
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

    def _reply(self, backend: str, used_ids: set[str]) -> Reply:
        if cause := _CUT_SHORT.get(self.finish_reason or ""):
            raise Failure(Reason.INCOMPLETE_ANSWER, f"the answer was cut short by {cause}")
        if self._refusal:
            raise Failure(Reason.INCOMPLETE_ANSWER, f"the model refused: {''.join(self._refusal)}")
        calls = [
            ToolCall(claim_id(call.id, used_ids), call.name, "".join(call.arguments), call.echo) for call in self._calls
        ]
        echo = {"reasoning_content": "".join(self._reasoning), "reasoning_details": self._details}
        return Reply(backend, self.text, calls, {key: value for key, value in echo.items() if value and calls})
