"""The tools of a job: how they are described to a model, and the program that a call stands for."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import regex

from orchestrator.config.job import Job
from orchestrator.config.schema import SHELL
from orchestrator.config.templates import needs_quotes
from orchestrator.config.tools import ParameterTable, ToolTable
from orchestrator.core.text import one_line
from orchestrator.tools.environment import locate

_SHELL_TOOL = ToolTable.model_construct(
    description="Run a command with /bin/sh and return what it prints. It gets no input, and whatever "
    "it leaves running in the background is ended when it exits.",
    parameters={"command": ParameterTable.model_construct(description="The command line")},
)
_JOIN_FOR_A_SHELL = {"ssh", "autossh", "rsh", "watch", "parallel"}
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}


class BadCall(Exception):
    """The model asked for something that the tool does not allow. The message goes back to the model."""


class Description(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]


def _tools(job: Job) -> dict[str, ToolTable]:
    return {SHELL: _SHELL_TOOL} | job.tools if job.shell else job.tools


def describe(job: Job) -> list[Description]:
    """All but the tools of MCP servers, which have to be asked."""
    return [_describe_child(name, child) for name, child in job.children.items()] + [
        Description(
            name,
            tool.description,
            {
                "type": "object",
                "properties": {key: _schema(parameter) for key, parameter in tool.parameters.items()},
                "required": list(tool.parameters),
            },
        )
        for name, tool in _tools(job).items()
    ]


def _describe_child(name: str, child: Job) -> Description:
    about = child.description or f"Run the job {child.name} and return its output. {one_line(child.prompt, 300)}"
    more = {"input": {"type": "string", "description": "Anything that the job should know beside its own task"}}
    return Description(name, about.strip(), {"type": "object", "properties": {} if child.command else more})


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


def _schema(parameter: ParameterTable) -> dict[str, Any]:
    kinds = (kind for kind, types in _TYPES.items() if all(type(v) in types for v in parameter.enum or ()))
    inferred = next(kinds, None)
    return ({"type": inferred} if inferred else {}) | parameter.model_dump(exclude_none=True)


def argv(job: Job, name: str, arguments: str) -> list[str]:
    """Raises BadCall."""
    tool, given = _tools(job)[name], parse(arguments)
    values = {f"{{{key}}}": _argument(key, parameter, given) for key, parameter in tool.parameters.items()}
    if name == SHELL:
        return ["/bin/sh", "-c", "--", values["{command}"]]
    for index, word in enumerate(tool.command):
        if word in values and not tool.parameters[word[1:-1]].enum:
            _check_is_data(word[1:-1], values[word], tool.parameters[word[1:-1]], tool.command[:index])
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
    elif type(value) not in _TYPES[parameter.type or "string"]:
        raise BadCall(f"{key} must be of type {parameter.type or 'string'}")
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
