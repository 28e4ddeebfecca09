"""What jobs need of the environment that they run in, checked in that environment."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from orchestrator.config.backend import Backend
from orchestrator.config.job import Job
from orchestrator.config.loader import Fleet
from orchestrator.config.settings import worker_environment
from orchestrator.core.reasons import Failure
from orchestrator.errors import HeadwayError
from orchestrator.runtime import roles
from orchestrator.runtime.broker import DOCTOR_COMMAND, Broker
from orchestrator.runtime.findings import Finding, unserved
from orchestrator.store import jobs, overview, pings
from orchestrator.store.client import NotUp
from orchestrator.tools.environment import Environment, locate

TIMEOUT = 5.0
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
    findings = [Finding(where, False, f"{lack} (for {_some(names)})") for lack, names in needed_by.items()]
    return findings or [
        Finding(where, True, "has its jobs' keys, folders and programs (of a shell line, only the first)")
    ]


def _family(job: Job) -> Iterator[Job]:
    yield job
    for child in job.children.values():
        yield from _family(child)


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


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


def diagnose(broker: Broker, file: Fleet | None) -> list[Finding]:
    """While no worker is there to ask, this shell's environment stands in for theirs."""
    try:
        findings = _examine_deployment(broker, file)
    except HeadwayError as error:
        findings = [_server(broker) if file and isinstance(error, NotUp) else Finding("redis", False, str(error))]
    if file and not any(finding.name.startswith("worker ") for finding in findings):
        findings += examine("this shell", file.jobs.values(), Environment(worker_environment()))
    return findings


def _server(broker: Broker) -> Finding:
    try:
        program = roles.redis_server(broker.settings).argv[0]
    except HeadwayError as error:
        return Finding("redis", False, str(error))
    return Finding("redis", True, f"is not running; `headway up` will start {program}")


def _compare(written: dict[str, Job], live: dict[str, Job]) -> Finding:
    differing = [name for name in written | live if written.get(name) != live.get(name)]
    if not differing:
        return Finding("jobs file", True, "is applied")
    ours, theirs = (jobs.get(differing[0]) for jobs in (written, live))
    if ours and theirs and ours.schedule and theirs.schedule and ours.schedule.timezone != theirs.schedule.timezone:
        zones = f"{ours.schedule.timezone} here, but {theirs.schedule.timezone} as applied"
        return Finding("jobs file", False, f"{ours.name} has the time zone {zones}; set `timezone`, then apply it")
    keys = f" ({', '.join(key for key, value in ours if value != getattr(theirs, key))})" if ours and theirs else ""
    return Finding("jobs file", False, f"is not applied: it differs in {_some(differing)}{keys}; `headway apply`")


def _examine_deployment(broker: Broker, file: Fleet | None) -> list[Finding]:
    """Asks each worker to examine itself."""
    fleet, info = overview.read(broker.store), pings.server_info(broker.store)
    findings = []
    if not info.get("aof_enabled"):
        findings.append(Finding("redis", False, "would forget runs in a restart; set `appendonly yes`"))
    if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
        findings.append(Finding("redis", False, "may evict runs; set `maxmemory-policy noeviction`"))
    findings = findings or [Finding("redis", True, "keeps what it is given")]
    if file:
        findings.append(_compare(file.jobs, jobs.live(broker.store)))
    for queue in fleet.queues:
        detail = "is served" if queue.workers else unserved(queue.name)
        findings.append(Finding(f"queue {queue.name}", queue.workers > 0, detail))

    if nodes := sorted({worker.node for worker in fleet.workers if worker.queues}):
        replies = broker.app.control.broadcast(
            DOCTOR_COMMAND, destination=nodes, reply=True, limit=len(nodes), timeout=TIMEOUT
        )
        answers = {node: answer for reply in replies or () for node, answer in reply.items()}
        for node in nodes:
            if isinstance(answers.get(node), list):
                findings += msgspec.convert(answers[node], list[Finding])
            else:
                findings.append(
                    Finding(f"worker {node}", False, f"did not examine itself: {answers.get(node, 'no answer')}")
                )
    return findings
