"""What the output of `codex exec --json` and its hooks say about progress, tools and the result."""

import asyncio
import re
from contextlib import suppress
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct

from orchestrator.backends.cli_lines import Reader, text_of, tokens
from orchestrator.backends.codex_calls import Call, Foretold
from orchestrator.backends.context import Context
from orchestrator.backends.faults import classify, reason_in_words
from orchestrator.backends.tool_server import SERVER_NAME
from orchestrator.config.schema import SHELL
from orchestrator.core.budget import Usage
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.watchdog import Event

_SUB_AGENT, _PATCH = "collab_tool_call", "apply_patch"
_OUTPUT_LAG = 1.0  # seconds; a call that Codex has not shown this long after its end is one that it never shows
_CALLS = ("command_execution", "mcp_tool_call", "file_change", "web_search", _SUB_AGENT)
_STATUS = re.compile(r"(?:unexpected status|last status:) (\d{3})\b")
# For these, Codex puts its own words in place of the provider's status and code.
_WORDS = {
    r"quota exceeded|out of credits|spend cap|upgrade to plus": Reason.BILLING,
    r"usage limit|rate limit": Reason.RATE_LIMIT,
    r"at capacity": Reason.OVERLOADED,
    r"(access|refresh) token|sign in again|missing environment variable": Reason.AUTH,
    r"incomplete response": Reason.INCOMPLETE_ANSWER,
    r"connection failed|stream closed before|error (sending request|decoding response body)": Reason.NETWORK,
}


class _Item(Struct):
    id: str
    type: str
    status: str | None = None
    text: str = ""
    command: str = ""
    aggregated_output: str = ""
    exit_code: int | None = None
    server: str = ""
    tool: str = ""
    arguments: Any = None
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    changes: Any = None
    query: str = ""
    prompt: str | None = None
    agents_states: Any = None


class _Line(Struct):
    type: str
    item: _Item | None = None
    usage: dict[str, Any] | None = None
    error: dict[str, Any] | None = None


_LINE = msgspec.json.Decoder(_Line)


