"""What makes a result true, who hears of it, and what it may cost."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from orchestrator.config.backend import COMMAND, Backend
from orchestrator.config.durations import Duration
from orchestrator.config.problems import AnyCase, Problem, Table
from orchestrator.config.values import Argv, Command, Count, EnvName, Headers, Money, Names, Pattern, Text, Url

Recipients = Annotated[Names, Field(min_length=1)]


class ExpectTable(Table):
    pattern: Pattern | None = None
    command: Command | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.pattern or self.command):
            raise Problem((), "needs a pattern, a command or both")
        return self


class NotifyTable(Table):
    webhook: Url | None = None
    apprise: Text | None = None
    command: Argv | None = None
    headers: Headers = Field(default_factory=dict)
    env: dict[EnvName, Text] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        self.require_one_of("webhook", "apprise", "command")
        if self.headers and not self.webhook:
            raise Problem("headers", "goes with webhook only; remove it")
        if self.env and not self.command:
            raise Problem("env", "goes with command only; remove it")
        return self

    def texts_with_variables(self) -> list[str]:
        return [
            self.webhook or "",
            self.apprise or "",
            *(self.command or ()),
            *self.headers.values(),
            *self.env.values(),
        ]


class DeliverTable(Table):
    to: Recipients
    when: Annotated[Literal["always", "changed"], AnyCase] = "always"


class AlertTable(Table):
    to: Recipients
    after: Count = 1
    remind: Duration = 6 * 3600.0
    missed: bool = True
    recovery: bool = True


class BudgetTable(Table):
    tokens_per_run: Count | None = None
    tokens_per_day: Count | None = None
    cost_per_run: Annotated[Money, Field(gt=0)] | None = None
    cost_per_day: Annotated[Money, Field(gt=0)] | None = None


NO_BUDGET = BudgetTable.model_construct()


def check_prices(backends: Iterable[Backend], *budgets: BudgetTable) -> None:
    """Even a backend that reports its cost needs a price: it reports none for an attempt that is cut short."""
    if any(budget.cost_per_run or budget.cost_per_day for budget in budgets):
        for backend in backends:
            if backend.price is None and backend.kind != COMMAND:
                raise Problem(
                    "backends",
                    f"a cost budget cannot hold while {backend.name} has no price; add price = "
                    f"{{ input = 3.0, output = 15.0 }}, for a million tokens, to [backends.{backend.name}]",
                )
