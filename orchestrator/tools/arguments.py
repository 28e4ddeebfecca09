"""A tool call's arguments, as a model wrote them: what is checked, and the command line that they make."""

from pathlib import Path
from typing import Any

import msgspec
import regex

from orchestrator.config.job import Job
from orchestrator.config.schema import SHELL
from orchestrator.config.templates import needs_quotes
from orchestrator.config.tools import ParameterTable
from orchestrator.tools.environment import locate
from orchestrator.tools.toolbox import TYPES, programs, type_of

# These join their arguments into one line, which a shell then reads.
_JOIN_FOR_A_SHELL = {"ssh", "autossh", "rsh", "watch", "parallel"}


class BadCall(Exception):
    """The model asked for something that the tool does not allow. The message goes back to the model."""


def parse(arguments: str) -> dict[str, Any]:
    """Raises BadCall."""
    try:
        return msgspec.json.decode(arguments.strip() or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadCall(f"the arguments are not a JSON object: {error}") from None


def input_for(child: Job, arguments: str) -> str:
    """What follows a child's prompt. Raises BadCall."""
    text = parse(arguments).get("input") or ""
    if not isinstance(text, str):
        raise BadCall("input must be of type string")
    return f"\n\nInput from the job that called you:\n{text}" if text and not child.command else ""


def argv(job: Job, name: str, arguments: str) -> list[str]:
    """Raises BadCall."""
    tool, given = programs(job)[name], parse(arguments)
    values = {f"{{{key}}}": _argument(key, parameter, given) for key, parameter in tool.parameters.items()}
    if name == SHELL:
        return ["/bin/sh", "-c", "--", values["{command}"]]
    for index, word in enumerate(tool.command):
        if word in values and not (parameter := tool.parameters[key := word.strip("{}")]).enum:
            _check_is_data(key, values[word], parameter, before=tool.command[:index])
    program, *rest = (values.get(word, word) for word in tool.command)
    return [locate(program, job.folder), *rest]


def _check_is_data(key: str, value: str, parameter: ParameterTable, before: list[str]) -> None:
    """A `--` alone proves nothing, as it may belong to a wrapper such as `uv run`."""
    dash_meant = (parameter.pattern and "--" in before) or (parameter.minimum or 0) < 0
    if value.startswith("-") and not dash_meant:
        raise BadCall(f"{key} must not start with a dash: the program would take it for an option")
    if not parameter.pattern and _JOIN_FOR_A_SHELL & {Path(word).name for word in before} and needs_quotes(value):
        raise BadCall(f"{key} reaches a shell, so it may hold only letters, digits and _ @ % + = : , . / -")


def _argument(key: str, parameter: ParameterTable, given: dict[str, Any]) -> str:
    if key not in given:
        raise BadCall(f"the argument {key!r} is missing")
    value = given[key]
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if parameter.enum:
        if not any(value == choice and type(value) is type(choice) for choice in parameter.enum):
            raise BadCall(f"{key} must be one of {parameter.enum}")
    elif type(value) not in TYPES[type_of(parameter)]:
        raise BadCall(f"{key} must be of type {type_of(parameter)}")
    if "\0" in text:
        raise BadCall(f"{key} must not hold a NUL character")
    if parameter.pattern and not _matches(parameter.pattern, text):
        raise BadCall(f"{key} must match {parameter.pattern} as a whole")
    if isinstance(value, int | float):
        if parameter.minimum is not None and value < parameter.minimum:
            raise BadCall(f"{key} must be at least {parameter.minimum:g}")
        if parameter.maximum is not None and value > parameter.maximum:
            raise BadCall(f"{key} must be at most {parameter.maximum:g}")
    return text


def _matches(pattern: str, text: str) -> bool:
    try:
        return bool(regex.fullmatch(pattern, text, timeout=0.1))
    except TimeoutError:  # the model chose the text, and every run of this worker waits meanwhile
        return False
