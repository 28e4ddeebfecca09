"""Lanes hold across workers, and waiting in one costs a run nothing."""

from datetime import UTC, datetime

from orchestrator.store import runs
from tests.support.waiting import alive, lines, pids, until

HOLD = '"until [ -e go ]; do sleep 0.02; done"'


def test_a_manual_run_completes_with_every_lane_at_one(site):
    site.apply('[lanes]\ncron = 1\n"cron/a" = 1\n"cron/a/b" = 1\n[jobs.j]\nlane = "cron/a/b"\ncommand = "echo hi"')

    run = site.json("run", "j", "--wait")

    assert (run["state"], run["output"]) == ("succeeded", "hi\n")


def test_waiting_counts_toward_no_limit_and_a_cancelled_waiter_never_starts(site, tmp_path):
    site.apply(f"""
[lanes]
cron = 1
[jobs.a]
command = {HOLD}
[jobs.c]
command = "touch started"
""")
    holder, cancelled = site.begin("a"), site.begin("c")
    now = datetime.now(UTC)
    limited = f'\n[jobs.b]\nat = {now.isoformat()}\ncatch_up = 1\ncommand = "sleep 0.5"\nlimits = {{ hard = 2 }}'
    site.apply((tmp_path / "headway.toml").read_text() + limited)
    waiter = site.first_run("b")
    site.cli("cancel", cancelled)

    site.when(holder, lambda run: (datetime.now(UTC) - now).total_seconds() > 3)
    assert site.get(waiter).waiting_for == "lane"
    (tmp_path / "go").touch()

    assert site.ended(waiter).state == "succeeded"
    assert (site.get(cancelled).state, site.get(cancelled).attempts) == ("cancelled", [])
    assert not (tmp_path / "started").exists()


def test_a_full_lane_with_a_long_queue_does_not_hold_up_its_sibling(site):
    site.apply(f"""
[lanes]
cron = 3
"cron/agents" = 2
"cron/probes" = 1
[jobs.agent]
lane = "cron/agents"
overlap = "allow"
command = {HOLD}
[jobs.probe]
lane = "cron/probes"
every = "300ms"
command = "true"
""")
    agents = [site.begin("agent") for _ in range(300)]  # more than the worker has threads
    queued_at = datetime.now(UTC)

    until(lambda: sum(run.state == "succeeded" and run.due_at > queued_at for run in site.history("probe")) >= 3)

    assert [site.get(run).state for run in agents] == ["running"] * 2 + ["queued"] * 298
    for run in reversed(agents):
        runs.cancel(site.store, run)


def test_nested_limits_hold_across_workers_and_are_used_in_full(deploy, tmp_path):
    site = deploy()
    site.apply("""
[lanes]
cron = 3
"cron/a" = 2
"cron/b" = 2
[jobs.j]
for_each = { lane = ["a", "b"], n = [1, 2, 3, 4, 5, 6] }
lane = "cron/{lane}"
command = "echo {lane} 1 >> trace; sleep 0.3; echo {lane} -1 >> trace"
""")
    site.start_all("worker", "worker")

    ended = [site.ended(run) for run in [site.begin(f"j/{lane}/{n}") for lane in "ab" for n in range(1, 7)]]

    busy, peaks = {"a": 0, "b": 0}, {"a": 0, "b": 0, "cron": 0}
    for lane, change in map(str.split, lines(tmp_path / "trace")):
        busy[lane] += int(change)
        peaks |= {lane: max(peaks[lane], busy[lane]), "cron": max(peaks["cron"], sum(busy.values()))}
    assert peaks == {"a": 2, "b": 2, "cron": 3}
    assert len({run.attempts[0].worker for run in ended}) == 2


def test_overlap_replace_ends_the_old_run_before_the_new_one_starts(site, tmp_path):
    site.apply('[jobs.j]\noverlap = "replace"\ncommand = "echo $$ >> pids; sleep 600"')
    old = site.begin("j")
    pids(tmp_path / "pids", 1)

    new = site.begin("j")

    assert [alive(pid) for pid in pids(tmp_path / "pids", 2)] == [False, True]
    assert (site.get(old).state, site.get(old).reason, site.get(new).state) == ("cancelled", "overlap", "running")


def test_overlap_queue_runs_one_after_another(site, tmp_path):
    site.apply('[jobs.j]\noverlap = "queue"\ncommand = "echo in >> trace; sleep 0.1; echo out >> trace"')

    ended = [site.ended(run) for run in [site.begin("j") for _ in range(3)]]

    assert lines(tmp_path / "trace") == ["in", "out"] * 3
    assert ended == sorted(ended, key=lambda run: run.started_at)


def test_a_queue_pins_a_job_to_the_workers_that_serve_it(deploy):
    site = deploy()
    site.apply('[jobs.pinned]\nqueue = "gpu"\ncommand = "true"\n[jobs.free]\ncommand = "true"')
    site.start_all("worker")
    pinned = site.begin("pinned")

    assert site.run("free").state == "succeeded"
    assert site.get(pinned).waiting_for == "worker"
    site.start("worker", "--queues", "gpu", "--name", "big", "--concurrency", "1")

    assert site.ended(pinned).attempts[0].worker.startswith("big@")
