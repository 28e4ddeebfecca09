"""The fleet's figures for Prometheus. They are read from Redis at each scrape, so any process can serve them."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from orchestrator.core.records import State
from orchestrator.errors import HeadwayError
from orchestrator.store import counters, overview
from orchestrator.store.client import Store
from orchestrator.store.overview import Overview

# `job` is Prometheus's own label for what it scrapes.
_COUNTERS = {
    "runs": ("Runs and slots that have ended", ["job_name", "state"]),
    "stalls": ("Attempts and tool calls that were ended as stalled", ["job_name", "reason"]),
    "failovers": ("Attempts that were followed by another", ["job_name", "backend", "reason"]),
    "hedges": ("Overdue model calls, by what became of their hedge", ["job_name", "backend", "outcome"]),
    "cool_downs": ("Pauses of a backend, by the job whose call began them", ["job_name", "backend", "reason"]),
    "tokens": ("Tokens, as providers report them", ["job_name", "backend", "direction"]),
    "deliveries": ("Notices that were delivered or given up", ["job_name", "to", "state"]),
    "cost": ("Cost, where it is known", ["job_name", "backend"]),
}


def exposition(store: Store) -> bytes:
    return generate_latest(_Fleet(store))


class _Fleet(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        try:
            fleet, counted = overview.read(self._store), counters.read(self._store)
        except HeadwayError:
            yield _gauge("store_up", "Whether Redis answers", None, [("", 0)])
            return
        yield _gauge("store_up", "Whether Redis answers", None, [("", 1)])
        yield from _gauges(fleet)
        yield from _counters(fleet, counted)
        yield _waits(counted)


def _gauge(name: str, about: str, label: str | None, values: Iterable[tuple[str, float | datetime | None]]) -> Metric:
    gauge = GaugeMetricFamily(f"headway_{name}", about, labels=[label] if label else [])
    for of, value in values:
        if value is not None:
            gauge.add_metric([of] if label else [], value.timestamp() if isinstance(value, datetime) else value)
    return gauge


def _gauges(fleet: Overview) -> Iterator[Metric]:
    # Zero for a part that has never run, so that a rule on its age fires.
    yield _gauge("beat_last_tick_timestamp_seconds", "When beat last ticked", None, [("", fleet.beat_at or 0)])
    yield _gauge("monitor_last_sweep_timestamp_seconds", "When the monitor swept", None, [("", fleet.sweep_at or 0)])
    yield _gauge("queue_workers", "Workers that serve a queue", "queue", ((q.name, q.workers) for q in fleet.queues))
    cooling = ((backend.name, bool(backend.cool_down)) for backend in fleet.backends)
    yield _gauge("backend_cooling", "Whether a backend is cooling down", "backend", cooling)
    for name, about, field in (
        ("last_success_timestamp_seconds", "When a job last succeeded", "last_success_at"),
        ("next_due_timestamp_seconds", "A job's next slot", "next_due_at"),
        ("consecutive_failures", "A job's failed runs since its last success", "consecutive_failures"),
    ):
        yield _gauge(f"job_{name}", about, "job_name", ((job.name, getattr(job, field)) for job in fleet.jobs))
    for field, about in (("slots", "A lane's limit"), ("used", "Slots in use"), ("waiting", "Runs that wait in it")):
        yield _gauge(f"lane_{field}", about, "lane", ((lane.name, getattr(lane, field)) for lane in fleet.lanes))


def _counters(fleet: Overview, counted: dict[tuple[str, ...], int]) -> Iterator[Metric]:
    live = {job.name for job in fleet.jobs}
    # From zero, or `increase` would not see a job's first failure or miss.
    zeros: dict[tuple[str, ...], int] = {("runs", job, s): 0 for job in live for s in (State.FAILED, State.MISSED)}
    values = sorted((zeros | counted).items())
    for name, (about, labels) in _COUNTERS.items():
        counter = CounterMetricFamily(f"headway_{name}", about, labels=labels)
        for (kind, *of), value in values:
            if kind == name and of[0] in live:
                counter.add_metric(of, value / 1e6 if name == "cost" else value)
        yield counter


def _waits(counted: dict[tuple[str, ...], int]) -> Metric:
    about = "From a run's due time until a worker started it"
    histogram = HistogramMetricFamily("headway_queue_wait_seconds", about, labels=["lane"])
    bounds: Sequence[str] = [*(str(bound / 1000) for bound in counters.WAIT_BUCKETS), "+Inf"]
    for (kind, lane, *_), total in counted.items():
        if kind == "wait_sum":
            counts = (counted.get(("wait", lane, str(bound)), 0) for bound in (*counters.WAIT_BUCKETS, "inf"))
            histogram.add_metric([lane], list(zip(bounds, accumulate(counts), strict=True)), total / 1000)
    return histogram
