"""Mistakes in what users write, each with its place, cause and fix."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from orchestrator.errors import suggest

Place = tuple[str | int, ...]
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)

_WANTED = {
    "string_type": 'text in quotes, such as "this"',
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number, without quotes",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "list_type": 'a list, such as ["a", "b"]',
    "dict_type": "a table, such as { key = value }",
    "model_type": "a table, such as { key = value }",
}


class Problem(ValueError):
    """A mistake at a key, or at a path of keys, below the table that is being read."""

    def __init__(self, place: str | Place, message: str) -> None:
        super().__init__(message)
        self.place: Place = (place,) if isinstance(place, str) else place


class Table(BaseModel):
    """A TOML table with a fixed set of keys, in any case."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        table = {}
        for written, value in data.items():
            key = written.lower()
            if key not in cls.model_fields:
                raise Problem(written, f"unknown key; {suggest(key, cls.model_fields)}")
            if key in table:
                raise Problem(written, "this key is set twice; remove one")
            table[key] = value
        return table

    def require_one_of(self, *keys: str) -> None:
        found = [key for key in keys if getattr(self, key)]
        if len(found) > 1:
            raise Problem(found[1], f"cannot be set together with {found[0]}; keep one")
        if not found:
            raise Problem((), f"needs one of {', '.join(keys)}")


def describe(place: Place, message: str) -> str:
    """`jobs.probe.tools[0]: message`, with keys quoted as TOML would need them."""
    path = ""
    for step in place:
        if isinstance(step, int):
            path += f"[{step}]"
        elif step != "[key]":
            path += "." + (step if re.fullmatch(r"[\w-]+", step) else json.dumps(step, ensure_ascii=False))
    return f"{path.removeprefix('.')}: {message}"


def explain(error: ValidationError) -> Iterator[tuple[Place, str]]:
    """Pydantic's findings in the words of someone who edits the file."""
    for found in error.errors():
        cause = found.get("ctx", {}).get("error")
        if isinstance(cause, Problem):
            yield (*found["loc"], *cause.place), str(cause)
        elif cause is not None:
            yield found["loc"], str(cause)
        elif found["type"] == "missing":
            yield found["loc"], "this key is required; add it"
        elif wanted := _WANTED.get(found["type"]):
            yield found["loc"], f"must be {wanted}"
        else:
            yield found["loc"], found["msg"].replace("Input should", "must")
