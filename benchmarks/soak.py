"""Memory and disk over 100,000 runs under `headway up`, with Flower. Takes about twelve minutes."""

import re
import sys
import tempfile
import time
from pathlib import Path

import psutil

from orchestrator.store import counters
from tests.support.deployment import Deployment
from tests.support.provider import Provider, says

JOBS = """
[defaults]
overlap = "allow"
every = "30ms"
[jobs.agent]
for_each.n = [1, 2, 3, 4, 5]
prompt = "x"
backends = ["m"]
[jobs.command]
command = ["true"]
every = "100ms"
"""


def main(goal=100_000):
    provider, folder = Provider(), tempfile.TemporaryDirectory()
    site = Deployment(Path(folder.name))
    site.write(provider.model("m", says("up")) + JOBS)
    up = site.start("up").logged("login: ")
    roles = {role: psutil.Process(int(pid)) for role, pid in re.findall(r"started child=(\w+) pid=(\d+)", up.log)}
    print(
        "runs", *(f"{role} MB" for role in roles), "PSS with up MB", "largest AOF MB", "keys", "worker files", sep="\t"
    )
    largest, mark = 0, goal // 10
    try:
        while mark <= goal:
            time.sleep(1)
            provider.requests.clear()
            largest = max(largest, site.store.client.info("persistence")["aof_current_size"])
            done = sum(n for key, n in counters.read(site.store).items() if key[0::2] == ("runs", "succeeded"))
            if done >= mark:
                whole = sum(process.memory_full_info().pss for process in [psutil.Process(up.pid), *roles.values()])
                sizes = [process.memory_info().rss for process in roles.values()] + [whole, largest]
                counts = site.store.client.dbsize(), roles["worker"].num_fds()
                print(done, *(round(size / 1e6) for size in sizes), *counts, sep="\t", flush=True)
                largest, mark = 0, mark + goal // 10
    finally:
        up.terminate()
        up.wait()
        folder.cleanup()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
