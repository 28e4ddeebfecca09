"""Each backend's parser, with its input split at any byte or ended at any byte."""

import asyncio
import json
from itertools import count, pairwise
from types import SimpleNamespace
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.backends import assembly, claude_lines, codex_lines
from orchestrator.backends.anthropic_events import EventAssembler
from orchestrator.backends.openai_chunks import ChunkAssembler
from orchestrator.config.limits import resolve
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.watchdog import Watchdog
from tests.support import claude, codex, messages, provider

AWKWARD = 'é\u2028😀"}\r\n\ndata: [DONE]\\'
TEXTS = st.text(st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), min_size=1, max_size=20)
NEWLINES = [b"\n", b"\r\n", b"\r"]


class Reading(NamedTuple):
    answer: str | Reason
    calls: list[str]  # the arguments of each
    journal: list
    spent: list


async def read_http(assembler_type, content_type, pieces):
    async def arriving():
        for piece in pieces:
            yield piece

    assembler = assembler_type(Watchdog(resolve({}), count().__next__))
    response = SimpleNamespace(content_type=content_type, content=SimpleNamespace(iter_any=arriving))
    try:
        await assembly.read(response, assembler)
        reply = assembler.reply("m", set())
    except Failure as failure:
        return Reading(failure.reason, [], [], [assembler.usage])
    return Reading(reply.text, [call.arguments for call in reply.calls], [reply], [assembler.usage])


async def read_cli(reader_type, pieces):
    journal, spent = [], []
    context = SimpleNamespace(
        watch=Watchdog(resolve({}), count().__next__),
        backend=SimpleNamespace(name="m"),
        journal=journal,
        redact=str,
        record=journal.append,
        meter=SimpleNamespace(spend=spent.append, settle_cost=spent.append, turns_left=lambda **_: 1),
        turn_made=lambda: spent.append("turn"),
    )
    reader = reader_type(context)
    try:
        for piece in (*pieces, b"\n"):
            reader.feed(piece)
        answer = Reason.EXIT_STATUS if (said := reader.answer()) is None else said
    except Failure as failure:
        answer = failure.reason
    return Reading(
        answer, [call.arguments for entry in journal for call in getattr(entry, "calls", ())], journal, spent
    )


def unescaped(value):
    """Characters of several bytes stay so, and a cut can fall inside one."""
    return json.dumps(value, ensure_ascii=False).encode()


def stream(events):
    lines = b"".join(events).splitlines()
    return b"".join(
        (b"data: " + unescaped(json.loads(line[6:])) if line.startswith(b"data: {") else line) + b"\n" for line in lines
    )


def printed(*lines):
    return b"a warning in prose\n" + b"".join(unescaped(line) + b"\n" for line in lines)


# Each of these says `text` and calls a tool with it. Unless `sound`, its end takes the answer back.


def openai_stream(text, sound):
    said = [provider.chunk(reasoning_content=text), provider.chunk(content=text[:1]), provider.chunk(content=text[1:])]
    call = provider.calls("shell", command=text)[:2]
    ending = provider.chunk("tool_calls" if sound else "length")
    return stream([*said, provider.KEEPALIVES[0], *call, ending, provider.used(10, 3), provider.DONE])


def openai_body(text, sound):
    call = {"id": "a", "function": {"name": "shell", "arguments": json.dumps({"command": text})}}
    choice = {"finish_reason": "tool_calls" if sound else "length", "message": {"content": text, "tool_calls": [call]}}
    return unescaped({"choices": [choice]})


def anthropic_stream(text, sound):
    blocks = messages.thinking(text, "signed"), messages.text(text), messages.tool_use("shell", {"command": text})
    return stream(messages.reply(*blocks, reason="tool_use" if sound else "max_tokens"))


def anthropic_body(text, sound):
    call = {"type": "tool_use", "id": "a", "name": "shell", "input": {"command": text}}
    content = [{"type": "text", "text": text}, call]
    return unescaped({"type": "message", "stop_reason": "tool_use" if sound else "max_tokens", "content": content})


def claude_output(text, sound):
    return printed(
        claude.stream("message_start", message={"id": "msg_1", "usage": {"input_tokens": 10}}),
        claude.stream("content_block_delta", delta={"text": "Not yet."}),
        claude.tool_use("a", text),
        claude.heartbeat("a"),
        claude.tool_result("a", text),
        claude.result(text, usage={"input_tokens": 20}, total_cost_usd=0.25, is_error=not sound),
    )


def codex_output(text, sound):
    work = codex.message("Not yet."), codex.command_started("a", text), codex.command_ended("a", text)
    ending = codex.completed() if sound else codex.failed("no")
    return printed(*work, codex.error("Reconnecting..."), codex.message(text), ending)


PARSERS = {
    openai_stream: (read_http, ChunkAssembler, "text/event-stream"),
    openai_body: (read_http, ChunkAssembler, "application/json"),
    anthropic_stream: (read_http, EventAssembler, "text/event-stream"),
    anthropic_body: (read_http, EventAssembler, "application/json"),
    claude_output: (read_cli, claude_lines.ClaudeReader),
    codex_output: (read_cli, codex_lines.CodexReader),
}
each_parser = pytest.mark.parametrize("write", PARSERS)


def readings(write, inputs):
    """One for each list of pieces. No read from a socket or a pipe is empty."""
    read, *arguments = PARSERS[write]

    async def in_turn():
        return [await read(*arguments, filter(None, pieces)) for pieces in inputs]

    return asyncio.run(in_turn())


@each_parser
@settings(max_examples=25)
@given(text=TEXTS, sound=st.booleans(), newline=st.sampled_from(NEWLINES), cuts=st.lists(st.integers(0, 4000)))
def test_splitting_the_input_anywhere_changes_nothing(write, text, sound, newline, cuts):
    plain = write(text, sound)
    data = plain.replace(b"\n", newline)
    pieces = [data[start:end] for start, end in pairwise([0, *sorted(cut % len(data) for cut in cuts), None])]

    whole, split, bytewise = readings(write, [[plain], pieces, [bytes([byte]) for byte in data]])

    assert split == bytewise == whole
    if sound:
        assert (whole.answer, list(map(json.loads, whole.calls))) == (text, [{"command": text}])
    else:
        assert isinstance(whole.answer, Reason)


@each_parser
@pytest.mark.parametrize(("sound", "newline"), [(True, b"\n"), (True, b"\r\n"), (False, b"\n")])
def test_input_that_ends_at_any_byte_gives_the_whole_answer_or_a_failure(write, sound, newline):
    data = write(AWKWARD, sound).replace(b"\n", newline)

    *early, whole = readings(write, [[data[:end]] for end in range(len(data) + 1)])

    assert (whole.answer == AWKWARD) is sound
    for end, reading in enumerate(early):
        if isinstance(reading.answer, Reason):
            assert reading.answer in (Reason.NETWORK, Reason.SERVER_ERROR, Reason.EXIT_STATUS, whole.answer), data[:end]
            assert reading.journal == whole.journal[: len(reading.journal)], data[:end]
        else:
            assert (reading.answer, reading.journal) == (whole.answer, whole.journal), data[:end]
