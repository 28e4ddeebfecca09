"""The shape of `openclaw cron list --json` and of the older `jobs.json`. Unknown fields are kept, to be reported."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from orchestrator.config.durations import LONGEST
from orchestrator.config.problems import describe, explain
from orchestrator.errors import BadInput
from orchestrator.importers.source import Source

LARGEST_EXPORT = 8 * 2**20

# OpenClaw's own records of a job's identity and history, which say nothing about what it does.
_BOOKKEEPING = re.compile(
    r"last[A-Z].*|(updated|nextRun)AtMs|configRevision|status|effectiveAgentId|scheduledToolPolicy|wakeMode|sessionKey"
)


def _writable(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("holds a NUL or half of a surrogate pair; remove it")
    return text


Text = Annotated[str, AfterValidator(_writable)]
Word = Annotated[Text, AfterValidator(lambda text: text.strip().lower())]
Seconds = Annotated[float, Field(le=LONGEST, allow_inf_nan=False)]
Millis = Annotated[float, Field(ge=0, le=LONGEST * 1000, allow_inf_nan=False)]
Instant = Annotated[float, Field(ge=0, lt=2e14)]  # milliseconds since the epoch, within Python's years


class _Part(BaseModel):
    model_config = ConfigDict(extra="allow", alias_generator=to_camel, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError("must be a JSON object")
        return {key: value for key, value in data.items() if value is not None}

    def leftovers(self, prefix: str = "") -> Iterator[str]:
        """The fields that are set but that no importer reads, at any depth."""
        for key, value in (self.model_extra or {}).items():
            if value not in (False, "", [], {}) and not _BOOKKEEPING.fullmatch(key):
                yield prefix + key
        for key, value in self:
            if isinstance(value, _Part):
                yield from value.leftovers(f"{prefix}{to_camel(key)}.")


class Schedule(_Part):
    kind: Text = ""
    expr: Text | None = Field(None, validation_alias=AliasChoices("expr", "cron"))
    tz: Text | None = None
    stagger_ms: Millis = 0
    every_ms: Annotated[Millis, Field(gt=0)] | None = None
    anchor_ms: Instant | None = None
    at: Text | None = Field(None, validation_alias=AliasChoices("at", "atMs"))


class Payload(_Part):
    kind: Text = ""
    message: Text = Field("", validation_alias=AliasChoices("message", "text"))
    model: Text = ""
    fallbacks: list[Text] = []
    tools_allow: list[Text] | None = None
    timeout_seconds: Seconds | None = None
    no_output_timeout_seconds: Seconds = 0
    argv: list[Text] = []
    cwd: Text = ""
    env: dict[str, Text] = {}
    input: Text = ""
    script: Text = ""
    deliver: bool | None = None  # this, `channel` and `to` came before `delivery`
    channel: Text = Field("", validation_alias=AliasChoices("channel", "provider"))
    to: Text = ""


class Route(_Part):
    mode: Word = ""
    channel: Word = ""
    to: Text = ""
    thread_id: Text = ""

    @property
    def is_webhook(self) -> bool:
        return self.mode == "webhook" or (not self.mode and self.to.strip().startswith(("http://", "https://")))


class Delivery(Route):
    completion_destination: Route | None = None
    failure_destination: Route | None = None


class Alert(Route):
    enabled: bool = True  # `failureAlert: false`
    after: Annotated[float, Field(le=1e9, allow_inf_nan=False)] = 2
    cooldown_ms: Millis = 3_600_000


class Trigger(_Part):
    script: Text = ""


class Job(_Part):
    id: Text = Field("", validation_alias=AliasChoices("id", "jobId"))
    name: Text = ""
    display_name: Text = ""
    description: Text = ""
    declaration_key: Text = ""
    agent_id: Text = "main"
    enabled: bool = True
    delete_after_run: bool = False
    created_at_ms: Instant | None = None
    session_target: Text = "isolated"
    schedule: Schedule
    payload: Payload
    delivery: Delivery | None = None
    failure_alert: Alert | None = None
    notify: bool = False
    trigger: Trigger | None = None
    state: dict[str, Any] = {}

    @field_validator("failure_alert", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool) else value


class Export(_Part):
    jobs: list[Job]
    has_more: bool = False
    offset: int = 0


def parse(source: Source) -> Export:
    try:
        document = json.loads(source.text)
    except json.JSONDecodeError as error:
        raise BadInput(
            f"{source.name}: line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}); "
            "export it with `openclaw cron list --all --json`"
        ) from None
    except (RecursionError, ValueError):
        raise BadInput(f"{source.name}: its JSON is nested too deeply, or holds an endless number") from None
    if isinstance(document, list):
        document = {"jobs": document}
    if not isinstance(document, dict) or not isinstance(document.get("jobs"), list):
        raise BadInput(f'{source.name} has no "jobs" list; export it with `openclaw cron list --all --json`')
    source.check_count(len(document["jobs"]))
    try:
        return Export.model_validate(document)
    except ValidationError as error:
        raise BadInput(f"{source.name}: {describe(*next(explain(error)))}") from None
