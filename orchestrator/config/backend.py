"""`[backends.NAME]`, as written and as one step of a job's failover order."""

from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, model_validator

from orchestrator.config.limits import Chosen, LimitsTable
from orchestrator.config.problems import AnyCase, Problem, Table
from orchestrator.config.values import EnvName, Money, Text, Url
from orchestrator.errors import suggest

COMMAND = "command"
EXECUTABLES = {"claude-cli": "claude", "codex-cli": "codex"}
REPORTS_COST = frozenset({"claude-cli"})  # any other kind needs a `price` for a cost budget to hold

# For each kind: the keys that it needs, and the others that it takes beside those of every kind.
_EVERY_KIND = {"kind", "api_key_env", "limits", "price"}
_KEYS = {
    "openai": ({"base_url", "model"}, set[str]()),
    "claude-cli": (set[str](), {"model", "executable", "args", "env"}),
    "codex-cli": (set[str](), {"model", "executable", "args", "env"}),
}


class Price(Table):
    """For a million tokens. Tokens read from, or written to, a prompt cache cost as much as `input` unless set."""

    input: Money
    output: Money
    cache_read: Money | None = None
    cache_write: Money | None = None


class _Shared(BaseModel, defer_build=True):
    kind: Annotated[str, AnyCase]
    model: Text | None = None
    base_url: Url | None = None
    api_key_env: EnvName | None = None
    executable: Text | None = None
    args: list[Text] = Field(default_factory=list)
    env: dict[EnvName, Text] = Field(default_factory=dict)
    price: Price | None = None


class BackendTable(_Shared, Table):
    limits: LimitsTable = Field(default_factory=LimitsTable)

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.kind not in _KEYS:
            raise Problem("kind", f"{self.kind!r} is not a kind of backend; {suggest(self.kind, _KEYS)}")
        needed, others = _KEYS[self.kind]
        for key in sorted(needed):
            if not getattr(self, key):
                raise Problem(key, f"a backend of kind {self.kind} needs this key; add it")
        for key in sorted(self.model_fields_set - needed - others - _EVERY_KIND):
            raise Problem(key, f"a backend of kind {self.kind} does not take this key; remove it")
        if self.api_key_env and urlsplit(self.base_url or "").username:
            raise Problem("base_url", "holds a login, which cannot be sent beside api_key_env; keep one")
        return self

    def step(self, name: str, retries: int, limits: Chosen) -> "Backend":
        own: dict[str, Any] = dict(self) | {"executable": self.executable or EXECUTABLES.get(self.kind)}
        return Backend.model_validate(own | {"name": name, "retries": retries, "limits": limits})


class Backend(_Shared):
    """A command job has a single one, of kind `command`."""

    name: str
    retries: int
    limits: Chosen

    def texts_with_variables(self) -> list[str]:
        return [self.base_url or "", self.model or "", self.executable or "", *self.args, *self.env.values()]
