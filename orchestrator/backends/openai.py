"""Any OpenAI-compatible chat-completions server, with Headway running the tool loop."""

import asyncio
from contextlib import ExitStack
from typing import Any

import aiohttp
import msgspec

from orchestrator.backends import http
from orchestrator.backends.context import Context
from orchestrator.backends.framing import LONGEST_LINE, ServerSentEvents
from orchestrator.backends.openai_chunks import Assembler
from orchestrator.core.budget import Usage
from orchestrator.core.journal import Reply, ToolCall, call_ids, exchanges
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.watchdog import Event, Watchdog

USAGE_GRACE = 1.0  # the token counts follow the finish reason, unless the server just leaves the stream open


async def run(context: Context) -> str:
    while True:
        context.turns_left()
        reply = await _ask(context)
        context.record(reply)
        if not reply.calls:
            return reply.text
        for call in reply.calls:
            await context.call_tool(call)


async def _ask(context: Context) -> Reply:
    backend, environment = context.backend, context.environment
    address, mark, query = environment.expand(backend.base_url or "").partition("?")
    url = f"{address.rstrip('/').removesuffix('/chat/completions')}/chat/completions{mark}{query}"
    headers = {"Authorization": f"Bearer {environment.key(backend.api_key_env)}"} if backend.api_key_env else {}
    body = {
        "model": environment.expand(backend.model or ""),
        "messages": _messages(context),
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if tools := await context.tools():
        body["tools"] = [{"type": "function", "function": tool._asdict()} for tool in tools]

    assembler = Assembler(context.watch)
    try:
        async with http.post(context, url, headers, body) as response:
            if response.content_type == "text/html":
                raise Failure(Reason.BAD_REQUEST, "the server answered with a web page; check base_url")
            read = _read_whole if response.content_type == "application/json" else _read_stream
            await read(response, assembler, context.watch)
        reply = assembler.reply(backend.name, call_ids(context.journal))
    except BaseException:
        context.print(assembler.text.encode())
        raise
    finally:
        if assembler.finish_reason or assembler.input_tokens or assembler.output_tokens:
            context.spend(Usage(assembler.input_tokens, assembler.output_tokens))
    context.turn_made()
    return reply


async def _read_stream(response: aiohttp.ClientResponse, assembler: Assembler, watch: Watchdog) -> None:
    events = ServerSentEvents()
    try:
        with ExitStack() as finishing:
            async with asyncio.timeout(None) as grace:
                async for data in response.content.iter_any():
                    watch.saw(Event.KEEPALIVE)
                    for event in events.feed(data):
                        if event == b"[DONE]":
                            return
                        assembler.add(event)
                    if assembler.finish_reason and grace.when() is None:
                        grace.reschedule(asyncio.get_running_loop().time() + USAGE_GRACE)
                        finishing.enter_context(watch.excused(2 * USAGE_GRACE))
    except (TimeoutError, aiohttp.ClientError):
        if not assembler.finish_reason:
            raise
    for event in events.feed(events.END):
        assembler.add(event, last=True)


async def _read_whole(response: aiohttp.ClientResponse, assembler: Assembler, watch: Watchdog) -> None:
    body = bytearray()
    async for data in response.content.iter_any():
        watch.saw(Event.KEEPALIVE)
        body += data
        if len(body) > LONGEST_LINE:
            raise Failure(Reason.SERVER_ERROR, f"the response is longer than {LONGEST_LINE // 2**20} MiB")
    assembler.add(bytes(body.strip()))


def _messages(context: Context) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = [{"role": "user", "content": context.prompt}]
    for reply, results in exchanges(context.journal):
        own = reply.backend == context.backend.name
        calls = [_tool_call(call) | (call.echo if own else {}) for call in reply.calls]
        said = {"role": "assistant", "content": reply.text or None, "tool_calls": calls}
        messages.append(said | (reply.echo if own else {}))
        for call, result in zip(reply.calls, results, strict=True):
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return messages


def _tool_call(call: ToolCall) -> dict[str, Any]:
    arguments = call.arguments
    try:
        msgspec.json.decode(arguments, type=dict)
    except (msgspec.DecodeError, RecursionError):
        arguments = "{}"  # servers refuse a history with malformed arguments; the tool's error says what was wrong
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
