"""What a CLI calls back, on loopback, for the length of one attempt.

`/mcp` serves the job's fixed tools, MCP tools and child jobs. Headway runs each call itself, so it is checked,
journalled and bounded as for any other backend, and no program sees the CLI's key.

A hook holds each of the CLI's own calls until it is on record, so the CLI of a frozen or fenced worker starts none.
Claude Code's hook posts to `/gate`. Codex's hooks call two MCP tools that are not listed to the model.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import msgspec
from aiohttp import web
from msgspec import Struct

from orchestrator.backends.context import Context
from orchestrator.backends.framing import LONGEST_LINE, decode
from orchestrator.config.schema import SHELL
from orchestrator.core.journal import Reply, ToolCall
from orchestrator.core.reasons import Failure
from orchestrator.core.records import new_id

SERVER_NAME = "headway"
BEFORE, AFTER = "hook/before", "hook/after"  # no job's tool can have these names
_PROTOCOL = "2025-06-18"
_METHOD_NOT_FOUND = -32601


class Address(NamedTuple):
    url: str
    token: str


class _Request(Struct):
    method: str
    id: int | str | None = None
    params: dict[str, Any] = {}


class _OwnCall(Struct):
    tool_use_id: str
    tool_name: str
    tool_input: dict[str, Any] = {}
    tool_response: Any = None


class Hooks(NamedTuple):
    """Who hears of the CLI's own calls."""

    before: Callable[[str, str, dict[str, Any]], None]  # gets the call's id, name and arguments
    after: Callable[[str, object], Awaitable[None]] | None = None  # gets its id and result


_REQUEST, _OWN_CALL = msgspec.json.Decoder(_Request), msgspec.json.Decoder(_OwnCall)


@asynccontextmanager
async def serve(context: Context, hooks: Hooks) -> AsyncIterator[Address]:
    """On leaving, calls that still run are ended with their trees."""
    token = secrets.token_urlsafe()
    calls: set[asyncio.Task[Any]] = set()

    async def handle(http: web.BaseRequest) -> web.StreamResponse:
        offered = http.headers.get("Authorization", "").encode(errors="replace")
        if not secrets.compare_digest(offered, f"Bearer {token}".encode()):
            return web.Response(status=403)
        if http.method != "POST":
            return web.Response(status=405)
        body = await http.clone(client_max_size=LONGEST_LINE).read()
        work: Coroutine[None, None, dict[str, Any] | None]
        try:
            if http.path == "/gate":
                work = _gate(context, hooks, decode(_OWN_CALL, body))
            else:
                work = _serve_mcp(context, hooks, decode(_REQUEST, body))
        except (ValueError, RecursionError):
            return web.Response(status=400)
        calls.add(call := asyncio.create_task(work))
        call.add_done_callback(calls.discard)
        return web.Response(status=202) if (answer := await call) is None else web.json_response(answer)

    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=0.1)
    try:
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield Address(f"http://127.0.0.1:{runner.addresses[0][1]}", token)
    finally:
        for call in calls:
            call.cancel()
        await asyncio.gather(*calls, return_exceptions=True)
        await runner.cleanup()


async def _gate(context: Context, hooks: Hooks, call: _OwnCall) -> dict[str, Any]:
    hooks.before(call.tool_use_id, call.tool_name, call.tool_input)
    try:
        await context.confirm()
    except Failure as failure:
        refusal = {"permissionDecision": "deny", "permissionDecisionReason": failure.detail}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse"} | refusal}
    return {}  # no opinion: the CLI's own permission checks still apply


async def _serve_mcp(context: Context, hooks: Hooks, request: _Request) -> dict[str, Any] | None:
    if request.id is None:
        return None
    result = await _answer(context, hooks, request)
    unknown = {"error": {"code": _METHOD_NOT_FOUND, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": request.id} | (unknown if result is None else {"result": result})


async def _answer(context: Context, hooks: Hooks, request: _Request) -> dict[str, Any] | None:
    match request.method:
        case "initialize":
            about = {"name": SERVER_NAME, "version": "1"}
            return {"protocolVersion": _PROTOCOL, "capabilities": {"tools": {}}, "serverInfo": about}
        case "ping":
            return {}
        case "tools/list":
            served = [tool for tool in await context.tools() if tool.name != SHELL]
            return {
                "tools": [{"name": t.name, "description": t.description, "inputSchema": t.parameters} for t in served]
            }
        case "tools/call":
            name, arguments = str(request.params.get("name")), request.params.get("arguments")
            hooked = name in (BEFORE, AFTER)
            text, failed = await (_hook(context, hooks, name, arguments) if hooked else _call(context, name, arguments))
            return {"content": [{"type": "text", "text": text}], "isError": failed}
    return None


async def _hook(context: Context, hooks: Hooks, name: str, arguments: object) -> tuple[str, bool]:
    try:
        call = msgspec.convert(arguments, _OwnCall)
    except msgspec.ValidationError as error:
        return f"Error: {error}", True
    if name == BEFORE:
        return msgspec.json.encode(await _gate(context, hooks, call)).decode(), False
    if hooks.after:
        await hooks.after(call.tool_use_id, call.tool_response)
    return "{}", False


async def _call(context: Context, name: str, arguments: object) -> tuple[str, bool]:
    """What the tool said, and whether it failed."""
    if name == SHELL:  # ours would run outside the CLI's sandbox and permission checks
        return f"Error: there is no tool {SHELL!r} on this server", True
    call = ToolCall(f"call_{new_id()}", name, msgspec.json.encode(arguments or {}).decode())
    context.record(Reply(context.backend.name, "", [call]))
    try:
        end = await context.call_tool(call)
    except Failure as failure:
        return failure.detail, True
    return end.output, end.failed
