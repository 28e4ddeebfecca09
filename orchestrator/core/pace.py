"""The hedge rule: how long a job's healthy calls on a backend go without progress, and when one is overdue.

A history is a row of notes, oldest first, one for each call. A call that lost to its hedge was closed, so nobody
knows whether it was stalled or only slow. Leaving such calls out would teach that every call is fast. They stay
in doubt instead, and once there are too many, overdue calls are left to run: the first to end speaks for them all.
"""

from bisect import insort
from collections.abc import Iterable, Mapping
from zlib import crc32

from orchestrator.config.backend import Backend

LEAST_LATE, LEAST_DELAY = 2.0, 8.0
FIRST_DELAY = 45.0  # until there is history
ENOUGH = 8  # healthy calls
MOST_DOUBTS = 4

_OUTRUN, STALLED = ">", "!"


def healthy(longest_silence: float) -> str:
    return f"{longest_silence:.1f}"


def outrun(silence: float) -> str:
    return _OUTRUN + healthy(silence)


def setup(backend: Backend) -> str:
    """A mark of what sets the backend's pace. A history under another mark is another model's."""
    settings = backend.kind, backend.base_url, backend.model, backend.thinking, backend.extra, backend.args
    return f"{crc32(repr(settings).encode()):08x}"


def notes_in(histories: Mapping[str, str], backend: Backend) -> list[str]:
    """`histories` are a job's, as they are stored: by backend, a mark and then the notes."""
    mark, *notes = histories.get(backend.name, "").split(" ")
    return notes if mark == setup(backend) else []


class Pace:
    def __init__(self, notes: Iterable[str]) -> None:
        self.silences: list[float] = []  # the longest of each healthy call, in ascending order
        self._doubts: list[float] = []  # how long each call that was outrun had been silent
        self._outrun_in_a_row = self._proved_stalls = 0
        for note in notes:
            if note.startswith(_OUTRUN):
                self._doubts.append(float(note.removeprefix(_OUTRUN)))
                self._outrun_in_a_row += 1
            elif note == STALLED:
                self._proved_stalls += bool(self._doubts)
                self._doubts, self._outrun_in_a_row = [], 0
            else:
                self._add_healthy(float(note))

    def _add_healthy(self, silence: float) -> None:
        calls = 1
        if self._doubts and silence >= min(self._doubts) and self.in_doubt:
            calls, self._doubts = 1 + len(self._doubts), []
        elif self._outrun_in_a_row > 1:  # the pace is back, so those were one outage
            del self._doubts[-self._outrun_in_a_row : -1]
        self._outrun_in_a_row = 0
        for _ in range(calls):
            insort(self.silences, silence)

    @property
    def known(self) -> bool:
        return len(self.silences) >= ENOUGH

    def _longest_of(self, share: float) -> float:
        """That share of the healthy calls is silent for no longer than this."""
        return self.silences[int(len(self.silences) * share)] if self.silences else 0.0

    @property
    def late(self) -> float:
        """A silence that means little in one call, but an outage in several at once."""
        least = LEAST_LATE if self.known else LEAST_DELAY if self.silences else FIRST_DELAY
        return min(max(self._longest_of(0.9) * 1.5, least), self.overdue)

    @property
    def overdue(self) -> float:
        """A silence after which a call is hedged, unless the history is in doubt."""
        margin = 1.25 + 15 / max(len(self.silences), ENOUGH)  # the fewer calls, the less they show of the tail
        return max(self._longest_of(0.98) * margin, LEAST_DELAY if self.known else FIRST_DELAY)

    @property
    def in_doubt(self) -> bool:
        """The later a hedge comes, the less it saves, and the sooner it is worth going without one."""
        borne = max(MOST_DOUBTS * LEAST_DELAY / self.overdue, 1) * (1 + self._proved_stalls)
        return len(self._doubts) >= borne
