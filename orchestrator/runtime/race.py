"""One model call and, if that is overdue, its hedge. The first to make progress wins, and the other is closed.

Neither call runs a tool. The winner's reply is the only one that leaves this file.
"""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from orchestrator import backends
from orchestrator.backends.model_call import ModelCall
from orchestrator.config.backend import Backend
from orchestrator.core import budget, failover
from orchestrator.core.budget import Usage
from orchestrator.core.journal import Reply
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.records import Hedge
from orchestrator.core.watchdog import Event, Watchdog
from orchestrator.runtime.patience import ASK_AGAIN_AFTER, Patience
from orchestrator.tools.toolbox import Description

if TYPE_CHECKING:
    from orchestrator.runtime.session import Session

# A server can count the prompt and then hang, and a finish with nothing before it is no answer.
WINS_FOR_HEDGE = frozenset({Event.CONTENT, Event.REASONING, Event.TOOL_FRAGMENT})
WINS_FOR_FIRST = WINS_FOR_HEDGE | {Event.FINISH}


class Race:
    def __init__(self, session: "Session", tools: list[Description]) -> None:
        self._session = session
        self._tools = tools
        self._clock = asyncio.get_running_loop().time
        self._first = self._leader = self._call(session.backend, session.watch)
        self._hedge: ModelCall | None = None
        self._unfinished: ModelCall | None = None  # the one of two that was closed, and will never report its usage
        self._patience = Patience(session)
        self._racing = False
        self._place = len(session.hedges)  # of this call's record, if it gets one

    def _call(self, backend: Backend, watch: Watchdog) -> ModelCall:
        return ModelCall(backends.api(backend.kind), self._session, backend, watch, self._tools)

    async def reply(self) -> Reply:
        session = self._session
        so_far = [*session.claim.run.attempts[:-1], replace(session.claim.attempt, pulse=session.pulse())]
        try:
            spares = failover.spares(session.job, so_far)
            return await (self._race(spares) if spares else self._first.reply())
        except BaseException:
            session.print(self._leader.assembler.text.encode())
            raise
        finally:
            self._count()

    async def _race(self, spares: list[Backend]) -> Reply:
        self._asking = asyncio.create_task(self._first.reply())
        self._hedging = asyncio.create_task(self._hedge_if_overdue(spares))
        try:
            await asyncio.wait([self._asking])
            if self._racing and isinstance(failure := self._asking.exception(), Failure):
                self._hedge_wins(failure)
            reply = await (self._asking if self._leader is self._first else self._hedging)
            assert reply is not None
            return reply
        finally:
            self._session.watch.on_progress, self._racing = None, False
            self._asking.cancel()
            self._hedging.cancel()
            await asyncio.gather(self._asking, self._hedging, return_exceptions=True)
            for task in (self._asking, self._hedging):
                with suppress(asyncio.CancelledError):
                    task.exception()  # until asked, a cancelled task keeps a traceback that leads back to it and to us
            del self._asking, self._hedging

    def _count(self) -> None:
        """No want of a report may make a hedge look free, or make a budget look impossible to keep."""
        for call in filter(None, (self._first, self._hedge)):
            usage = call.reported
            if call is self._unfinished or (self._hedge and usage == Usage()):
                usage = call.estimate(self._leader.assembler.usage.input_tokens)
            if usage:
                self._session.meter.spend(usage, call.backend)

    async def _permitted_spare(self, spares: list[Backend]) -> Backend:
        session, names = self._session, [spare.name for spare in spares]
        while True:
            await self._patience.run_out()
            progress_at, usage = session.watch.progress_at, self._first.estimate()
            both = budget.priced(usage, session.backend.price) + budget.priced(usage, spares[0].price)
            affordable = session.meter.affords(both + both)  # or the hedge could cost the run its next call
            name = await session.ledger.permit_hedge(session.backend.name, names) if affordable else None
            if session.watch.progress_at == progress_at:
                self._record(name or names[0], "open" if name else "refused")
                if name:
                    return session.job.backend(name)
                await asyncio.sleep(ASK_AGAIN_AFTER)

    async def _hedge_if_overdue(self, spares: list[Backend]) -> Reply | None:
        session, spare = self._session, await self._permitted_spare(spares)
        watch = Watchdog(session.limits_on(spare), self._clock)
        try:
            self._hedge = self._unfinished = self._call(spare, watch)
            self._racing = True
            session.watch.on_progress = lambda event: self._first_wins() if event in WINS_FOR_FIRST else None
            watch.on_progress = lambda event: self._hedge_wins() if event in WINS_FOR_HEDGE else None
            reply = await self._hedge.reply()
            if self._leader is self._first:
                raise Failure(Reason.EMPTY_ANSWER, "the hedge finished without saying anything")
            return reply
        except Failure as failure:
            if self._leader is not self._first:
                raise
            self._unfinished = None
            session.notebook.failed(spare, failure)
            self._decide("failed", failure.reason)
            return None

    def _first_wins(self) -> None:
        self._hedging.cancel()
        self._decide("lost")

    def _hedge_wins(self, failure: Failure | None = None) -> None:
        """By its progress, or because the first call has failed."""
        session, first, hedge = self._session, self._first, self._hedge
        assert hedge is not None
        if session.stopping:  # the verdict is in, and it is on the first call's backend
            return
        self._asking.cancel()
        if failure:
            session.notebook.failed(first.backend, failure, session.watch.silence)
        else:
            session.notebook.outrun(first.backend, session.watch.silence, tested=self._patience.tested)
        self._leader, self._unfinished = hedge, None if failure else first
        self._decide("won", failure.reason if failure else None)
        session.move_to(hedge.backend, hedge.assembler.watch)
        first.assembler.watch, hedge.assembler.watch = hedge.assembler.watch, session.watch

    def _decide(self, outcome: Literal["won", "lost", "failed"], reason: Reason | None = None) -> None:
        session = self._session
        self._racing, session.watch.on_progress = False, None
        if self._hedge:
            self._hedge.assembler.watch.on_progress = None
        record = session.hedges[self._place]
        took = round(self._clock() - session.watch.started - record.at, 3)
        self._tell(replace(record, outcome=outcome, took=took, reason=reason))

    def _record(self, spare: str, outcome: Literal["open", "refused"]) -> None:
        session = self._session
        if outcome == "open" or len(session.hedges) == self._place:  # one refusal is news, and the rest are not
            at, silence = round(self._clock() - session.watch.started, 3), round(session.watch.silence, 3)
            self._tell(Hedge(slow=session.backend.name, backend=spare, at=at, silence=silence, outcome=outcome))

    def _tell(self, hedge: Hedge) -> None:
        self._session.hedges[self._place :] = [hedge]
        self._session.ledger.hurry()
        silence = timedelta(seconds=hedge.silence + hedge.took)
        self._session.log("hedge", on=hedge.backend, outcome=hedge.outcome, reason=hedge.reason, silence=silence)
