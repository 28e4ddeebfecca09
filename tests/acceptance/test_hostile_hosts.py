"""Clocks, disks and Redis misbehave. Each ends in recovery or a clear error."""

import os
import re
import shutil
import subprocess
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from tests.support.deployment import story
from tests.support.provider import calls, keepalives, says
from tests.support.waiting import alive, lines, pids, until

QUICK = {"HEADWAY_LEASE": "2s", "HEADWAY_MONITOR_INTERVAL": "200ms"}
AGENT = '[jobs.agent]\nprompt = "x"\nbackends = ["m"]\ntools = ["shell"]\n'
HOLD = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done"
TICK = '[jobs.tick]\nevery = "500ms"\ncommand = "echo x >> ticks"\n'

# Moving every stored time back by an hour is the same, to the scripts, as Redis's clock stepping forward.
STEP = """
for _, name in ipairs({'leases', 'deadlines', 'due'}) do
  for _, member in ipairs(redis.call('ZRANGE', 'headway:' .. name, 0, -1)) do
    redis.call('ZINCRBY', 'headway:' .. name, -ARGV[1], member)
  end
end
redis.call('DECRBY', 'headway:seen', ARGV[1])
redis.call('DEL', 'headway:accounted')
"""


def goes_on(folder):
    before = len(lines(folder / "ticks"))
    until(lambda: len(lines(folder / "ticks")) > before + 1, "the schedule to go on")


