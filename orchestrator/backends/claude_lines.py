"""What Claude Code's `stream-json` output says about progress, tools and the result."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from orchestrator.backends.context import TOOL_OUTPUT, Context
from orchestrator.backends.faults import classify
from orchestrator.backends.framing import Lines, decode
from orchestrator.backends.tool_server import SERVER_NAME
from orchestrator.config.schema import SHELL
from orchestrator.core.budget import Usage
from orchestrator.core.journal import Reply, ToolCall, ToolEnd, ToolStart, call_ids
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.records import new_id
from orchestrator.core.text import clip
from orchestrator.core.watchdog import Event

_SERVED = f"mcp__{SERVER_NAME}__"
_SUB_AGENTS = ("Agent", "Task")
_DELTAS = {
    "text": Event.CONTENT,
    "thinking": Event.REASONING,
    "signature": Event.REASONING,
    "partial_json": Event.TOOL_FRAGMENT,
}
_BLOCKS = {"tool_use": Event.TOOL_FRAGMENT, "thinking": Event.REASONING, "redacted_thinking": Event.REASONING}


class _Block(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = None


class _Message(Struct):
    id: str | None = None
    content: list[_Block] | str = []


class _StreamEvent(Struct):
    type: str
    delta: dict[str, Any] = {}
    content_block: dict[str, Any] = {}
    usage: dict[str, Any] | None = None


class _Line(Struct):
    type: str
    subtype: str | None = None
    event: _StreamEvent | None = None
    message: _Message | str | None = None
    parent_tool_use_id: str | None = None
    error: Any = None
    is_error: bool | None = None
    result: str | None = None
    errors: list[Any] | None = None
    api_error_status: int | None = None
    terminal_reason: str | None = None
    permission_denials: list[dict[str, Any]] | None = None
    usage: dict[str, Any] | None = None


_LINE = msgspec.json.Decoder(_Line)


class Reader:
    """`settled` hears True when a result has come, and False if the CLI then takes up work again."""

    def __init__(self, context: Context, settled: Callable[[bool], None]) -> None:
        self._context = context
        self._watch = context.watch
        self._settled = settled
        self._lines = Lines()
        self._open: dict[str, ToolCall] = {}  # by the CLI's id, in the order of announcement
        self._messages: set[str] = set()
        self._said = ""
        self._finished = False
        self._written = 0
        self._error_code: object = None
        self._result: _Line | None = None

    def feed(self, data: bytes) -> None:
        self._watch.saw(Event.KEEPALIVE)
        for text in self._lines.feed(data):
            try:
                line = decode(_LINE, text)
            except (ValueError, RecursionError):
                continue  # a warning in prose, or a kind of line that we do not know
            self._read(line)

    def _read(self, line: _Line) -> None:
        if line.type == "tool_progress":
            self._watch.saw(Event.HEARTBEAT)
        elif line.type == "result":
            self._result = line
            self._watch.saw(Event.FINISH)
            self._settled(True)
        elif line.event:
            self._streamed(line.event)
        elif line.error and line.type == "assistant":
            self._error_code = line.error
        elif isinstance(line.message, _Message) and isinstance(line.message.content, list):
            for block in line.message.content:
                if line.type == "assistant":
                    self._announced(line, line.message.id, block)
                elif block.type == "tool_result":
                    self._returned(block)

    def _streamed(self, event: _StreamEvent) -> None:
        if event.type == "message_start":
            self._finished, self._written = False, 0
            self._result = None
            self._settled(False)
        if kind := _BLOCKS.get(str(event.content_block.get("type"))):
            self._watch.saw(kind)
        for field, kind in _DELTAS.items():
            if event.delta.get(field):
                self._watch.saw(kind)
        if event.delta.get("stop_reason") and not self._finished:
            self._finished = True
            self._watch.saw(Event.FINISH)
        if (written := _tokens(event.usage, "output_tokens")) > self._written:
            self._written = written
            self._watch.saw(Event.USAGE)

    def _announced(self, line: _Line, message: str | None, block: _Block) -> None:
        if (message := message or new_id()) not in self._messages:
            self._context.turns_left()
            self._context.turn_made()
            self._messages.add(message)
        if block.type == "text" and block.text:
            self._watch.saw(Event.CONTENT)
            self._said += "" if line.parent_tool_use_id else block.text
        elif block.type == "tool_use":
            self.calling(block.id, block.name, block.input)

    def calling(self, its_id: str, its_name: str, arguments: object) -> None:
        """The CLI says so twice, on its output and through its hook, in either order."""
        if its_id in self._open:
            return
        self._watch.saw(Event.TOOL_FRAGMENT)
        unique = its_id if its_id not in call_ids(self._context.journal) else f"call_{new_id()}"
        name = SHELL if its_name == "Bash" else its_name
        call = self._open[its_id] = ToolCall(unique, name, msgspec.json.encode(arguments or {}).decode())
        if not name.startswith(_SERVED):  # those are recorded, run and timed by Headway itself
            self._context.record(Reply(self._context.backend.name, self._said, [call]))
            self._context.record(ToolStart(call.id, name))
            self._said = ""
        self._time_first_call()

    def _returned(self, block: _Block) -> None:
        if call := self._open.pop(block.tool_use_id, None):
            if not call.name.startswith(_SERVED):
                output = clip(_text_of(block.content), TOOL_OUTPUT)
                self._context.record(ToolEnd(call.id, output, failed=bool(block.is_error)))
            self._watch.tool_ended(call.id)
            self._time_first_call()

    def _time_first_call(self) -> None:
        """Calls are announced together but may run in turn, so only the first that is open is on the clock.

        A sub-agent is a container, not a tool: its calls are timed, and between them it shows nothing.
        """
        leaves = [call for call in self._open.values() if call.name not in _SUB_AGENTS]
        self._watch.expects_silence = len(leaves) < len(self._open)
        if leaves and leaves[0].id not in self._watch.tools and not leaves[0].name.startswith(_SERVED):
            bound = self._watch.limits.tool_bound(leaves[0].name)
            self._watch.tool_started(leaves[0].id, leaves[0].name, grace=min(bound / 10, 1.0))

    def answer(self) -> str | None:
        """The text of the last result, or None if there was none. Raises Failure if it tells of one."""
        if (result := self._result) is None:
            return None
        read = _tokens(result.usage, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
        self._context.spend(Usage(read, _tokens(result.usage, "output_tokens")))
        text = result.result or " ".join(map(str, result.errors or ()))
        if result.subtype == "error_max_turns":
            raise Failure(Reason.TURN_LIMIT, f"the run made its {self._watch.limits.turns} model calls")
        if result.is_error or (result.subtype or "").startswith("error"):
            error = {"message": text or result.terminal_reason or result.subtype, "code": self._error_code}
            raise classify(result.api_error_status, msgspec.json.encode(error).decode())
        if result.permission_denials:
            self._context.print(text.encode())
            names = ", ".join(sorted({str(denial.get("tool_name")) for denial in result.permission_denials}))
            raise Failure(Reason.TOOL_DENIED, f"the CLI was not allowed to use {names}")
        self._context.record(Reply(self._context.backend.name, text))
        return text


def _tokens(usage: dict[str, Any] | None, *fields: str) -> int:
    return sum(count for field in fields if isinstance(count := (usage or {}).get(field), int))


def _text_of(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(str(part.get("text", f"[{part.get('type')}]")) for part in content if isinstance(part, dict))
    return str(content or "")
