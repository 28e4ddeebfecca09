"""One chaos run, from an empty folder to the evidence in it."""

import json
import random
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, redirect_stdout, suppress
from pathlib import Path

import psutil

import orchestrator
from orchestrator.store import runs
from tests.chaos import load
from tests.chaos.fleet import KINDS, LEASE, Fleet
from tests.chaos.model import Model
from tests.support.provider import Provider
from tests.support.waiting import lines, until

TOKEN_CHECK = " and run.token == token"


def plan(seed, faults, seconds):
    """Each fault's time, kind and length. The kinds come in shuffled rounds, so that each has its turn."""
    dice, kinds, turns = random.Random(seed), [], Counter()
    while len(kinds) < faults:
        kinds += dice.sample(list(KINDS), len(KINDS))
    for number, kind in enumerate(kinds[:faults]):
        lengths = KINDS[kind]
        yield (number + dice.random()) * seconds / faults, kind, lengths[turns[kind] % len(lengths)]
        turns[kind] += 1


def unfenced(folder):
    """A copy of the packages in which any token passes for the attempt's own."""
    source = Path(orchestrator.__file__).parent.parent
    for package in ("orchestrator", "tasks"):
        shutil.copytree(source / package, folder / package)
    script = folder / "orchestrator/store/lua/lib/runs.lua"
    assert script.read_text().count(TOKEN_CHECK) == 1, f"the fence has moved; update TOKEN_CHECK in {__file__}"
    script.write_text(script.read_text().replace(TOKEN_CHECK, ""))
    return folder


def perform(folder, seed, wanted, faults, *, fencing=True):
    env = {} if fencing else {"PYTHONPATH": str(unfenced(folder / "unfenced"))}
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(stack.enter_context((folder / "log-tails.txt").open("w"))))
        log = stack.enter_context((folder / "provider.log").open("w"))
        model = Model(stack.enter_context(closing(Provider())), seed, log)
        fleet = stack.enter_context(closing(Fleet(folder, **env)))
        fleet.start_redis()
        fleet.staff()

        fleet.apply(load.jobs_file(model.backends, scheduled=True))
        began = time.time()
        seconds = wanted / load.SLOTS_A_SECOND
        _disturb(fleet, seed, faults, seconds)
        _patiently(lambda: _ended(fleet) >= wanted, 30 + seconds)
        stopped = time.time()
        fleet.apply(load.jobs_file(model.backends, scheduled=False))
        _patiently(lambda: not any(runs.active(fleet.store, job, 1) for job in load.PERIODS), 60)

        (folder / "runs.json").write_text(fleet.cli("runs", "--json", "--limit", "1000000").stdout)
        _patiently(lambda: not _programs(folder), 5)
        setup = {"periods": load.PERIODS, "lanes": load.LANES, "lease": LEASE, "began": began, "stopped": stopped}
        (folder / "setup.json").write_text(json.dumps(setup | {"survivors": _programs(folder)}))
        _fill_lanes(fleet)
        assert not fleet.dead(), f"{fleet.dead()} ended unasked; see the logs in {folder}"


def _disturb(fleet, seed, faults, seconds):
    began, injected = time.monotonic(), []
    with ThreadPoolExecutor(max(faults, 1)) as pool:
        for number, (at, kind, length) in enumerate(plan(seed, faults, seconds)):
            time.sleep(max(began + at - time.monotonic(), 0))
            injected.append(pool.submit(fleet.inject, kind, length, random.Random(f"{seed} {number}")))
    for fault in injected:
        fault.result()


def _patiently(condition, seconds):
    """What has not come about by then is for the checker to find."""
    with suppress(AssertionError):
        until(lambda: condition() or time.sleep(0.1), timeout=seconds)


def _ended(fleet):
    counters = fleet.store.client.hgetall("headway:counters")
    ran = ("\tsucceeded", "\tfailed")
    return sum(int(count) for name, count in counters.items() if name.startswith("runs\t") and name.endswith(ran))


def _programs(folder):
    found = [process.info for process in psutil.process_iter(["pid", "cmdline", "cwd"])]
    ours = [info for info in found if info["cwd"] == str(folder) and load.WORK in (info["cmdline"] or [])]
    return [f"{info['pid']} {' '.join(info['cmdline'][2:])}" for info in ours]


def _fill_lanes(fleet):
    """Gives each lane in turn as many runs as it has slots. None ends before all have started."""
    for number, (lane, slots) in enumerate(load.LANES.items()):
        started = [fleet.begin(f"fill{number}") for _ in range(slots)]
        _patiently(lambda lane=lane, slots=slots: lines(fleet.folder / "filled.log").count(lane) == slots, 15)
        for run in reversed(started):  # the waiters first, or they would take the slots that come free
            runs.cancel(fleet.store, run)
        _patiently(lambda started=started: all(fleet.get(run).ended for run in started), 15)