@pytest.mark.skipif(not shutil.which("faketime"), reason="needs faketime")
def test_hosts_whose_clocks_are_hours_apart_keep_the_schedule_and_the_limits(deploy, provider, tmp_path):
    site = deploy(**QUICK)
    preload = subprocess.run(["faketime", "-m", "now", "printenv", "LD_PRELOAD"], capture_output=True, text=True)
    for role, skew in (("worker", "+5h"), ("monitor", "+9h"), ("beat", "-3h")):
        env = {"LD_PRELOAD": preload.stdout.strip(), "FAKETIME": skew, "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
        logged = datetime.fromisoformat(
            site.start(role, **env, FAKETIME_FORCE_MONOTONIC_FIX="0").logged(" ready").log[:24]
        )
        assert abs(logged - datetime.now(UTC)) > timedelta(hours=2)
    site.apply(provider.model("m", keepalives(), says("done")) + AGENT + "limits.idle = 1\n" + TICK)

    run = site.run("agent")

    assert story(run) == [("m", "active_work_without_progress"), ("m", None)]
    assert run.attempts[0].detected_by == "worker"
    ticks = [found for found in site.history("tick") if found.state == "succeeded"]
    assert ticks
    assert all(tick.due_at <= tick.started_at <= datetime.now(UTC) for tick in ticks)


def test_a_step_of_redis_s_clock_kills_no_quiet_tool_and_brings_no_burst(deploy, provider, tmp_path):
    site = deploy(**QUICK)
    site.start_all("worker", "monitor", "beat")
    site.apply(provider.model("m", calls("shell", command=HOLD), says("done")) + AGENT + TICK)
    run = site.begin("agent")
    site.when(run, lambda found: found.attempts and found.attempts[0].pulse.tool)

    site.store.client.eval(STEP, 0, 3600_000)

    until(lambda: site.store.client.zscore("headway:deadlines", run) > time.time() * 1000, "a fresh deadline")
    missed = until(lambda: [found for found in site.history("tick") if found.slots > 7000])
    (tmp_path / "go").touch()
    assert (story(site.ended(run)), missed[0].state) == ([("m", None)], "missed")
    assert len(lines(tmp_path / "ticks")) < 100


def test_after_the_whole_machine_stood_still_its_runs_go_on(deploy, provider, tmp_path):
    site = deploy(**QUICK)
    site.start_all("worker", "monitor", "beat")
    release = threading.Event()
    site.apply(provider.model("m", [release, *says("done")]) + AGENT + TICK + f'[jobs.held]\ncommand = "{HOLD}"')
    runs = site.begin("agent"), site.begin("held")
    provider.asked("m"), pids(tmp_path / "pids", 1)
    tops = [psutil.Process(process.pid) for process in site.processes]
    everything = [*tops, *(child for top in tops for child in top.children(recursive=True))]

    for signal in ("suspend", "resume"):
        for process in everything:
            with suppress(psutil.NoSuchProcess):
                getattr(process, signal)()
        if signal == "suspend":
            time.sleep(4)  # the fault itself: twice the lease
    goes_on(tmp_path)
    release.set(), (tmp_path / "go").touch()

    assert [[reason for _, reason in story(site.ended(run))] for run in runs] == [[None], [None]]
    assert any(found.reason == "scheduler_down" for found in site.history("tick"))


def test_redis_at_its_memory_limit_is_named_and_loses_nothing(deploy, tmp_path):
    site = deploy(**QUICK)
    worker, _, _ = site.start_all("worker", "monitor", "beat")
    site.apply(TICK + f'[jobs.held]\ncommand = "{HOLD}"')
    run = site.begin("held")
    (pid,) = pids(tmp_path / "pids", 1)

    site.store.client.config_set("maxmemory", 1)
    worker.logged("maxmemory")
    assert "maxmemory" in site.cli("health", code=1).stdout
    assert "maxmemory" in site.cli("run", "held", code=1).stderr
    (tmp_path / "go").touch()
    until(lambda: not alive(pid))
    site.store.client.config_set("maxmemory", 0)

    assert story(site.ended(run)) == [("command", None)]
    goes_on(tmp_path)


def test_after_a_flush_up_applies_the_jobs_again_and_ends_what_it_no_longer_knows(deploy, tmp_path):
    site = deploy(redis=False)
    site.write(TICK + f'[jobs.held]\ncommand = "{HOLD}"')
    up = site.start("up", "--no-flower").logged("Headway is up")
    site.begin("held")
    (pid,) = pids(tmp_path / "pids", 1)

    up.freeze()
    site.store.client.flushall()
    assert "has lost its data" in site.cli("health", code=1).stdout
    up.thaw()

    up.logged("store_empty")
    until(lambda: not alive(pid), "the forgotten run's process to be ended")
    goes_on(tmp_path)


def test_a_worker_with_a_wedged_event_loop_loses_its_run_and_exits(deploy, provider, tmp_path):
    site = deploy(**QUICK)
    site.apply(provider.model("m", keepalives(), says("done")) + AGENT + 'limits.idle = 2\n[jobs.x]\ncommand = "true"')
    wedged, _, _ = site.start_all("worker", "monitor", "beat")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    other = deploy(redis=False, folder=elsewhere, HEADWAY_HOME=str(site.settings.home))
    run = site.begin("agent")
    provider.asked("m")

    os.mkfifo(tmp_path / ".env")  # the loop reads this when an attempt starts, and nobody ever writes to it
    site.when(site.begin("x"), lambda found: found.state == "running")
    other.start("worker")

    run = site.ended(run)
    assert story(run) == [("m", "active_work_without_progress"), ("m", None)]
    assert run.attempts[0].detected_by == "monitor"
    assert wedged.wait(60) == os.EX_SOFTWARE
    assert "loop_wedged" in wedged.log


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / ".headway").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_named_and_everything_goes_on_once_there_is_room(small_disk, deploy, tmp_path):
    site = deploy(redis=False)
    site.write(TICK)
    up = site.start("up", "--no-flower").logged("Headway is up")
    first = site.ended(site.first_run("tick"))

    with pytest.raises(OSError, match="No space"):
        (small_disk / "ballast").write_bytes(bytes(2**23))
    up.logged("is full; free some space")
    (small_disk / "ballast").unlink()

    goes_on(tmp_path)
    assert site.get(first.id) == first
    assert len(re.findall("started child=redis", up.log)) >= 2
    until(lambda: sum(run.state == "succeeded" for run in site.history("tick")) == len(lines(tmp_path / "ticks")))
