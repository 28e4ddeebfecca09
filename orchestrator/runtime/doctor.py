"""What jobs need of the environment that they run in, checked in that environment."""

import os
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
from orchestrator.runtime.health import Finding, unserved
from orchestrator.store import jobs, overview, pings
from orchestrator.tools.environment import Environment, locate

TIMEOUT = 5.0


def examine(where: str, fleet: Iterable[Job], environment: Environment) -> list[Finding]:
    """One finding for each thing that is missing here, with the jobs that need it."""
    enabled = [job for job in fleet if job.enabled]
    _runnable.cache_clear()
    needed_by = defaultdict(list)
    for job in enabled:
        for lack in dict.fromkeys(_lacks(job, environment)):
            needed_by[lack].append(job.name)
    findings = [Finding(where, False, f"{lack} (for {_some(names)})") for lack, names in needed_by.items()]
    return findings or [Finding(where, True, "has the keys, programs and folders that its jobs need")]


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
    yield from (*job.command[:1], *job.only_if[:1], *job.expect_command[:1])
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
        findings = [Finding("redis", False, str(error))] if broker.settings.redis_url or not file else [_server(broker)]
    if file and not any(finding.name.startswith("worker ") for finding in findings):
        findings += examine("this shell", file.jobs.values(), Environment(worker_environment()))
    return findings


def _server(broker: Broker) -> Finding:
    try:
        program = roles.redis_server(broker.settings).argv[0]
    except HeadwayError as error:
        return Finding("redis", False, str(error))
    return Finding("redis", True, f"is not running; `headway up` will start {program}")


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
        applied = file.jobs == jobs.live(broker.store)
        findings.append(Finding("jobs file", applied, "is applied" if applied else "is not applied; `headway apply`"))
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