class CodexReader(Reader[_Line]):
    """Items and the ends of calls are progress. `error` lines and items are prose, and the turn may go on after them.

    Only the output tells when a command that was left running has ended, so a call is timed once that shows it.
    """

    def __init__(self, context: Context) -> None:
        super().__init__(context, _LINE)
        self._foretold = Foretold()
        self._open: dict[str, Call] = {}  # by the item's id
        self._answer = ""  # its last message, unless a call has followed
        self._model_is_next = True
        self._began = self._worked = False
        self._end: _Line | None = None

    def _read(self, line: _Line) -> None:
        self._began = True
        if line.type in ("turn.completed", "turn.failed"):
            self._end = line
            self._watch.saw(Event.FINISH)
            self.settled(True)
            for call in self._open.values():  # Codex ends these as it exits, and their outcome stays unknown
                self._watch.tool_ended(call.recorded.id)
        elif (item := line.item) and line.type in ("item.started", "item.completed"):
            if item.type in _CALLS:
                self._called(item, ended=line.type == "item.completed")
            elif item.text and item.type in ("agent_message", "reasoning"):
                self._count_turn()
                self._watch.saw(Event.REASONING if item.type == "reasoning" else Event.CONTENT)
                if item.type == "agent_message":
                    self._said = self._answer = item.text

    def _count_turn(self) -> None:
        """Codex does not show its model calls. Its first work, and the first after a tool's end, tell of one."""
        self._worked = True
        if self._model_is_next:
            self._model_is_next = False
            self._context.meter.turns_left(budgets=False)  # ending Codex now would only lose what it has spent
            self._context.turn_made()

    def _called(self, item: _Item, ended: bool) -> None:
        served = item.server == SERVER_NAME
        under_way = item.id in self._open
        if not ended or not (served or under_way):  # some items are shown only when they have ended
            self._count_turn()
            self._answer = ""
            self._watch.saw(Event.TOOL_FRAGMENT)
            if not (served or under_way):
                call = self._open[item.id] = self._paired(item) or Call(self._record_start(item.id, *_asked(item)))
                if item.type != _SUB_AGENT:  # a container, not a tool
                    self._watch.tool_started(call.recorded.id, call.recorded.name)
        if ended:
            self._model_is_next = True
            if not served:
                call = self._open.pop(item.id)
                self._record_end(call.recorded, _output(item), item.status in ("failed", "declined"))
                call.ended.set()

    def _paired(self, item: _Item) -> Call | None:
        if item.type == "command_execution":
            return self._foretold.pair_command(item.command)
        return self._foretold.pair_patch() if item.type == "file_change" else None

    def calling(self, its_id: str, its_name: str, arguments: dict[str, Any]) -> None:
        """Not progress: Codex may yet refuse the call without a word, and the model ask again for ever."""
        try:
            self._count_turn()
        except Failure as failure:
            self._context.stop(failure)
            return
        text = str(arguments.get("command"))
        if its_name == _PATCH:
            call = self._foretold.take_over(text) or Call(self._record_start(its_id, _PATCH, _outline(text)))
        else:
            call = Call(self._record_start(its_id, SHELL, arguments), text)
        self._foretold[its_id] = call

    async def returned(self, its_id: str, result: object) -> None:
        """Codex shows neither a sub-agent's calls nor a command that its sandbox stops at once."""
        if call := self._foretold.get(its_id):
            with suppress(TimeoutError):
                await asyncio.wait_for(call.ended.wait(), _OUTPUT_LAG)
            if not call.paired:
                call.paired = self._model_is_next = True
                self._record_end(call.recorded, f"{text_of(result).rstrip()}\n(exit status unknown)".lstrip(), False)
            self._foretold.pop(its_id, None)

    def usage(self) -> Usage | None:
        """Codex tells it only when a turn has completed. None if it did not start, or was refused at once."""
        if not self._began or (self._end and self._end.type == "turn.failed" and not self._worked):
            return None
        fields = "input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"
        told = self._end.usage if self._end else None
        read, written, cache_read, cache_write = (tokens(told, field) for field in fields)
        return Usage(read, written, cache_read, cache_write)

    def answer(self) -> str | None:
        if self._end is None:
            return None
        if self._end.type == "turn.failed":
            raise _failure(str((self._end.error or {}).get("message", "")))
        return self._answer


def _asked(item: _Item) -> tuple[str, object]:
    """The name and the arguments under which the call is recorded."""
    match item.type:
        case "command_execution":
            return SHELL, {"command": item.command}
        case "mcp_tool_call":
            return f"{item.server}__{item.tool}", item.arguments
        case "file_change":
            # Codex does not show a patch's text. Without the id, edits to one file would pass for a loop.
            return _PATCH, {"changes": item.changes, "patch": item.id}
        case "web_search":
            return item.type, {"query": item.query}
    return item.tool, {"prompt": item.prompt}


def _outline(patch: str) -> dict[str, object]:
    """Not its text: a secret of several lines would not be recognised with a `+` before each."""
    files = re.findall(r"^\*\*\* (\w+ (?:File|to): .*)", patch, re.MULTILINE)
    return {"changes": files, "patch": sha256(patch.encode()).hexdigest()[:12]}


def _output(item: _Item) -> str:
    if item.exit_code:
        return f"Error: exit status {item.exit_code}\n{item.aggregated_output}".rstrip()
    said = (item.error or {}).get("message") or (item.result or {}).get("content") or item.agents_states
    return item.aggregated_output or text_of(said) or f"({item.status or 'completed'}, no output)"


def _failure(message: str) -> Failure:
    if status := _STATUS.search(message):
        return classify(int(status[1]), message)
    failure = classify(None, message)
    meant = reason_in_words(message, _WORDS)
    return Failure(meant, failure.detail) if meant else failure
