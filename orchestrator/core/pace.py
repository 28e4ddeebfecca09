"""The hedge rule: how long a job's healthy calls on a backend go without progress, and when one is overdue.

A history is a row of notes, oldest first, one for each call. A call that lost to its hedge was closed, so nobody
knows whether it was stalled or only slow. Leaving such calls out would teach that every call is fast. They stay
in doubt instead, and once there are too many, an overdue call is left to run: its end speaks for them all.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from zlib import crc32

from orchestrator.config.backend import Backend

LEAST_LATE, LEAST_DELAY = 2.0, 8.0
FIRST_DELAY = 45.0  # until there is history
ENOUGH = 5  # healthy calls
USUAL_SHARE = 0.98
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


@dataclass(frozen=True)
class Pace:
    silences: list[float]  # the longest of each healthy call, in ascending order
    in_doubt: bool

    @classmethod
    def of(cls, notes: list[str]) -> "Pace":
        silences: list[float] = []
        doubts: list[float] = []
        in_a_row = proved = 0
        for note in notes:
            if note.startswith(_OUTRUN):
                doubts.append(float(note.removeprefix(_OUTRUN)))
                in_a_row += 1
            elif note == STALLED:
                proved += bool(doubts)
                doubts, in_a_row = [], 0
            else:
                silence = float(note)
                if in_a_row > 1 and silence < doubts[-1]:  # the pace is back, so those were one outage
                    del doubts[-in_a_row:-1]
                slow = sum(doubt <= silence for doubt in doubts)
                silences += [silence] * (1 + slow)
                doubts, in_a_row = [doubt for doubt in doubts if doubt > silence], 0
        borne = min(1 + len(silences) // 2, MOST_DOUBTS) * (1 + proved)
        return cls(sorted(silences), len(doubts) >= borne)

    @property
    def known(self) -> bool:
        return len(self.silences) >= ENOUGH

    @property
    def usual(self) -> float:
        """Nearly all healthy calls are silent for no longer than this."""
        return self.silences[int(len(self.silences) * USUAL_SHARE)] if self.silences else 0.0

    @property
    def late(self) -> float:
        """A silence that is well beyond the usual."""
        margin = 1.2 + 10 / max(len(self.silences), ENOUGH)  # the fewer calls, the less they show of the tail
        return max(self.usual * margin, LEAST_LATE if self.known else LEAST_DELAY)

    @property
    def delay(self) -> float:
        """How long the next call may go without progress before it is hedged."""
        return inf if self.in_doubt else max(self.late, LEAST_DELAY if self.known else FIRST_DELAY)
