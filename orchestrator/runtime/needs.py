"""What jobs need of the environment that they run in, checked in that environment."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from orchestrator.config.backend import Backend
from orchestrator.config.job import Job
from orchestrator.core.reasons import Failure
from orchestrator.runtime.findings import Finding, some
from orchestrator.tools.environment import Environment, locate

_FIRST_PROGRAM = re.compile(r"\s*(~?[\w./+-]+)(?:\s+(?![\s(])|\s*$)")
_SHELL_WORDS = re.compile(
    r"\.|alias|break|case|cd|command|declare|eval|exec|exit|export|for|function|if|let|local|read|readonly|set"
    r"|shopt|source|time|trap|type|ulimit|umask|unset|until|wait|while"
)


def examine(where: str, fleet: Iterable[Job], environment: Environment) -> list[Finding]:
    """One finding for each thing that is missing here, with the jobs that need it."""
    enabled = {member.name: member for job in fleet if job.enabled for member in _family(job)}.values()
    _runnable.cache_clear()
    needed_by = defaultdict(list)
    for job in enabled:
        for lack in dict.fromkeys(_lacks(job, environment)):
            needed_by[lack].append(job.name)
    findings = [Finding(where, False, f"{lack} (for {some(names)})") for lack, names in needed_by.items()]
    return findings or [
        Finding(where, True, "has its jobs' keys, folders and programs (of a shell line, only the first)")
    ]


def _family(job: Job) -> Iterator[Job]:
    yield job
    for child in job.children.values():
        yield from _family(child)


def _lacks(job: Job, environment: Environment) -> Iterator[str]:
    workdir = os.path.expanduser(job.workdir)
    if not (Path(workdir).is_dir() and os.access(workdir, os.X_OK)):
        yield f"the working directory {workdir} is missing"
    yield from filter(None, (_lack(environment.expand, text) for text in job.texts_with_variables()))
    for backend in job.backends:
        if lack := _lack(environment.key, backend.api_key_env):
            yield lack
        with suppress(Failure):  # an unset variable, which has been named above
            if (
                backend.ca_file
                and not Path(job.folder, os.path.expanduser(environment.expand(backend.ca_file))).is_file()
            ):
                yield f"the ca_file {backend.ca_file} is missing"
            path = environment.for_program(job.env | backend.env).get("PATH", os.defpath)
            for program in _programs(job, backend, environment):
                if not _runnable(program, workdir, path):
                    yield f"the program {environment.redactor(job)(program)} is missing, or is not executable"


def _lack(use: Callable[[str], str], text: str | None) -> str | None:
    try:
        if text:
            use(text)
    except Failure as failure:
        return failure.detail
    return None


def _programs(job: Job, backend: Backend, environment: Environment) -> Iterator[str]:
    for argv in filter(None, (job.command, job.only_if, job.expect_command)):
        yield argv[0]
        if argv[1:2] == ("-c",) and (first := _FIRST_PROGRAM.match(argv[2] if argv[2:] else "")):
            yield from [os.path.expanduser(first[1])] * (not _SHELL_WORDS.fullmatch(first[1]))
    for command in filter(None, [*(s.command for s in job.mcp.values()), *(n.command for n in job.notify.values())]):
        yield locate(environment.expand(command[0]), job.folder)
    for tool in job.tools.values():
        if tool.command[0][1:-1] not in tool.parameters:
            yield locate(tool.command[0], job.folder)
    if backend.executable:
        yield locate(environment.expand(backend.executable), job.folder)


@cache
def _runnable(program: str, workdir: str, path: str) -> bool:
    return shutil.which(Path(workdir, program) if "/" in program else program, path=path) is not None
