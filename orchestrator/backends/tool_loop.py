"""The loop that Headway runs for a model server: ask, run the tools that it calls, and ask again."""

from collections.abc import Callable

from orchestrator.backends import assembly, history, http
from orchestrator.backends.assembly import Assembler
from orchestrator.backends.context import Context
from orchestrator.backends.history import Turn
from orchestrator.core.budget import Usage
from orchestrator.core.journal import Reply, call_ids
from orchestrator.core.watchdog import Watchdog
from orchestrator.tools.toolbox import Description

Compose = Callable[[Context, list[Turn], list[Description]], http.Request]


async def converse(context: Context, compose: Compose, new_assembler: Callable[[Watchdog], Assembler]) -> str:
    """An API is the way to `compose` its request, and the assembler of its reply."""
    answer = ""
    while True:
        context.turns_left()
        tools = await context.tools()
        request = compose(context, list(history.turns(context.journal, context.backend.name)), tools)
        reply = await _ask(context, request, new_assembler(context.watch))
        answer = "" if reply.calls else answer + reply.text
        context.record(reply)
        if not (reply.calls or history.paused(reply)):
            return answer
        for call in reply.calls:
            await context.call_tool(call)


async def _ask(context: Context, request: http.Request, assembler: Assembler) -> Reply:
    try:
        async with http.post(context, request) as response:
            await assembly.read(response, assembler)
        reply = assembler.reply(context.backend.name, call_ids(context.journal))
    except BaseException:
        context.print(assembler.text.encode())
        raise
    finally:
        if assembler.finish_reason or assembler.usage != Usage():
            context.spend(assembler.usage)
    context.turn_made()
    return reply
