"""One worker with many streams open: its memory beside prefork's, and how soon it still fails over."""

import threading
import time

from benchmarks.common import cpu, report_tail, running, spread, total
from benchmarks.recovery import keepalive_stalls
from benchmarks.stock import Stock
from orchestrator.runtime.engine import allow_open_files
from orchestrator.store import counters
from tests.support.provider import chunk, says
from tests.support.waiting import until

STREAMS, PREFORKED, STALLS, OUTAGES = 2000, 50, 200, 4


def trickle(ending, finishes=True):
    """A script that sends a word a second until `ending` is set."""

    def steps(_request):
        while not ending.is_set():
            yield from (chunk(content="word "), 1)
        yield from says("done") if finishes else ()

    return steps


def footprint(name, site, worker, streams):
    """PSS counts a page that forked processes share once, and RSS counts it for each."""
    before, began, sizes = (cpu(worker), cpu(site.redis)), time.perf_counter(), []
    for _ in range(5):
        time.sleep(1)
        sizes.append(total([worker], lambda member: member.memory_full_info().pss) / 1e6)
    took, resident = time.perf_counter() - began, total([worker], lambda member: member.memory_info().rss) / 1e6
    print(
        f"{f'{name}, {streams:,} open streams':<36} PSS {spread(sizes)} MB, {max(sizes) / streams:.3f} a run",
        f"RSS {resident:,.0f} MB",
        f"of a core: worker {(cpu(worker) - before[0]) / took:.0%}, Redis {(cpu(site.redis) - before[1]) / took:.1%}",
        sep="   ",
        flush=True,
    )


def headway(site, provider):
    def open_up_to(count, model="long"):
        for _ in range(count - len(provider.requests[model])):
            site.begin("long")
        provider.asked(model, count)

    ending = threading.Event()
    fleet = f'lanes.cron = {STREAMS}\njobs.long = {{ prompt = "x", backends = ["long"], overlap = "allow" }}\n'
    fleet += provider.model("long", trickle(ending))
    site.apply(fleet)
    worker = site.start("worker", f"--concurrency={STREAMS}").logged(" ready")
    open_up_to(1000)
    late = keepalive_stalls(site, provider, count=STALLS, apart=0.1, beside=fleet)
    report_tail("Deadline to fallback request, 1,000 other streams open", late)
    open_up_to(STREAMS)
    footprint("Headway", site, worker, STREAMS)
    ending.set()
    until(lambda: counters.read(site.store).get(("runs", "long", "succeeded")) == STREAMS)
    assert len(provider.requests["long"]) == STREAMS
    for wave in range(1, OUTAGES + 2):
        cut, name = threading.Event(), f"cut{wave}"
        job = f'jobs.long = {{ prompt = "x", backends = ["{name}"], overlap = "allow", retries = 0 }}\n'
        site.apply(f"lanes.cron = {STREAMS}\n{job}" + provider.model(name, trickle(cut, finishes=False)))
        open_up_to(STREAMS, name)
        if wave > OUTAGES:
            footprint(f"After {OUTAGES} outages", site, worker, STREAMS)
        cut.set()
        until(lambda failed=wave * STREAMS: counters.read(site.store).get(("runs", "long", "failed")) == failed)
    worker.crash()


def prefork(site, provider):
    ending, stock = threading.Event(), Stock(site, provider)
    provider.model("stock", trickle(ending))
    with stock.worker("prefork", PREFORKED) as worker:
        try:
            for _ in range(PREFORKED):
                stock.start("stock")
            provider.asked("stock", PREFORKED)
            footprint("Celery, prefork", site, worker, PREFORKED)
        finally:
            ending.set()


def main():
    allow_open_files()  # the provider holds the other end of each stream
    with running("monitor", "beat") as (site, provider):
        headway(site, provider)
        prefork(site, provider)


if __name__ == "__main__":
    main()
