"""Runs a second and CPU a run, for a reply of 300 chunks, beside stock Celery with the openai SDK.

The work is queued while the workers are stopped, and the clock runs from when they are let go. Nothing but their
concurrency limits the workers, except in the rows that name a lane.
"""

import asyncio
import time
from functools import partial

from aiohttp import web

from benchmarks.common import cpu, running, spread
from benchmarks.stock import Stock
from orchestrator.store import counters
from tests.support.provider import DONE, Provider, chunk, used
from tests.support.waiting import until

RUNS, PACED_RUNS, ROUNDS, WARM_UP = 500, 100, 5, 50
PACE = 0.01
EVENTS = [*(chunk(content=f"word{n} ") for n in range(300)), chunk("stop"), used(10, 300), DONE]
# A server that streams puts each event into an HTTP chunk. A proxy that buffers may join them.
FRAMINGS = {"chunked": EVENTS, "joined": [b"".join(EVENTS)]}
CHUNKS = {name: [b"%x\r\n%b\r\n" % (len(part), part) for part in parts] for name, parts in FRAMINGS.items()}
WRITES = {name: [b"".join(chunks)] for name, chunks in CHUNKS.items()} | {"paced": CHUNKS["chunked"]}
JOBS = f"""
lanes = {{ wide = {RUNS}, narrow = 64 }}
defaults = {{ overlap = "allow", lane = "wide" }}
jobs.chunked = {{ prompt = "x", backends = ["chunked"] }}
jobs.paced = {{ prompt = "x", backends = ["paced"] }}
jobs.joined = {{ prompt = "x", backends = ["joined"] }}
jobs.narrow = {{ prompt = "x", backends = ["chunked"], lane = "narrow" }}
jobs.true = {{ command = ["true"] }}
"""


class Instant(Provider):
    """Sends a whole reply in one write, so that the cores go to the workers, or else paces it as a model would."""

    async def _handle(self, http):
        first, *rest = WRITES[(await http.json())["model"]]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        (transport := http.transport).write(first)
        for data in rest:
            await asyncio.sleep(PACE)
            transport.write(data)
        return response


def measure(name, site, workers, start, finished):
    rounds = []
    for count in (WARM_UP, *[PACED_RUNS if "paced" in name else RUNS] * ROUNDS):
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
    for reply in WRITES:
        row(f"Headway, {reply}", reply)
    row("Headway, chunked, in a lane of 64", "narrow")
    row("Headway, a command job of `true`", "true")
    workers += site.start_all("worker")
    for framing in FRAMINGS:
        row(f"Headway, two workers, {framing}", framing)
    for worker in workers:
        worker.crash()


def main():
    with running("monitor", "beat", server=Instant) as (site, provider):
        print(f"{'':<44}{'runs a second':>24}{'worker ms a run':>24}{'Redis ms a run':>24}")
        site.apply(JOBS + "".join(map(provider.model, WRITES)))
        headway(site)
        stock = Stock(site, provider)
        for pool, concurrency, replies in (
            ("threads", 8, FRAMINGS),
            ("prefork", 4, FRAMINGS),
            ("threads", PACED_RUNS, ["paced"]),
        ):
            with stock.worker(pool, concurrency) as worker:
                for reply in replies:
                    name = f"Celery, {pool} x {concurrency}, {reply}"
                    measure(name, site, [worker], partial(stock.start, reply), stock.finished)


if __name__ == "__main__":
    main()
