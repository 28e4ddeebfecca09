"""`[backends.NAME]`, as written and as one step of a job's failover order."""

import json
import re
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from orchestrator.config.limits import Chosen, LimitsTable
from orchestrator.config.problems import AnyCase, Problem, Table
from orchestrator.config.templates import VARIABLE
from orchestrator.config.values import Count, EnvName, Headers, Money, Text, Url
from orchestrator.errors import suggest

COMMAND = "command"
HTTP_KINDS = ("openai", "anthropic")
EXECUTABLES = {"claude-cli": "claude", "codex-cli": "codex"}
ANTHROPIC_URL, ANTHROPIC_KEY = "https://api.anthropic.com", "ANTHROPIC_API_KEY"
LEAST_THINKING = 1024


# For each kind: the keys that it needs, and the others that it takes beside those of every kind.
_EVERY_KIND = {"kind", "api_key_env", "limits", "price"}
_HTTP = {"headers", "proxy", "ca_file", "extra"}
_KEYS = {
    "openai": ({"base_url", "model"}, _HTTP),
    "anthropic": ({"model"}, _HTTP | {"base_url", "max_tokens", "thinking", "cache"}),
    "claude-cli": (set[str](), {"model", "executable", "args", "env"}),
    "codex-cli": (set[str](), {"model", "executable", "args", "env"}),
}


def map_texts(change: Callable[[str], object], value: Any) -> Any:
    """A copy of a JSON value with each text changed. Keys stay as they are."""
    if isinstance(value, dict):
        return {key: map_texts(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def _extra(fields: dict[str, Any]) -> dict[str, Any]:
    for key, value in fields.items():
        if key in ("model", "messages", "stream"):
            raise Problem(key, "Headway sets this field itself; remove it")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise Problem(key, "JSON has no dates, times, inf or nan; put the value in quotes") from None
    return fields


def _proxy(value: object) -> str | Literal[False]:
    if value is False:
        return value
    if isinstance(value, str) and (VARIABLE.search(value) or re.match(r"https?://[^/\s]", value)):
        return value
    raise ValueError('must be a URL, such as "http://proxy.example.com:3128", or false for none')


def _thinking(value: object) -> object:
    if isinstance(value, bool):
        return "adaptive" if value else "off"
    if value in ("adaptive", "off") or (isinstance(value, int) and value >= LEAST_THINKING):
        return value
    raise ValueError(f'must be "adaptive", "off", or a budget of {LEAST_THINKING} tokens or more')


def _cache(value: object) -> object:
    if value is False or value in ("5m", "1h"):
        return value
    if value is True:
        return "5m"
    raise ValueError('must be "5m", "1h" or false')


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
    headers: Headers = Field(default_factory=dict)
    proxy: Annotated[str | Literal[False], BeforeValidator(_proxy)] | None = None
    ca_file: Text | None = None
    extra: Annotated[dict[str, Any], AfterValidator(_extra)] = Field(default_factory=dict)
    max_tokens: Count | None = None
    thinking: Annotated[Literal["adaptive", "off"] | int, BeforeValidator(_thinking)] | None = None
    cache: Annotated[Literal["5m", "1h", False], BeforeValidator(_cache)] = "5m"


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
        if isinstance(self.thinking, int) and self.max_tokens and self.thinking >= self.max_tokens:
            raise Problem("thinking", f"counts toward max_tokens, which is {self.max_tokens}; make it less than that")
        return self

    def step(self, name: str, retries: int, limits: Chosen) -> "Backend":
        return self._completed.model_copy(update={"name": name, "retries": retries, "limits": limits})

    @cached_property
    def _completed(self) -> "Backend":
        """With the defaults of its kind. Validated once, however many jobs use it."""
        own: dict[str, Any] = dict(self) | {"executable": self.executable or EXECUTABLES.get(self.kind)}
        if self.kind == "anthropic" and not self.base_url:  # no other server gets that key unasked
            signed = {"x-api-key", "authorization"} & {header.lower() for header in self.headers}
            own |= {"base_url": ANTHROPIC_URL, "api_key_env": self.api_key_env or (None if signed else ANTHROPIC_KEY)}
        return Backend.model_validate(own | {"name": "", "retries": 0, "limits": {}})


class Backend(_Shared):
    """A command job has a single one, of kind `command`."""

    name: str
    retries: int
    limits: Chosen

    def texts_with_variables(self) -> list[str]:
        texts: list[str] = []
        http = [self.base_url, self.headers, self.proxy, self.ca_file, self.extra]
        map_texts(texts.append, [value for value in (self.model, self.executable, self.args, self.env, *http) if value])
        return texts
