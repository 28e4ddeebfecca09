"""Redis's own time for a sweep, a tick and an admission, as jobs, runs and waiters grow from 1,000 to 10,000.

At size N the store has N scheduled jobs, N runs under way, and N waiters. Nothing is due or overdue, and no other
process is running.
"""

from benchmarks.common import running, spread
from orchestrator.core.records import Pulse, new_id
from orchestrator.runtime import monitor
from orchestrator.runtime.beat import Beat
from orchestrator.runtime.outcome import Outcome, conclude
from orchestrator.store import runs
from orchestrator.store.attempts import Worker

SIZES, ROUNDS, CALLS = (1000, 10_000), 5, 10
LEASE = 3600


def fleet(size, lanes, shared):
    """The waiters are held up by their own lanes of one slot, or by the one slot of a lane that they share."""
    return f"""
    defaults = {{ command = ["true"], overlap = "allow" }}
    jobs.idle = {{ every = "3650d", for_each.n = {list(range(size))} }}
    jobs.busy = {{ lane = "busy" }}
    jobs.waiter = {{ lane = "cron/{{n}}", for_each.n = {list(range(lanes))} }}
    [lanes]
    busy = {size}
    cron = {1 if shared else size}
    """ + "".join(f'"cron/{n}" = 1\n' for n in range(lanes))


def in_redis(site, action):
    """Microseconds in scripts for each action, by Redis's own count."""
    times = []
    for _ in range(ROUNDS):
        site.store.client.config_resetstat()
        for _ in range(CALLS):
            action()
        times.append(site.store.client.info("commandstats")["cmdstat_evalsha"]["usec"] / CALLS)
    return spread(times)


def measure(name, size, lanes, shared=False):
    with running() as (site, _):
        store, worker = site.store, Worker(site.store, "worker", LEASE)
        store.client.config_set("appendonly", "no")  # to fill the store sooner; scripts do not wait for the disk

        def start(job):
            store.call("start", job=job, id=(run := new_id()))
            return run

        def sweep():
            monitor.sweep(store, LEASE)
            runs.expire(store, site.settings.keep_runs, site.settings.keep_for)

        def admission():
            assert conclude(store, worker.claim(next(line), 1, "token"), Outcome(None, "", Pulse(), 0, 0))

        site.apply(fleet(size, lanes, shared))
        for _ in range(size):
            assert worker.claim(start("busy"), 1, "token")
        line = iter([start(f"waiter/{n % lanes}") for n in range(size + (1 if shared else lanes))])
        figures = (in_redis(site, action) for action in (sweep, Beat(site.broker).fire_due, admission))
        print(f"{f'{size:,}, {name}':<44}", *(f"{figure:>24}" for figure in figures), flush=True)


def main():
    print(f"{'Microseconds':<44}", *(f"{name:>24}" for name in ("sweep", "tick", "claim, end, admission")))
    for size in SIZES:
        measure("waiting in one lane", size, 1)
    for size in SIZES:
        measure(f"in {size // 10:,} full lanes", size, size // 10)
    for size in SIZES:
        measure(f"in {size // 10:,} lanes under a full one", size, size // 10, shared=True)


if __name__ == "__main__":
    main()
