"""Waiting for a model call to be overdue."""

import asyncio
from typing import TYPE_CHECKING

from orchestrator.core.pace import LEAST_LATE

if TYPE_CHECKING:
    from orchestrator.runtime.session import Session

ASK_AGAIN_AFTER = 4.0


class Patience:
    def __init__(self, session: "Session") -> None:
        self.tested = False  # whether the call has been left to run
        self._session = session
        self._told_late = False

    async def run_out(self) -> None:
        """Returns when the call's silence is long enough for a hedge."""
        session, watch = self._session, self._session.watch
        if session.job.hedge is not True:
            return await self._silent_for(session.job.hedge)
        await self._silent_for(LEAST_LATE)  # most calls end without their history being read
        pace = session.notebook.pace_of(session.backend)
        if not self._told_late:  # in an outage, each second until the fleet knows costs more runs
            await self._silent_for(pace.late)
            self._told_late = True
            session.notebook.late(session.backend, watch.silence)
            session.ledger.hurry()
        while True:
            await self._silent_for(pace.overdue)
            down = await session.ledger.look_again(session.claim)
            pace = session.notebook.pace_of(session.backend)
            outage = down and pace.known  # a new job's slow calls may only look like one
            self.tested = pace.in_doubt and not outage
            # To settle a doubt, a call is left to run, but not for so long that `hard` leaves a fallback no time.
            if self.tested and watch.silence < (watch.hard_at - watch.progress_at) / 2:
                await asyncio.sleep(ASK_AGAIN_AFTER)
            elif watch.silence >= pace.overdue:
                return None

    async def _silent_for(self, seconds: float) -> None:
        while (left := seconds - self._session.watch.silence) > 0:  # noqa: ASYNC110 - progress moves the goal
            await asyncio.sleep(left)
