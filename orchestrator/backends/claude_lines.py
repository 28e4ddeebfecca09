"""What Claude Code's `stream-json` output says about progress, tools, usage and the result."""

from typing import Any

import msgspec
from msgspec import Struct

from orchestrator.backends.claude_usage import Tally
from orchestrator.backends.cli_lines import Reader, text_of, tokens
from orchestrator.backends.context import TOOL_OUTPUT, Context
from orchestrator.backends.faults import classify
from orchestrator.backends.tool_server import SERVER_NAME
from orchestrator.config.schema import SHELL
from orchestrator.core.journal import ToolCall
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
    usage: dict[str, Any] | None = None


class _StreamEvent(Struct):
    type: str
    message: _Message | None = None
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
    usage_by_model: dict[str, dict[str, Any]] | None = msgspec.field(default=None, name="modelUsage")
    total_cost_usd: float | None = None


_LINE = msgspec.json.Decoder(_Line)


class ClaudeReader(Reader[_Line]):
    def __init__(self, context: Context) -> None:
        super().__init__(context, _LINE)
        self._open: dict[str, ToolCall] = {}  # by the CLI's id, in the order of announcement
        self._tally = Tally(context)
        self._counted: set[str] = set()  # the messages that have counted as a turn
        self._streaming = ""  # the id of the message that streams
        self._finished = False  # whether that one has given its stop reason
        self._written = 0  # its output tokens so far
        self._error_code: object = None
        self._result: _Line | None = None

    def _read(self, line: _Line) -> None:
        if line.type == "tool_progress":
            self._watch.saw(Event.HEARTBEAT)
        elif line.type == "result":
            self._result = line
            self._tally.settle(line.usage, line.usage_by_model, line.total_cost_usd)
            self._watch.saw(Event.FINISH)
            self.settled(True)
        elif line.event:
            self._streamed(line.event)
        elif line.error and line.type == "assistant":
            self._error_code = line.error
        elif isinstance(line.message, _Message) and isinstance(line.message.content, list):
            for block in line.message.content:
                if line.type == "assistant":
                    self._announced(line, line.message, block)
                elif block.type == "tool_result":
                    self._returned(block)

    def _streamed(self, event: _StreamEvent) -> None:
        if event.type == "message_start":
            self._finished, self._written = False, 0
            self._result = None
            self.settled(False)
            message = event.message or _Message()
            self._streaming = message.id or ""
            self._begun(self._streaming, message.usage)
        elif event.usage:
            self._tally.add(self._streaming, event.usage)
        if kind := _BLOCKS.get(str(event.content_block.get("type"))):
            self._watch.saw(kind)
        for field, kind in _DELTAS.items():
            if event.delta.get(field):
                self._watch.saw(kind)
        if event.delta.get("stop_reason") and not self._finished:
            self._finished = True
            self._watch.saw(Event.FINISH)
        if (written := tokens(event.usage, "output_tokens")) > self._written:
            self._written = written
            self._watch.saw(Event.USAGE)

    def _begun(self, message: str, usage: dict[str, Any] | None) -> None:
        """A model call is judged by what was spent before it, and counted even if it may not go on."""
        try:
            self._context.meter.turns_left()
        finally:
            self._tally.add(message, usage)

    def _announced(self, line: _Line, message: _Message, block: _Block) -> None:
        if (its_id := message.id or new_id()) not in self._counted:
            if its_id != self._streaming:  # a sub-agent's messages are not streamed
                self._begun(its_id, message.usage)
            self._context.turn_made()
            self._counted.add(its_id)
        self._tally.add(its_id, message.usage)
        if block.type == "text" and block.text:
            self._watch.saw(Event.CONTENT)
            if not line.parent_tool_use_id:
                self._said = clip(self._said + self._context.redact(block.text), TOOL_OUTPUT)
        elif block.type == "tool_use":
            self.calling(block.id, block.name, block.input)

    def calling(self, its_id: str, its_name: str, arguments: object) -> None:
        """The CLI says so twice, on its output and through its hook, in either order."""
        if its_id in self._open:
            return
        self._watch.saw(Event.TOOL_FRAGMENT)
        name = SHELL if its_name == "Bash" else its_name
        served = name.startswith(_SERVED)
        self._open[its_id] = ToolCall(its_id, name, "") if served else self._record_start(its_id, name, arguments)
        self._time_first_call()

    def _returned(self, block: _Block) -> None:
        if call := self._open.pop(block.tool_use_id, None):
            if not call.name.startswith(_SERVED):
                self._record_end(call, text_of(block.content), bool(block.is_error))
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
        if (result := self._result) is None:
            return None
        text = result.result or " ".join(map(str, result.errors or ()))
        if result.subtype == "error_max_turns":
            raise Failure(Reason.TURN_LIMIT, f"the run made its {self._watch.limits.turns} model calls")
        if result.subtype == "error_max_budget_usd":
            self._context.meter.turns_left()  # which names the budget, unless the limit came from the CLI's settings
            raise Failure(Reason.BUDGET, text or "the CLI reached its cost limit")
        if result.is_error or (result.subtype or "").startswith("error"):
            error = {"message": text or result.terminal_reason or result.subtype, "code": self._error_code}
            raise classify(result.api_error_status, msgspec.json.encode(error).decode())
        if result.permission_denials:
            self._context.print(text.encode())
            names = ", ".join(sorted({str(denial.get("tool_name")) for denial in result.permission_denials}))
            raise Failure(Reason.TOOL_DENIED, f"the CLI was not allowed to use {names}")
        return text
