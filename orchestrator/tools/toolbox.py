"""A job's tools, as they are described to a model."""

from typing import Any, NamedTuple

from orchestrator.config.job import Job
from orchestrator.config.schema import SHELL
from orchestrator.config.tools import ParameterTable, ToolTable
from orchestrator.core.text import one_line

_SHELL_TOOL = ToolTable.model_construct(
    description="Run a command with /bin/sh and return what it prints. It gets no input, and whatever "
    "it leaves running in the background is ended when it exits.",
    parameters={"command": ParameterTable.model_construct(description="The command line")},
)
TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}


class Description(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]


def programs(job: Job) -> dict[str, ToolTable]:
    """The job's fixed tools, and its shell if it has one."""
    return {SHELL: _SHELL_TOOL} | job.tools if job.shell else job.tools


def describe(job: Job) -> list[Description]:
    """All but the tools of MCP servers, which have to be asked."""
    children = [_describe_child(name, child) for name, child in job.children.items()]
    return children + [_describe_program(name, tool) for name, tool in programs(job).items()]


def _describe_program(name: str, tool: ToolTable) -> Description:
    properties = {key: _schema(parameter) for key, parameter in tool.parameters.items()}
    return Description(name, tool.description, {"type": "object", "properties": properties, "required": [*properties]})


def _describe_child(name: str, child: Job) -> Description:
    about = child.description or f"Run the job {child.name} and return its output. {one_line(child.prompt, 300)}"
    more = {"input": {"type": "string", "description": "Anything that the job should know beside its own task"}}
    return Description(name, about.strip(), {"type": "object", "properties": {} if child.command else more})


def _schema(parameter: ParameterTable) -> dict[str, Any]:
    """An `enum` has the first type that fits all of its values, if any does."""
    fitting = (kind for kind, types in TYPES.items() if all(type(value) in types for value in parameter.enum or ()))
    kind = next(fitting, None) if parameter.enum else type_of(parameter)
    return ({"type": kind} if kind else {}) | parameter.model_dump(exclude_none=True)


def type_of(parameter: ParameterTable) -> str:
    """Bounds hold only for numbers, so they imply one."""
    bounded = parameter.minimum is not None or parameter.maximum is not None
    return parameter.type or ("number" if bounded else "string")
