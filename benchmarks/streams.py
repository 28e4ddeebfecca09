"""One worker with many streams open: its memory beside prefork's, and how soon it still fails over."""

import threading
import time
from datetime import UTC, datetime, timedelta

from benchmarks.common import cpu, report_tail, running, spread, total
from benchmarks.stock import Stock
from orchestrator.runtime.engine import allow_open_files
from orchestrator.store import counters
from tests.support.provider import chunk, keepalives, says
from tests.support.waiting import until

STREAMS, PREFORKED, STALLS = 2000, 50, 200
STALL_AFTER = 1.0


def trickle(ending):
    """A script that sends a word a second until `ending` is set."""

    def steps(_request):
        while not ending.is_set():
            yield from (chunk(content="word "), 1)
        yield from says("done")

    return steps


def footprint(name, worker, streams):
    """PSS counts a page that forked processes share once, and RSS counts it for each."""
    before, began, sizes = cpu(worker), time.perf_counter(), []
    for _ in range(5):
        time.sleep(1)
        sizes.append(total([worker], lambda member: member.memory_full_info().pss) / 1e6)
    busy = (cpu(worker) - before) / (time.perf_counter() - began)
    resident = total([worker], lambda member: member.memory_info().rss) / 1e6
    figures = (
        f"PSS {spread(sizes)} MB, {max(sizes) / streams:.3f} a run   RSS {resident:,.0f} MB   {busy:.0%} of a core"
    )
    print(f"{f'{name}, {streams:,} open streams':<58} {figures}", flush=True)


def stalls(site, provider, fleet):
    """Ten stalls a second. Each has a backend of its own, so that none is passed over for its record."""
    first = datetime.now(UTC) + timedelta(seconds=3)
    for n in range(STALLS):
        due = (first + timedelta(seconds=n / 10)).isoformat()
        fleet += provider.model(f"a{n}", keepalives()) + provider.model(f"b{n}", says("up"))
        fleet += f'[jobs.stall-{n}]\nat = {due}\nprompt = "x"\nbackends = ["a{n}", "b{n}"]\nhedge = false\n'
        fleet += f"limits.progress = {STALL_AFTER}\n"
    site.apply(fleet)
    late = []
    for n in range(STALLS):
        asked = provider.asked(f"b{n}").at
        run = site.ended(site.first_run(f"stall-{n}"))
        assert [attempt.reason for attempt in run.attempts] == ["active_work_without_progress", None]
        late.append(asked - run.started_at.timestamp() - STALL_AFTER)
    return late


def headway(site, provider):
    def open_up_to(count):
        for _ in range(count - len(provider.requests["long"])):
            site.begin("long")
        provider.asked("long", count)

    ending = threading.Event()
    fleet = f'lanes.cron = {STREAMS}\njobs.long = {{ prompt = "x", backends = ["long"], overlap = "allow" }}\n'
    fleet += provider.model("long", trickle(ending))
    site.apply(fleet)
    worker = site.start("worker", f"--concurrency={STREAMS}").logged(" ready")
    open_up_to(1000)
    report_tail("Deadline to fallback request, 1,000 other streams open", stalls(site, provider, fleet))
    open_up_to(STREAMS)
    footprint("Headway", worker, STREAMS)
    ending.set()
    until(lambda: counters.read(site.store).get(("runs", "long", "succeeded")) == STREAMS)
    assert len(provider.requests["long"]) == STREAMS
    worker.crash()


def prefork(site, provider):
    ending, stock = threading.Event(), Stock(site, provider)
    provider.model("stock", trickle(ending))
    with stock.worker("prefork", PREFORKED) as worker:
        try:
            for _ in range(PREFORKED):
                stock.start("stock")
            provider.asked("stock", PREFORKED)
            footprint("Celery, prefork", worker, PREFORKED)
        finally:
            ending.set()


def main():
    allow_open_files()  # the provider holds the other end of each stream
    with running("monitor", "beat") as (site, provider):
        headway(site, provider)
        prefork(site, provider)


if __name__ == "__main__":
    main()
