"""What `headway up` costs with the starter file: the time until it is ready, and its memory and CPU when idle.

Memory is that of the whole tree, redis-server and the guards' helper included. Summed RSS counts a shared page once
for each process that maps it. PSS, which only Linux has, divides it among them, so other Python processes on the
host lower it a little.
"""

import re
import statistics
import tempfile
import time
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import psutil

from benchmarks.common import cpu_seconds, report
from tests.support.deployment import Deployment

STARTS = 5
WINDOWS, WINDOW = 3, 10.0  # each window holds one run of the starter file's probe


@contextmanager
def started(*options):
    with tempfile.TemporaryDirectory() as folder:
        site = Deployment(Path(folder))
        site.cli("init")
        began = time.monotonic()
        up = site.start("up", *options)
        try:
            up.logged("Headway is up")
            yield site, up, time.monotonic() - began
        finally:
            up.terminate()
            up.wait()


def idle(site, up):
    site.ended(site.first_run("example-probe"))
    time.sleep(1)  # so that no window begins or ends in a run
    names = {up.pid: "up"} | {int(pid): name for name, pid in re.findall(r"started child=(\w+) pid=(\d+)", up.log)}
    tree = [psutil.Process(up.pid), *psutil.Process(up.pid).children(recursive=True)]
    samples = [[cpu_seconds(process) for process in tree]]
    for _ in range(WINDOWS):
        time.sleep(WINDOW)
        samples.append([cpu_seconds(process) for process in tree])
    rows = []
    for process, first, last in zip(tree, samples[0], samples[-1], strict=True):
        memory = process.memory_full_info()
        rows.append((memory.pss / 1e6, memory.rss / 1e6, 100 * (last - first) / (WINDOWS * WINDOW)))
        show(names.get(process.pid, "guards"), *rows[-1])
    show("all", *map(sum, zip(*rows, strict=True)))
    shares = [100 * (sum(after) - sum(before)) / WINDOW for before, after in pairwise(samples)]
    print(f"  CPU in {WINDOWS} windows: median {statistics.median(shares):.1f}%, worst {max(shares):.1f}%", flush=True)


def show(name, pss, rss, cpu):
    print(f"  {name:<8} PSS {pss:>4.0f} MB   RSS {rss:>4.0f} MB   CPU {cpu:>4.2f}% of a core")


def measure(*options):
    times = []
    for _ in range(STARTS - 1):
        with started(*options) as (_, _, ready):
            times.append(ready)
    with started(*options) as (site, up, ready):
        report(" ".join(["headway up", *options, "until ready"]), [*times, ready])
        idle(site, up)


def main():
    measure()
    measure("--no-flower")


if __name__ == "__main__":
    main()
