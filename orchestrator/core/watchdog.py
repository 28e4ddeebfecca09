"""The stall rule: what counts as progress, and which limit an attempt will hit first."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import StrEnum, auto
from math import inf
from typing import NamedTuple

from orchestrator.config.durations import show_duration
from orchestrator.config.limits import Limits
from orchestrator.core.reasons import Reason


class Event(StrEnum):
    """What a backend saw. Every event proves life; only some prove progress."""

    KEEPALIVE = auto()  # any bytes: comments, pings, role-only chunks, empty choices and deltas
    HEARTBEAT = auto()  # a timer's word that a tool still runs, the same whether it is busy or hung
    START = auto()
    CONTENT = auto()
    REASONING = auto()
    TOOL_FRAGMENT = auto()
    FINISH = auto()
    USAGE = auto()
    TOOL_START = auto()
    TOOL_END = auto()
    OUTPUT = auto()


PROGRESS = frozenset(Event) - {Event.KEEPALIVE, Event.HEARTBEAT}
SHORTEST_SILENCE, NOTABLE_SILENCE, SILENCES_KEPT = 0.05, 1.0, 10


class ActiveTool(NamedTuple):
    name: str
    started: float
    bound: float
    grace: float  # for a CLI, the time that it gets to report the overrun itself


class Deadline(NamedTuple):
    at: float
    reason: Reason
    limit: float
    call: str | None = None
    tool: str | None = None

    @property
    def detail(self) -> str:
        limit = show_duration(self.limit)
        return {
            Reason.MODEL_IDLE: f"nothing at all arrived for {limit}",
            Reason.ACTIVE_WORK_WITHOUT_PROGRESS: f"alive, but without progress for {limit}",
            Reason.BLOCKED_TOOL_CALL: f"tool {self.tool} outlasted its bound of {limit}",
            Reason.SOFT_DEADLINE: f"past the soft deadline of {limit}, with no recent progress",
            Reason.HARD_DEADLINE: f"the run reached its hard deadline of {limit}",
        }[self.reason]


class Watchdog:
    """The clocks of one attempt. They all start fresh, except that `hard` goes on from earlier attempts.

    Events only ever move the deadline later. Whatever can move it earlier calls `on_change`.
    """

    def __init__(
        self,
        limits: Limits,
        clock: Callable[[], float],
        *,
        worked: float = 0.0,
        parent: "Watchdog | None" = None,
    ) -> None:
        self.limits = limits
        self.started = self.alive_at = self.progress_at = clock()
        self.last_progress = Event.START
        self.tools: dict[str, ActiveTool] = {}
        self.silences: list[tuple[float, float]] = []  # the longest spells without progress: length and start
        self.on_change: Callable[[], None] = lambda: None
        self.on_progress: Callable[[Event], None] | None = None
        self._longest_silence = 0.0
        self._expects_silence = False
        self._clock = clock
        self._worked = worked
        self._parent = parent
        self._excuses: list[float] = []

    @property
    def expects_silence(self) -> bool:
        """While a backend works without showing it, `idle` cannot apply."""
        return self._expects_silence

    @expects_silence.setter
    def expects_silence(self, expected: bool) -> None:
        if expected != self._expects_silence:
            self._expects_silence = expected
            self.on_change()

    @property
    def silence(self) -> float:
        return self._clock() - self.progress_at

    @property
    def hard_at(self) -> float:
        return self.started + self.limits.hard - self._worked

    def saw(self, event: Event) -> None:
        self.alive_at = now = self._clock()
        if event in PROGRESS:
            if (quiet := now - self.progress_at) >= SHORTEST_SILENCE and not self.tools:
                self._note_silence(quiet)
            self.progress_at, self.last_progress = now, event
            if self._parent:
                self._parent.saw(event)
            if self.on_progress:
                self.on_progress(event)

    def _note_silence(self, length: float) -> None:
        self._longest_silence = max(length, self._longest_silence)
        if length >= NOTABLE_SILENCE:
            spell = round(length, 3), round(self.progress_at - self.started, 3)
            self.silences = sorted([*self.silences, spell])[-SILENCES_KEPT:]

    def take_longest_silence(self) -> float:
        """The longest spell without progress, outside tools, since this was last called."""
        longest, self._longest_silence = self._longest_silence, 0.0
        return longest

    def adopt(self, other: "Watchdog") -> None:
        """Go on with the limits and the clocks of a call that has been watched apart.

        What the whole run may take stays as it was.
        """
        self.saw(other.last_progress)
        self.limits = replace(other.limits, hard=self.limits.hard, turns=self.limits.turns)
        self.alive_at, self.progress_at = other.alive_at, other.progress_at
        self._expects_silence = other.expects_silence
        self.on_change()

    def tool_started(self, call: str, name: str, grace: float = 0.0, bound: float | None = None) -> None:
        self.saw(Event.TOOL_START)
        self.tools[call] = ActiveTool(name, self.progress_at, bound or self.limits.tool_bound(name), grace)
        self.on_change()

    def tool_ended(self, call: str) -> None:
        self.saw(Event.TOOL_END)
        self.tools.pop(call, None)
        self.on_change()

    @contextmanager
    def excused(self, seconds: float) -> Iterator[None]:
        """Let no limit fire, for `seconds` at most, while Headway itself is what the attempt waits for."""
        until = self._clock() + seconds
        self._excuses.append(until)
        self.on_change()
        try:
            yield
        finally:
            self._excuses.remove(until)
            self.on_change()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the backend's and the tools' clocks, for as long as Headway waits for its store."""
        began = self._clock()
        with self.excused(inf):
            yield
            now = self._clock()
            self.alive_at, self.progress_at = (min(at + now - began, now) for at in (self.alive_at, self.progress_at))
            for call, tool in self.tools.items():
                self.tools[call] = tool._replace(started=min(tool.started + now - began, now))

    def deadline(self, *, from_outside: bool = False) -> Deadline:
        """The limit that fires next if nothing more happens. Of two at once, the more telling one.

        The monitor, from outside, knows when there was progress but not when there were bytes, and
        honours no excuse that lacks an end.
        """
        limits = self.limits
        due = [Deadline(self.hard_at, Reason.HARD_DEADLINE, limits.hard)]
        for call, (name, started, bound, grace) in self.tools.items():
            due.append(Deadline(started + bound + grace, Reason.BLOCKED_TOOL_CALL, bound, call, name))
        if not self.tools:
            if not (from_outside or self.expects_silence):
                due.append(Deadline(self.alive_at + limits.idle, Reason.MODEL_IDLE, limits.idle))
            stuck = self.progress_at + limits.progress
            due.append(Deadline(stuck, Reason.ACTIVE_WORK_WITHOUT_PROGRESS, limits.progress))
            soft = max(self.started + limits.soft, self.progress_at + limits.extend)
            due.append(Deadline(soft, Reason.SOFT_DEADLINE, limits.soft))
        first = min(due, key=lambda deadline: deadline.at)
        excuses = [until for until in self._excuses if until < inf or not from_outside]
        return first._replace(at=max(first.at, *excuses)) if excuses else first
