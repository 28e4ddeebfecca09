"""The journal as a conversation that any model server accepts, whichever backends wrote it.

An entry always comes out the same: prompt caches and signed reasoning both hold only while the past is unchanged.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from orchestrator.core.journal import AnyEntry, Reply, ToolCall, ToolEnd, exchanges

_ID_LENGTH = 9  # Mistral takes exactly 9 letters and digits, OpenAI up to 40 characters, Anthropic no punctuation
_LONGEST_NAME = 64


class Call(NamedTuple):
    id: str
    name: str
    arguments: str  # a JSON object
    echo: dict[str, Any]
    result: str
    failed: bool


class Turn(NamedTuple):
    """Only a backend's `own` turns keep their ids and their `echo`."""

    own: bool
    text: str
    calls: list[Call]
    echo: dict[str, Any]


def paused(reply: Reply) -> bool:
    """Whether the server broke off its turn, and wants it back to go on. A final answer has no echo."""
    return bool(reply.echo) and not reply.calls


def turns(journal: Sequence[AnyEntry], backend: str) -> Iterator[Turn]:
    results = {
        call.id: result for reply, told in exchanges(journal) for call, result in zip(reply.calls, told, strict=True)
    }
    succeeded = {entry.call for entry in journal if isinstance(entry, ToolEnd) and not entry.failed}
    for reply in journal:
        if isinstance(reply, Reply) and (reply.calls or (paused(reply) and reply.backend == backend)):
            own = reply.backend == backend
            calls = [_call(call, own, results[call.id], call.id not in succeeded) for call in reply.calls]
            yield Turn(own, reply.text, calls, reply.echo if own else {})


def _call(call: ToolCall, own: bool, result: str, failed: bool) -> Call:
    arguments = call.arguments
    try:
        msgspec.json.decode(arguments, type=dict)
    except (msgspec.DecodeError, RecursionError):
        arguments = "{}"  # servers refuse a history with malformed arguments; the tool's error says what was wrong
    return Call(
        call.id if own else hashlib.sha256(call.id.encode()).hexdigest()[:_ID_LENGTH],
        re.sub(r"[^A-Za-z0-9_-]", "_", call.name[:_LONGEST_NAME]) or "unnamed",
        arguments,
        call.echo if own else {},
        result,
        failed,
    )
