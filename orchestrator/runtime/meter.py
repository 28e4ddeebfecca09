"""One attempt's turns and spending, held against the run's limits and budgets."""

from collections.abc import Iterator

from msgspec.structs import replace

from orchestrator.config.backend import Backend
from orchestrator.core import budget
from orchestrator.core.budget import Allowance, Today, Usage
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.records import Spend
from orchestrator.store.attempts import Claim

_NOTHING = Spend()


class Meter:
    """A child's meter reports to its parent's, and is held to its parent's budgets too."""

    def __init__(self, claim: Claim, most_turns: int, parent: "Meter | None") -> None:
        self.turns = 0
        self.own = self.children = _NOTHING
        self._claim = claim
        self._most_turns = most_turns
        self._by_backend: dict[str, Spend] = {}
        self._parent = parent
        self._earlier_turns = sum(attempt.pulse.turns for attempt in claim.run.attempts)
        self._earlier = claim.run.spend
        self._unreported_usage = False

    def spend(self, usage: Usage, backend: Backend | None = None) -> None:
        backend = backend or self._claim.job.backend(self._claim.attempt.backend)
        self._unreported_usage |= not (usage.input_tokens or usage.output_tokens)
        more = budget.priced(usage, backend.price)
        self._by_backend[backend.name] = self._by_backend.get(backend.name, Spend()) + more
        self._set(self.own + more)

    @property
    def elsewhere(self) -> dict[str, Spend]:
        return {name: spend for name, spend in self._by_backend.items() if name != self._claim.attempt.backend}

    def settle_cost(self, total: float) -> None:
        self._set(replace(self.own, cost=budget.priced(Usage(cost=total), None).cost, cost_known=True))

    def _set(self, own: Spend) -> None:
        more, self.own, ancestor = own - self.own, own, self._parent
        while ancestor:
            ancestor.children += more
            ancestor = ancestor._parent

    def close(self) -> None:
        """Only now is it certain whether the cost is known: a CLI tells it last."""
        if self._parent:
            self._parent.children += Spend(cost_known=self.own.cost_known and self.children.cost_known)

    def _allowances(self, planned: Spend = _NOTHING) -> Iterator[Allowance]:
        today, charged = self._claim.today
        own, children = self.own + planned - charged.spend, self.children - charged.children_spend
        run = self._earlier + self.own + planned + self.children
        yield from budget.allowances(self._claim.job, run, Today(today.job + own + children, today.fleet + own))
        if self._parent:
            yield from self._parent._allowances(planned)

    def affords(self, planned: Spend) -> bool:
        return all(allowance.used < allowance.limit for allowance in self._allowances(planned))

    def turns_left(self, *, budgets: bool = True) -> int:
        for allowance in self._allowances() if budgets else ():
            if allowance.used >= allowance.limit:
                raise Failure(Reason.BUDGET, str(allowance))
            if self._unreported_usage:
                raise Failure(Reason.BUDGET, f"{allowance.name} cannot be kept, as the backend reports no usage")
        if (left := self._most_turns - self._earlier_turns - self.turns) <= 0:
            raise Failure(Reason.TURN_LIMIT, f"the run made its {self._most_turns} model calls")
        return left

    def cost_left(self) -> float | None:
        return min((found.limit - found.used for found in self._allowances() if found.in_money), default=None)
