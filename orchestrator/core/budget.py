"""The budget rule: what model calls cost, and whether another may start."""

from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.config.backend import Price
from orchestrator.config.job import Job
from orchestrator.core.records import Spend

MOST_TOKENS, MOST_COST = 10**9, 10**5  # of one call: a provider's word, which Redis has to add up


class Usage(NamedTuple):
    """One model call, as its provider reported it."""

    input_tokens: int = 0  # all of them, cached or not
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None


class Today(NamedTuple):
    """What has been spent since midnight, UTC."""

    job: Spend = Spend()
    fleet: Spend = Spend()


class Allowance(NamedTuple):
    name: str
    limit: float
    used: float
    in_money: bool

    def __str__(self) -> str:
        if self.in_money:
            return f"{self.name} is {self.limit:g}, and {self.used:.4g} is spent"
        return f"{self.name} is {self.limit:,.0f}, and {self.used:,.0f} are spent"


def priced(usage: Usage, price: Price | None) -> Spend:
    """The provider's own figure wins. With neither that nor a price and tokens, the cost is unknown."""
    read, written, cache_read, cache_write = (min(max(count, 0), MOST_TOKENS) for count in usage[:4])
    if usage.cost is not None and 0 <= usage.cost < MOST_COST:
        return Spend(read, written, usage.cost)
    if price is None or not (read or written):
        return Spend(read, written, cost_known=False)
    cost = max(read - cache_read - cache_write, 0) * price.input + written * price.output
    for tokens, rate in ((cache_read, price.cache_read), (cache_write, price.cache_write)):
        cost += tokens * (price.input if rate is None else rate)
    return Spend(read, written, min(cost / 1e6, MOST_COST))


def allowances(job: Job, run: Spend, today: Today) -> Iterator[Allowance]:
    for owner, budget, day in (("the job's", job.budget, today.job), ("the fleet's", job.fleet_budget, today.fleet)):
        for key, used in (
            ("tokens_per_run", run.tokens),
            ("cost_per_run", run.cost),
            ("tokens_per_day", day.tokens),
            ("cost_per_day", day.cost),
        ):
            if limit := getattr(budget, key):
                yield Allowance(f"{owner} {key}", limit, used, key.startswith("cost"))
