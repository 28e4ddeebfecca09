"""The tables and keys of the jobs file."""

import re
from datetime import date, datetime, time
from math import isfinite
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, PlainValidator, model_validator

from orchestrator.config.durations import Duration, DurationOrZero
from orchestrator.config.limits import LimitsTable
from orchestrator.config.problems import AnyCase, Problem, Table
from orchestrator.config.schedule import clean_cron, clean_timezone
from orchestrator.config.templates import PLACEHOLDER, VARIABLE
from orchestrator.errors import suggest

SHELL = "shell"
DEFAULT_LANE = "cron"
DEFAULT_QUEUE = "default"
MONITOR_QUEUE = "monitor"
QUEUE_NAME = r"[\w.-]+"


def _shaped(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(rule)
        return text

    return AfterValidator(check)


def _scalar_as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _is_finite(value: object) -> bool:
    return isinstance(value, float) and isfinite(value)


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _command(value: object) -> str | list[str]:
    parts = [_scalar_as_text(part) for part in value] if isinstance(value, list) else [value]
    words = [part for part in parts if isinstance(part, str) and "\0" not in part]
    if not words or len(words) < len(parts) or not words[0].strip():
        raise ValueError('must be a shell line in quotes, or a list such as ["ssh", "web1", "true"]')
    return words if isinstance(value, list) else words[0]


def _moment(value: object) -> datetime:
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime.combine(value, time())
    try:
        return datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError(f"{str(value)!r} is not a date and time; write 2027-03-01T09:00:00") from None


Text = Annotated[str, BeforeValidator(_scalar_as_text), _shaped(r"[^\0]*", "must not hold a NUL character")]
Name = Annotated[str, _shaped(r"\w[\w.:@+-]{0,99}", "a name is made of letters, digits and _ . : @ + -")]
ToolName = Annotated[str, _shaped(r"[A-Za-z_][A-Za-z0-9_-]{0,47}", "use up to 48 of A-Z a-z 0-9 _ and -")]
LaneName = Annotated[str, _shaped(r"[\w.-]+(/[\w.-]+)*", 'a lane is words joined by /, as in "cron/probes"')]
EnvName = Annotated[
    str, _shaped(r"[A-Za-z_][A-Za-z0-9_]*", 'must be the name of an environment variable, such as "LLM_KEY"')
]
Names = Annotated[list[str], BeforeValidator(_one_or_many)]
Timezone = Annotated[str, AfterValidator(clean_timezone)]
Overlap = Literal["skip", "queue", "replace", "allow"]
Failover = Literal["always", "before-tools"]

# For each kind of backend: the keys that it needs, and the others that it takes.
_BACKEND_KEYS = {
    "openai": ({"base_url", "model"}, set[str]()),
    "claude-cli": (set[str](), {"model", "executable", "args", "env"}),
}
EXECUTABLES = {"claude-cli": "claude"}


class BackendTable(Table):
    kind: Annotated[str, AnyCase]
    model: Text | None = None
    base_url: Annotated[Text, AfterValidator(str.strip)] | None = None
    api_key_env: EnvName | None = None
    executable: Text | None = None
    args: list[Text] = Field(default_factory=list)
    env: dict[EnvName, Text] = Field(default_factory=dict)
    limits: LimitsTable = Field(default_factory=LimitsTable)

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.kind not in _BACKEND_KEYS:
            raise Problem("kind", f"{self.kind!r} is not a kind of backend; {suggest(self.kind, _BACKEND_KEYS)}")
        needed, others = _BACKEND_KEYS[self.kind]
        for key in sorted(needed):
            if not getattr(self, key):
                raise Problem(key, f"a backend of kind {self.kind} needs this key; add it")
        for key in sorted(self.model_fields_set - needed - others - {"kind", "api_key_env", "limits"}):
            raise Problem(key, f"a backend of kind {self.kind} does not take this key; remove it")
        if self.base_url and not VARIABLE.search(self.base_url):
            url = urlsplit(self.base_url)
            if url.scheme not in ("http", "https") or not url.hostname:
                raise Problem("base_url", 'must be a URL, such as "https://llm.example.com/v1"')
            if url.username and self.api_key_env:
                raise Problem("base_url", "holds a login, which cannot be sent beside api_key_env; keep one")
        return self


class ParameterTable(Table):
    """The part of JSON Schema that can describe one argument of a program."""

    type: Annotated[Literal["string", "integer", "number", "boolean"], AnyCase] | None = None
    description: str | None = None
    enum: Annotated[list[Any], Field(min_length=1)] | None = None
    pattern: str | None = None
    minimum: FiniteFloat | None = None
    maximum: FiniteFloat | None = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not all(isinstance(choice, str | int) or _is_finite(choice) for choice in self.enum or ()):
            raise Problem("enum", "must be a list of strings or numbers")
        try:
            re.compile(self.pattern or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise Problem("pattern", f"is not a regular expression: {error}") from None
        return self


class ToolTable(Table):
    description: str = ""
    command: Annotated[list[Text], Field(min_length=1)]
    parameters: dict[ToolName, ParameterTable] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _fills_whole_arguments(self) -> Self:
        for index, word in enumerate(self.command):
            for name in PLACEHOLDER.findall(word):
                if name in self.parameters and word != f"{{{name}}}":
                    raise Problem(
                        ("command", index),
                        f"the model fills in whole arguments only; make {{{name}}} an item of its own",
                    )
                if name in self.parameters and index == 0 and not self.parameters[name].enum:
                    raise Problem(("command", 0), "the model may choose the program only from an enum")
                if name not in self.parameters and word == f"{{{name}}}":
                    hint = suggest(name, self.parameters, otherwise="add it to parameters")
                    raise Problem(("command", index), f"{word} is not a parameter; {hint}")
        for name in self.parameters:
            if f"{{{name}}}" not in self.command:
                raise Problem(("parameters", name), f'is never used; add "{{{name}}}" to command')
        return self


class JobTable(Table):
    """A job, or `[defaults]`. Which keys were set matters as much as their values."""

    enabled: bool = True
    cron: Annotated[str, AfterValidator(clean_cron)] | None = None
    every: Duration | None = None
    at: Annotated[datetime, PlainValidator(_moment)] | None = None
    timezone: Timezone | None = None
    spread: DurationOrZero = 0.0
    overlap: Annotated[Overlap, AnyCase] = "skip"
    catch_up: DurationOrZero = 300.0
    for_each: dict[ToolName, Annotated[list[Text], Field(min_length=1)]] = Field(default_factory=dict)
    lane: Text = DEFAULT_LANE
    queue: Text = DEFAULT_QUEUE
    command: Annotated[str | list[str], PlainValidator(_command)] | None = None
    prompt: str | None = None
    prompt_file: Text | None = None
    backends: Names = Field(default_factory=list)
    tools: Names = Field(default_factory=list)
    workdir: Text = "."
    env: dict[EnvName, Text] = Field(default_factory=dict)
    limits: LimitsTable = Field(default_factory=LimitsTable)
    retries: Annotated[int, Field(ge=0, le=100, strict=True)] | None = None
    failover: Annotated[Failover, AnyCase] = "always"


class FileTable(Table):
    timezone: Timezone | None = None
    backends: dict[Name, BackendTable] = Field(default_factory=dict)
    lanes: dict[LaneName, Annotated[int, Field(ge=1, strict=True)]] = Field(default_factory=dict)
    tools: dict[ToolName, ToolTable] = Field(default_factory=dict)
    defaults: JobTable = Field(default_factory=JobTable)
    jobs: dict[Name, JobTable] = Field(default_factory=dict)
