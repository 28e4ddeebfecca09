"""`headway doctor`: whether Redis is set up well, the file is applied, and each worker has what its jobs need."""

import msgspec

from orchestrator.config.job import Job
from orchestrator.config.loader import Fleet
from orchestrator.config.settings import worker_environment
from orchestrator.errors import HeadwayError
from orchestrator.runtime import roles
from orchestrator.runtime.broker import DOCTOR_COMMAND, Broker
from orchestrator.runtime.findings import Finding, some, unserved
from orchestrator.runtime.needs import examine
from orchestrator.store import jobs, overview, pings
from orchestrator.store.client import NotUp
from orchestrator.tools.environment import Environment

TIMEOUT = 5.0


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
    return Finding("jobs file", False, f"is not applied: it differs in {some(differing)}{keys}; `headway apply`")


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
