"""The store's scripts, one transition at a time."""

import fakeredis
import pytest

from orchestrator.config.loader import load_fleet
from orchestrator.core.journal import ToolStart
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.records import Pulse, Report
from orchestrator.errors import HeadwayError
from orchestrator.runtime.outcome import Outcome, conclude
from orchestrator.store import jobs, runs
from orchestrator.store.attempts import Worker, sweep
from tests.support.outbox import Tapped

FILE = """
lanes = { cron = 2, "cron/a" = 1, "cron/b" = 2 }
[jobs.j]
for_each = { lane = ["a", "b"] }
lane = "cron/{lane}"
overlap = "allow"
command = "true"
retries = 1
"""
REPORT = Report(60, Reason.HARD_DEADLINE, "", Pulse())


@pytest.fixture
def sent():
    return []


@pytest.fixture
def apply(store, tmp_path):
    def load(text):
        (tmp_path / "f.toml").write_text(text)
        return jobs.apply(store, load_fleet(tmp_path / "f.toml"))

    load(FILE)
    return load


@pytest.fixture
def store(sent):
    return Tapped(fakeredis.FakeRedis(decode_responses=True), sent)


@pytest.fixture
def worker(store, apply):
    return Worker(store, "w", lease=60)


def end(store, claim, reason=None, by="worker"):
    return conclude(store, claim, Outcome(reason and Failure(reason, "x"), "", Pulse(), 1, 1, by))


def test_waiters_start_in_order_of_arrival_once_their_whole_chain_has_room(store, worker, sent):
    a1, a2, b1, b2 = [runs.start(store, f"j/{lane}").id for lane in "aabb"]
    assert [wakeup.run for wakeup in sent] == [a1, b1]

    end(store, worker.claim(b1, 1, "t"))
    end(store, worker.claim(a1, 1, "t"))

    assert [wakeup.run for wakeup in sent] == [a1, b1, b2, a2]


def test_raising_a_lane_s_slots_starts_its_waiters(store, apply, sent):
    started = [runs.start(store, "j/a").id for _ in range(2)]
    assert apply(FILE.replace('"cron/a" = 1', '"cron/a" = 2')).lanes == {"cron/a": 2}
    assert [wakeup.run for wakeup in sent] == started


def test_the_sweep_starts_a_waiter_that_the_index_of_full_lanes_has_lost(store, worker, sent):
    first, second = [runs.start(store, "j/a").id for _ in range(2)]
    assert store.client.delete("headway:held-up:cron/a") == 1
    end(store, worker.claim(first, 1, "t"))

    sweep(store)

    assert [wakeup.run for wakeup in sent] == [first, second]


def test_a_call_whose_answer_was_lost_can_be_made_again(store, worker):
    run = runs.start(store, "j/a").id
    worker.claim(run, 1, "mine")
    claim = worker.claim(run, 1, "mine")
    assert worker.claim(run, 1, "another's") is None

    claim.journal.append(ToolStart("call", "shell"))
    for _ in range(2):
        claim.stored = 0
        worker.report([(claim, REPORT)])
    decisions = [end(store, claim, Reason.EXIT_STATUS) for _ in range(2)]

    assert all(decisions)
    assert (len(runs.journal(store, run)), len(runs.get(store, run).attempts)) == (1, 1)


def test_the_monitor_cannot_end_an_attempt_that_is_not_overdue(store, worker):
    claim = worker.claim(runs.start(store, "j/a").id, 1, "t")
    assert end(store, claim, Reason.WORKER_LOST, by="monitor") is None
    assert worker.report([(claim, REPORT)]) == {}


def test_a_cancel_that_crosses_a_failure_prevents_the_retry(store, worker):
    claim = worker.claim(runs.start(store, "j/a").id, 1, "t")
    runs.cancel(store, claim.run.id)

    assert worker.report([]) == {claim.session: "cancelled"}
    assert end(store, claim, Reason.EXIT_STATUS).state == "cancelled"
    assert worker.report([]) == {}


def test_the_newest_runs_of_several_jobs_come_in_one_order_across_batches(store, apply, monkeypatch):
    monkeypatch.setattr(runs, "_BATCH", 2)
    started = [runs.start(store, job).id for job in ("j/a", "j/b", "j/b", "j/a", "j/b", "j/a")]
    for due_at, run in enumerate(started):
        store.client.zadd(f"headway:runs:{runs.get(store, run).job}", {run: due_at})
    store.client.delete(f"headway:run:{started[3]}")

    assert [run.id for run in runs.newest(store, 5, ["j/a", "j/b"])] == [started[n] for n in (5, 4, 2, 1)]


def test_data_of_a_newer_format_is_refused(store):
    store.client.set("headway:format", "99")
    with pytest.raises(HeadwayError, match=r"newer Headway \(store format 99\)"):
        runs.newest(store, 1)
