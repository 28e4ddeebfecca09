"""The loop that Headway runs for a model server: ask, run the tools that it calls, and ask again."""

from typing import TYPE_CHECKING

from orchestrator.backends import history
from orchestrator.runtime.race import Race

if TYPE_CHECKING:
    from orchestrator.runtime.session import Session


async def converse(session: "Session") -> str:
    answer = ""
    while True:
        session.meter.turns_left()
        asked = session.backend
        reply = await Race(session, await session.tools()).reply()
        as_hedge = session.backend is not asked
        session.turn_made(as_hedge=as_hedge)
        session.record(reply)
        if as_hedge:  # it was not shown a turn that the slow backend had broken off
            answer = ""
        answer = "" if reply.calls else answer + reply.text
        if not (reply.calls or history.paused(reply)):
            return answer
        for call in reply.calls:
            await session.call_tool(call)
