"""What an attempt's model calls teach: each backend's health for the fleet, and its pace for the job."""

from typing import Any, Literal

from orchestrator.config.backend import COMMAND, Backend
from orchestrator.core import pace
from orchestrator.core.pace import Pace
from orchestrator.core.reasons import BACKEND_ERRORS, MODEL_STALLS, Failure, NotAsked, Reason
from orchestrator.core.records import CallNote
from orchestrator.store.attempts import Claim


class Notebook:
    def __init__(self, claim: Claim) -> None:
        self._claim = claim

    def pace_of(self, backend: Backend) -> Pace:
        newer = self._claim.notes[self._claim.notes_in_histories :]
        own = [note.pace for note in newer if note.backend == backend.name and note.pace]
        return Pace(pace.notes_in(self._claim.histories, backend) + own)

    def answered(self, backend: Backend, silence: float | None) -> None:
        """A hedge has no `silence` to tell: only the fast ones are seen to their end."""
        self._note("answer", backend, pace=None if silence is None else pace.healthy(silence))

    def late(self, backend: Backend, silence: float) -> None:
        self._note("late", backend, reason=Reason.ACTIVE_WORK_WITHOUT_PROGRESS, silence=silence)

    def outrun(self, backend: Backend, silence: float, *, tested: bool) -> None:
        """A call that was `tested` has been left to run for as long as it could be."""
        told = pace.STALLED if tested else pace.outrun(silence)
        self._note("stall", backend, pace=told, reason=Reason.ACTIVE_WORK_WITHOUT_PROGRESS, silence=silence)

    def failed(self, backend: Backend, failure: Failure, silence: float = 0.0) -> None:
        """A call that ends in a long silence was a stall, whatever ended it."""
        if backend.kind == COMMAND or isinstance(failure, NotAsked):
            return
        reason = failure.reason
        may_end_a_stall = reason in BACKEND_ERRORS or reason is Reason.HARD_DEADLINE
        if reason in MODEL_STALLS or (may_end_a_stall and silence >= self.pace_of(backend).overdue):
            self._note("stall", backend, pace=pace.STALLED, reason=reason, silence=silence)
        elif reason in BACKEND_ERRORS:
            self._note("error", backend, reason=reason, retry_after=failure.retry_after)

    def _note(self, kind: Literal["answer", "late", "stall", "error"], backend: Backend, **facts: Any) -> None:
        self._claim.notes.append(CallNote(kind, backend.name, pace.setup(backend), **facts))
