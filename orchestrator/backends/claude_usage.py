"""Claude Code reports a token several times: as it streams, with each block, and in its results. It counts once."""

from collections.abc import Iterable
from typing import Any

from orchestrator.backends.cli_lines import tokens
from orchestrator.backends.context import Context
from orchestrator.core.budget import Usage

_FIELDS = "input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
_FIELDS_BY_MODEL = "inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"
_NOTHING = [0] * len(_FIELDS)
_REMEMBERED = 1000  # messages; far more than can be open at once

Report = dict[str, Any]


class Tally:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._messages: dict[str, list[int]] = {}
        self._total = _NOTHING

    def add(self, message: str, usage: Report | None) -> None:
        """`usage` is that of the whole message so far."""
        before = self._messages.get(message, _NOTHING)
        more = self._spend_beyond(before, (tokens(usage, field) for field in _FIELDS))
        self._messages[message] = _sum(before, more)
        if len(self._messages) > _REMEMBERED:
            del self._messages[next(iter(self._messages))]

    def settle(self, usage: Report | None, by_model: dict[str, Report] | None, cost: float | None) -> None:
        """Only `by_model` covers the calls that the output does not show in full, such as a sub-agent's."""
        models = (by_model or {}).values()
        self._spend_beyond(self._total, (tokens(usage, field) for field in _FIELDS))
        self._spend_beyond(self._total, (sum(tokens(model, field) for model in models) for field in _FIELDS_BY_MODEL))
        if cost is not None:
            self._context.meter.settle_cost(cost)
        elif not any(self._total):
            self._context.meter.spend(Usage())

    def _spend_beyond(self, counted: list[int], reported: Iterable[int]) -> list[int]:
        more = [max(now - before, 0) for before, now in zip(counted, reported, strict=True)]
        if any(more):
            fresh, written, cache_read, cache_write = more
            self._context.meter.spend(Usage(fresh + cache_read + cache_write, written, cache_read, cache_write))
            self._total = _sum(self._total, more)
        return more


def _sum(first: list[int], second: list[int]) -> list[int]:
    return [a + b for a, b in zip(first, second, strict=True)]
