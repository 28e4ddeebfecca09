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
    """Without a `type`, it has the first that fits all of its `enum`, and "string" if there is no `enum` either."""
    kinds = (kind for kind, types in TYPES.items() if all(type(v) in types for v in parameter.enum or ()))
    inferred = next(kinds, None)
    return ({"type": inferred} if inferred else {}) | parameter.model_dump(exclude_none=True)
