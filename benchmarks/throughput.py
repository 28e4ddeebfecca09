"""Runs a second and CPU a run, for a reply of 300 chunks, beside stock Celery with the openai SDK.

The work is queued while the workers are stopped, and the clock runs from when they are let go. Nothing but their
concurrency limits the workers, except in the rows that name a lane.
"""

import time
from functools import partial

from aiohttp import web

from benchmarks.common import cpu, running, spread
from benchmarks.stock import Stock
from orchestrator.store import counters
from tests.support.provider import DONE, Provider, chunk, used
from tests.support.waiting import until

RUNS, ROUNDS, WARM_UP = 500, 3, 50
EVENTS = [*(chunk(content=f"word{n} ") for n in range(300)), chunk("stop"), used(10, 300), DONE]
# A server that streams puts each event into an HTTP chunk. A proxy that buffers may join them.
FRAMINGS = {"streamed": EVENTS, "joined": [b"".join(EVENTS)]}
BODIES = {name: b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in parts) for name, parts in FRAMINGS.items()}
JOBS = f"""
lanes = {{ wide = {RUNS}, narrow = 64 }}
defaults = {{ overlap = "allow", lane = "wide" }}
jobs.streamed = {{ prompt = "x", backends = ["streamed"] }}
jobs.joined = {{ prompt = "x", backends = ["joined"] }}
jobs.narrow = {{ prompt = "x", backends = ["streamed"], lane = "narrow" }}
jobs.true = {{ command = ["true"] }}
"""


class Instant(Provider):
    """Sends a whole reply in one write, so that the cores go to the workers."""

    async def _handle(self, http):
        body = BODIES[(await http.json())["model"]]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        http.transport.write(body)
        return response


def measure(name, site, workers, start, finished):
    rounds = []
    for count in (WARM_UP, *[RUNS] * ROUNDS):
        goal = finished() + count
        for worker in workers:
            worker.freeze()
        redis_before = cpu(site.redis)
        for _ in range(count):
            start()
        workers_before, began = cpu(*workers), time.perf_counter()
        for worker in workers:
            worker.thaw()
        until(lambda goal=goal: finished() >= goal, timeout=120)
        took = time.perf_counter() - began, cpu(*workers) - workers_before, cpu(site.redis) - redis_before
        rounds.append((count / took[0], took[1] / count * 1000, took[2] / count * 1000))
    rates, worker_costs, redis_costs = zip(*rounds[1:], strict=True)
    print(f"{name:<44}{spread(rates):>24}{spread(worker_costs, 2):>24}{spread(redis_costs, 2):>24}", flush=True)


def headway(site):
    def row(name, job):
        succeeded = "runs", job, "succeeded"
        measure(name, site, workers, lambda: site.begin(job), lambda: counters.read(site.store).get(succeeded, 0))

    workers = site.start_all("worker")
    for framing in FRAMINGS:
        row(f"Headway, {framing}", framing)
    row("Headway, streamed, in a lane of 64", "narrow")
    row("Headway, a command job of `true`", "true")
    workers += site.start_all("worker")
    for framing in FRAMINGS:
        row(f"Headway, two workers, {framing}", framing)
    for worker in workers:
        worker.crash()


def main():
    with running("monitor", "beat", server=Instant) as (site, provider):
        print(f"{'':<44}{'runs a second':>24}{'worker ms a run':>24}{'Redis ms a run':>24}")
        site.apply(JOBS + "".join(map(provider.model, FRAMINGS)))
        headway(site)
        stock = Stock(site, provider)
        for pool, concurrency in (("threads", 8), ("prefork", 4)):
            with stock.worker(pool, concurrency) as worker:
                for framing in FRAMINGS:
                    name = f"Celery, {pool} x {concurrency}, {framing}"
                    measure(name, site, [worker], partial(stock.start, framing), stock.finished)


if __name__ == "__main__":
    main()
