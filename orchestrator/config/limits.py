"""Limits: what users set, how layers of them combine, and the defaults that fill the gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from orchestrator.config.durations import Duration, positive_seconds, show_duration
from orchestrator.config.problems import Problem, Table
from orchestrator.config.values import Count

IDLE, TOOL, SOFT, EXTEND, HARD, TURNS, REPEATS = 120.0, 90.0, 600.0, 30.0, 3600.0, 50, 10
_COUNTS = ("turns", "repeats")


def _seconds_or_off(value: object) -> float:
    return inf if str(value).strip().lower() in ("off", "false") else positive_seconds(value)


Clock = Annotated[float, BeforeValidator(_seconds_or_off)]


class LimitsTable(Table):
    """One `limits` table. Only what the user set is present; infinity is a clock that is off."""

    idle: Clock | None = None
    progress: Clock | None = None
    tool: Duration | None = None
    tools: dict[str, Duration] = Field(default_factory=dict)
    soft: Clock | None = None
    extend: Duration | None = None
    hard: Duration | None = None
    turns: Count | None = None
    repeats: Annotated[Count, Field(ge=2)] | None = None


Chosen = dict[str, float]
"""The limits that the user set, by key (`idle`, `tools.uptime`); zero is a clock that is off."""


def _flatten(table: LimitsTable) -> Iterator[tuple[str, float]]:
    values: dict[str, Any] = dict(vars(table))
    yield from ((f"tools.{name}", bound) for name, bound in values.pop("tools").items())
    yield from ((key, 0 if value == inf else value) for key, value in values.items() if value is not None)


def combine(layers: Sequence[tuple[str, LimitsTable]]) -> Chosen:
    """Merge named layers, the strongest first.

    A limit that is longer than one that encloses it could never fire. That is a mistake, unless it
    comes from a weaker layer: then it simply yields.
    """
    found: dict[str, tuple[float, int]] = {}
    for rank, (_, table) in enumerate(layers):
        for key, value in _flatten(table):
            found.setdefault(key, (value, rank))
    pairs = [("idle", "progress"), *((key, "hard") for key in found if key not in ("hard", *_COUNTS))]
    for inner, outer in pairs:
        if inner in found and outer in found:
            (within, inner_rank), (around, outer_rank) = found[inner], found[outer]
            if within > around > 0 and inner_rank <= outer_rank:
                raise Problem(
                    "limits",
                    f"{inner} ({show_duration(within)}, from {layers[inner_rank][0]}) cannot be longer than "
                    f"{outer} ({show_duration(around)}, from {layers[outer_rank][0]}); "
                    f"lower {inner} or raise {outer}",
                )
    return {key: value for key, (value, _) in found.items()}


@dataclass(frozen=True, slots=True)
class Limits:
    """The limits of one attempt, in seconds. A clock that is off is infinite."""

    idle: float
    progress: float
    tool: float
    tools: dict[str, float]
    soft: float
    extend: float
    hard: float
    turns: int
    repeats: int

    def tool_bound(self, name: str) -> float:
        """An MCP server's tools are named `server__tool`, and take the server's bound unless they have their own."""
        return self.tools.get(name) or self.tools.get(name.partition("__")[0], self.tool)


def resolve(chosen: Chosen, *, command: bool = False, local: bool = False) -> Limits:
    """Fill the gaps with defaults, which yield to whatever the user set.

    A local model may be silent for minutes while it loads or reads the prompt, and a command may be
    silent throughout, so their clocks run only where they were asked for.
    """
    set_here = {key: value or inf for key, value in chosen.items()}
    idle = set_here.get("idle", inf if command or local else IDLE)
    progress = set_here.get("progress", 2 * idle)
    soft = set_here.get("soft", inf if command else max(SOFT, progress if progress < inf else chosen.get("idle", 0)))
    longest = max((value for key, value in chosen.items() if key not in _COUNTS), default=0)
    return Limits(
        idle=idle if idle == inf else min(idle, progress),
        progress=progress,
        tool=set_here.get("tool", TOOL),
        tools={key.removeprefix("tools."): v for key, v in chosen.items() if key.startswith("tools.")},
        soft=soft,
        extend=set_here.get("extend", min(EXTEND, soft)),
        # Twice, so that a fallback has time too.
        hard=set_here.get("hard", HARD if longest < HARD else 2 * longest),
        turns=int(set_here.get("turns", TURNS)),
        repeats=int(set_here.get("repeats", REPEATS)),
    )
