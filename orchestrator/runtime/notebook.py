"""What an attempt's model calls teach: each backend's health for the fleet, and its pace for the job."""

from orchestrator.config.backend import COMMAND, Backend
from orchestrator.core import pace
from orchestrator.core.pace import Pace
from orchestrator.core.reasons import BACKEND_TROUBLE, MODEL_STALLS, Failure, NotAsked, Reason
from orchestrator.core.records import CallNote
from orchestrator.store.attempts import Claim


class Notebook:
    def __init__(self, claim: Claim) -> None:
        self._claim = claim

    def pace_of(self, backend: Backend) -> Pace:
        own = [note.pace for note in self._claim.notes if note.backend == backend.name and note.pace]
        return Pace.of(pace.notes_in(self._claim.histories, backend) + own)

    def answered(self, backend: Backend, silence: float | None) -> None:
        """A hedge has no `silence` to tell: only the fast ones are seen to their end."""
        told = None if silence is None else pace.healthy(silence)
        self._claim.notes.append(CallNote(backend.name, pace.setup(backend), told))

    def outrun(self, backend: Backend, silence: float) -> None:
        fault = Reason.ACTIVE_WORK_WITHOUT_PROGRESS
        self._claim.notes.append(CallNote(backend.name, pace.setup(backend), pace.outrun(silence), fault, stalled=True))

    def failed(self, backend: Backend, failure: Failure) -> None:
        if failure.reason in BACKEND_TROUBLE and backend.kind != COMMAND and not isinstance(failure, NotAsked):
            stalled = failure.reason in MODEL_STALLS
            told = pace.STALLED if stalled else None
            note = CallNote(backend.name, pace.setup(backend), told, failure.reason, stalled, failure.retry_after)
            self._claim.notes.append(note)
