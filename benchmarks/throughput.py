"""Runs a second and worker CPU a run, for a reply of 300 chunks, beside stock Celery with the openai SDK.

The work is queued while the worker is stopped, and the clock runs from when it is let go.
"""

import statistics
import time
from contextlib import suppress
from pathlib import Path

import psutil
import redis
from celery import Celery

from benchmarks.common import running
from orchestrator.store import counters
from tests.support.deployment import BIN
from tests.support.provider import DONE, chunk, used
from tests.support.waiting import until

RUNS, ROUNDS = 300, 3
REPLY = [b"".join([*(chunk(content=f"word{n} ") for n in range(300)), chunk("stop"), used(10, 300), DONE])]


def cpu(process):
    total = 0
    for member in (parent := psutil.Process(process.pid), *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(member.cpu_times()[:4])
    return total


def measure(name, worker, start, finished):
    rates, costs = [], []
    for count in (20, *[RUNS] * ROUNDS):  # the first round warms up
        goal = finished() + count
        worker.freeze()
        for _ in range(count):
            start()
        used_before, began = cpu(worker), time.perf_counter()
        worker.thaw()
        until(lambda goal=goal: finished() >= goal, timeout=120)
        rates.append(count / (time.perf_counter() - began))
        costs.append((cpu(worker) - used_before) / count * 1000)
    rate, cost = statistics.median(rates[1:]), statistics.median(costs[1:])
    print(
        f"{name:<34} {rate:>5.0f} runs/s ({min(rates[1:]):.0f} to {max(rates[1:]):.0f})   {cost:>5.1f} ms of CPU a run"
    )


def main():
    with running("monitor", "beat") as (site, provider):
        agent = '[jobs.agent]\nprompt = "x"\nbackends = ["m"]\n[jobs.true]\ncommand = ["true"]'
        site.apply(provider.model("m", REPLY) + '[defaults]\noverlap = "allow"\n' + agent)
        (worker,) = site.start_all("worker")
        for job, name in (("agent", "Headway"), ("true", "Headway, a command job of `true`")):
            succeeded = "runs", job, "succeeded"
            measure(name, worker, lambda j=job: site.begin(j), lambda k=succeeded: counters.read(site.store).get(k, 0))
        worker.crash()

        socket = str(site.settings.embedded_socket())
        sender = Celery(broker=f"redis+socket://{socket}?virtual_host=1")
        results = redis.Redis(unix_socket_path=socket, db=1)
        env = {"SOCKET": socket, "URL": provider.url, "PYTHONPATH": str(Path(__file__).parent)}
        for pool, concurrency in (("threads", "64"), ("prefork", "4")):
            options = "-P", pool, "-c", concurrency, "--task-events", "--without-mingle", "--without-gossip"
            worker = site.spawn(pool, BIN / "celery", "-A", "baseline", "worker", *options, **env).logged("[queues]")
            measure(
                f"Celery, {pool} x {concurrency}",
                worker,
                lambda: sender.send_task("ask"),
                lambda: results.llen("answers"),
            )
            worker.terminate()
            worker.wait()


if __name__ == "__main__":
    main()
