"""The kinds of value that the jobs file's keys take."""

import re
from datetime import date, datetime, time
from typing import Annotated, Any
from urllib.parse import urlsplit

import regex
from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, PlainValidator

from orchestrator.config.schedule import clean_timezone
from orchestrator.config.templates import VARIABLE


def _shaped(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(rule)
        return text

    return AfterValidator(check)


def _scalar_as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool | int | float) else value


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


def _pattern(text: str) -> str:
    try:
        regex.compile(text)
    except (regex.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return text


def _web_address(text: str) -> str:
    url = urlsplit(text := text.strip())
    if not VARIABLE.search(text) and (url.scheme not in ("http", "https") or not url.hostname):
        raise ValueError('must be a URL, such as "https://example.com/v1"')
    return text


def shorthand(key: str) -> BeforeValidator:
    """Lets a table's main value stand for the table, and `false` for none."""

    def widen(value: Any) -> Any:
        return None if value is False else {key: value} if isinstance(value, str | list) else value

    return BeforeValidator(widen)


Text = Annotated[str, BeforeValidator(_scalar_as_text), _shaped(r"[^\0]*", "must not hold a NUL character")]
Name = Annotated[str, _shaped(r"\w[\w.:@+-]{0,99}", "a name is made of letters, digits and _ . : @ + -")]
ToolName = Annotated[str, _shaped(r"[A-Za-z_][A-Za-z0-9_-]{0,47}", "use up to 48 of A-Z a-z 0-9 _ and -")]
LaneName = Annotated[str, _shaped(r"[\w.-]+(/[\w.-]+)*", 'a lane is words joined by /, as in "cron/probes"')]
EnvName = Annotated[
    str, _shaped(r"[A-Za-z_][A-Za-z0-9_]*", 'must be the name of an environment variable, such as "LLM_KEY"')
]
Names = Annotated[list[str], BeforeValidator(_one_or_many)]
Timezone = Annotated[str, AfterValidator(clean_timezone)]
Command = Annotated[str | list[str], PlainValidator(_command)]
Argv = Annotated[list[Text], Field(min_length=1)]
Moment = Annotated[datetime, PlainValidator(_moment)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Url = Annotated[Text, AfterValidator(_web_address)]
Headers = dict[
    Annotated[str, _shaped(r"[\w!#$%&'*+.^`|~-]+", "is not the name of an HTTP header")],
    Annotated[Text, _shaped(r"[^\r\n]*", "a header's value is one line")],
]
Count = Annotated[int, Field(ge=1, strict=True)]
Money = Annotated[FiniteFloat, Field(ge=0)]
