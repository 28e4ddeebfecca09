"""`[tools.NAME]` and `[mcp.NAME]`: what agents may call."""

import re
from math import isfinite
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from orchestrator.config.problems import AnyCase, Problem, Table
from orchestrator.config.templates import PLACEHOLDER
from orchestrator.config.values import Argv, EnvName, Headers, Names, Pattern, Text, ToolName, Url
from orchestrator.errors import suggest


def _is_finite(value: object) -> bool:
    return isinstance(value, float) and isfinite(value)


class ParameterTable(Table):
    """The part of JSON Schema that can describe one argument of a program."""

    type: Annotated[Literal["string", "integer", "number", "boolean"], AnyCase] | None = None
    description: str | None = None
    enum: Annotated[list[Any], Field(min_length=1)] | None = None
    pattern: Pattern | None = None
    minimum: FiniteFloat | None = None
    maximum: FiniteFloat | None = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not all(isinstance(choice, str | int) or _is_finite(choice) for choice in self.enum or ()):
            raise Problem("enum", "must be a list of strings or numbers")
        if self.type in ("string", "boolean") and (self.minimum, self.maximum) != (None, None):
            raise Problem("type", 'minimum and maximum bound only numbers; make it "integer" or "number"')
        return self


def _is_script(before: list[str]) -> bool:
    interpreter = any(
        re.fullmatch(r"(.*/)?((ba|da|z|k|fi|a)?sh|su|python[\d.]*|perl|ruby|node)", word) for word in before
    )
    return interpreter and bool(
        re.fullmatch(r"-[a-z]*[ce]|--command|--eval", next(w for w in before[::-1] if w != "--"))
    )


def _narrow(parameter: ParameterTable) -> bool:
    return bool(parameter.enum or parameter.pattern) or parameter.type not in (None, "string")


class ToolTable(Table):
    description: str = ""
    command: Argv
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
                if name in self.parameters and _is_script(self.command[:index]) and not _narrow(self.parameters[name]):
                    raise Problem(
                        ("command", index),
                        f'the model would write the script itself; pass it as data, as in ["sh", "-c", \'echo "$1"\', '
                        f'"sh", "{{{name}}}"], or give the job the shell tool',
                    )
                if name not in self.parameters and word == f"{{{name}}}":
                    hint = suggest(name, self.parameters, otherwise="add it to parameters")
                    raise Problem(("command", index), f"{word} is not a parameter; {hint}")
        for name in self.parameters:
            if f"{{{name}}}" not in self.command:
                raise Problem(("parameters", name), f'is never used; add "{{{name}}}" to command')
        return self


class McpTable(Table):
    command: Argv | None = None
    env: dict[EnvName, Text] = Field(default_factory=dict)
    url: Url | None = None
    headers: Headers = Field(default_factory=dict)
    tools: Names | None = None  # the server's tools that the model may use; all of them if unset

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        self.require_one_of("command", "url")
        if self.headers if self.command else self.env:
            key, other = ("headers", "url") if self.command else ("env", "command")
            raise Problem(key, f"goes with {other} only; remove it")
        if self.tools == []:
            raise Problem("tools", "is empty; name the tools that the model may use, or remove it to allow all")
        return self

    def texts_with_variables(self) -> list[str]:
        return [self.url or "", *self.env.values(), *self.headers.values()]
