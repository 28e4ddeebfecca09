"""Proof that the whole path works: Redis answers, beat ticks, and real tasks come back from each queue."""

import time

from orchestrator.config.durations import show_duration
from orchestrator.config.queues import DEFAULT_QUEUE, MONITOR_QUEUE
from orchestrator.errors import HeadwayError
from orchestrator.runtime.broker import Broker
from orchestrator.runtime.findings import Finding, since, unserved
from orchestrator.store import jobs, overview, pings
from orchestrator.store.overview import Overview

TIMEOUT = 5.0
PING_AGAIN = 1.0  # a frozen worker can swallow a message that a healthy one would have answered


def check(broker: Broker, timeout: float = TIMEOUT) -> list[Finding]:
    """Each part must show life after this call began. Returns as soon as all have."""
    try:
        return [Finding("broker", True, f"Redis at {broker.store.where} answers"), *_prove(broker, timeout)]
    except HeadwayError as error:
        return [Finding("broker", False, str(error))]


def _prove(broker: Broker, timeout: float) -> list[Finding]:
    store = broker.store
    queues = [queue.name for queue in overview.read(store).queues] or [DEFAULT_QUEUE]
    unproven = [*queues, MONITOR_QUEUE]
    heard = pings.heard(store)
    began, ping_at, give_up = heard.now, 0.0, time.monotonic() + timeout
    swept_since = began - heard.monitor_interval - timeout * 1000
    while (unproven or heard.beat < began or heard.sweep < swept_since) and time.monotonic() < give_up:
        if time.monotonic() >= ping_at:
            for queue in pings.heard(store, unproven).to_ping:
                broker.send_ping(queue)
            ping_at = time.monotonic() + PING_AGAIN
        time.sleep(0.02)
        heard = pings.heard(store)
        unproven = [queue for queue in unproven if heard.queues.get(queue, 0) < began]

    fleet = overview.read(store)
    ticking = heard.beat >= began
    silent = f"has not ticked {since(fleet.age(fleet.beat_at))}, so no slot fires and the monitor is not sent"
    findings = [Finding("beat", ticking, "ticks" if ticking else f"{silent}; start or restart `headway beat`")]
    if MONITOR_QUEUE in unproven:
        findings.append(Finding("monitor", False, "took no task; start or restart `headway monitor`"))
    elif ticking and heard.sweep < swept_since:
        findings.append(Finding("monitor", False, f"has not swept {since(fleet.age(fleet.sweep_at))}; see its log"))
    else:
        findings.append(Finding("monitor", True, "took a task"))
    if not jobs.applied(store):
        findings.append(Finding("jobs", False, "none are loaded: Redis is new or has lost its data; `headway apply`"))
    for queue in queues:
        detail = _why_silent(queue, fleet, timeout) if queue in unproven else "a worker took a task"
        findings.append(Finding(f"queue {queue}", queue not in unproven, detail))
    return findings


def _why_silent(queue: str, fleet: Overview, timeout: float) -> str:
    if not (workers := fleet.serving(queue)):
        return unserved(queue)
    causes = [
        f"worker {worker.node} "
        + (
            f"has been silent {since(fleet.age(worker.seen_at))}"
            if fleet.age(worker.seen_at) > 2
            else f"has all {worker.concurrency} of its threads busy"
            if worker.busy >= worker.concurrency
            else "sends heartbeats but takes no task"
        )
        for worker in workers
    ]
    return f"no task was taken in {show_duration(timeout)}: {'; '.join(causes)}"
