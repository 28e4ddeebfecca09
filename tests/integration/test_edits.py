"""Edits of the jobs file, against real Redis, with beat's ticks placed by hand."""

from datetime import UTC, datetime

import pytest

from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.records import Pulse
from orchestrator.errors import BadInput
from orchestrator.runtime.beat import Beat
from orchestrator.runtime.monitor import sweep
from orchestrator.runtime.outcome import Outcome, conclude
from orchestrator.store import jobs, overview, runs
from orchestrator.store.attempts import Worker
from tests.support.waiting import until

JOB = '[jobs.j]\ncommand = "true"\noverlap = "allow"\n'


@pytest.fixture
def site(deploy):
    made = deploy()
    made.tick = Beat(made.broker).fire_due
    return made


def fired(site):
    return until(lambda: site.tick() is not None and site.history("j"), "a slot")


def next_due(site):
    return overview.read(site.store).jobs[0].next_due_at


def test_a_slot_that_fires_in_the_middle_of_an_apply_does_not_fire_again(site, monkeypatch):
    site.apply(JOB + "every = 1")
    call = site.store.call

    def beat_gets_in_first(script, **arguments):
        if script == "apply":
            fired(site)
        return call(script, **arguments)

    monkeypatch.setattr(site.store, "call", beat_gets_in_first)
    site.apply(JOB + 'every = 1\ntimezone = "Asia/Tokyo"')
    site.tick()

    slots = [run.due_at for run in site.history("j") for _ in range(run.slots)]
    assert len(slots) == len(set(slots)) > 0
    assert next_due(site) > slots[-1]


def test_spread_moves_the_coming_slot_and_brings_no_old_one_back(site):
    once = JOB + f"at = {datetime.now(UTC).isoformat()}\n"
    site.apply(once)
    fired(site)
    site.apply(once + 'spread = "1h"')
    site.tick()
    assert (len(site.history("j")), next_due(site)) == (1, None)

    site.apply(JOB + 'every = "1d"\nspread = "3000d"')
    spread, offset = next_due(site), jobs.live(site.store)["j"].schedule.offset
    site.apply(JOB + 'every = "1d"')
    assert (spread - next_due(site)).total_seconds() == offset / 1000


def test_a_pause_outlasts_the_job_s_removal_and_its_slots_stay_on_record(site):
    site.apply(JOB + 'every = "50ms"')
    due = next_due(site)
    jobs.set_paused(site.store, ["j"], True)
    until(lambda: datetime.now(UTC) > due)

    with pytest.raises(BadInput, match="is empty"):
        site.apply("")
    site.apply("[jobs]")
    site.apply(JOB + "every = 2")

    assert overview.read(site.store).jobs[0].paused
    assert [(run.state, run.reason, run.due_at) for run in site.history("j")] == [("skipped", "paused", due)]


def test_correcting_a_queue_moves_the_run_that_waits_on_it(site):
    site.apply(JOB + 'queue = "mistyped"')
    run = site.begin("j")

    site.apply(JOB)

    worker = Worker(site.store, "w", lease=60)
    assert site.store.client.llen("headway:celery:default") == 1
    assert worker.claim(run, 1, "t", ["mistyped"]) is None
    assert worker.claim(run, 1, "t", ["default"])


def test_skips_are_trimmed_without_pushing_out_the_run_that_caused_them(site):
    site.apply('jobs.j.command = "true"')
    blocker, oldest_skip = site.begin("j"), site.begin("j")
    site.cli("cancel", blocker)
    site.begin("j")

    for _ in range(1000):
        site.begin("j")

    assert site.get(blocker).state == "cancelled"
    assert "there is no run" in site.cli("show", oldest_skip, code=2).stderr


def test_a_record_that_cannot_be_read_frees_its_slot_and_can_be_replaced(site):
    site.apply(JOB)
    run = site.begin("j")
    Worker(site.store, "w", lease=0).claim(run, 1, "t")
    site.store.client.hset(f"headway:run:{run}", "spec", "{}")
    site.store.client.hset("headway:jobs", "j", "{}")

    until(lambda: sweep(site.store, 1) == [] and site.get(run).ended)
    site.apply(JOB)

    assert (site.get(run).reason, overview.read(site.store).lanes[0].used) == ("internal_error", 0)


def test_records_that_have_vanished_stop_neither_beat_nor_the_monitor(site):
    site.apply('lanes.cron = 1\n[jobs.j]\ncommand = "true"\noverlap = "queue"\n[jobs.k]\ncommand = "true"')
    client, holder, gone, survivor = site.store.client, site.begin("j"), site.begin("k"), site.begin("j")
    client.delete(f"headway:run:{gone}")
    indexes = [f"headway:{name}" for name in ("delayed", "deadlines", "ended", "ready:default", "notices-due")]
    for index in indexes:
        client.zadd(index, {"vanished": 1})

    site.tick(), sweep(site.store, 1), runs.expire(site.store, 10, 3600)
    runs.cancel(site.store, holder)

    assert [client.zscore(index, "vanished") for index in indexes] == [None] * 5
    assert site.get(survivor).waiting_for == "worker"


def test_when_the_clock_steps_back_a_dead_worker_is_still_found_in_a_lease(site):
    site.apply(JOB)
    run, client = site.begin("j"), site.store.client
    Worker(site.store, "w", lease=1).claim(run, 1, "t")
    for name in ("leases", "deadlines"):  # what was stored before a step back is in the future after it
        client.zincrby(f"headway:{name}", 3600_000, client.zrange(f"headway:{name}", 0, 0)[0])
    client.incrby("headway:seen", 3600_000)

    site.tick()
    client.delete("headway:amnesty")

    assert until(lambda: sweep(site.store, 1))[0].run.id == run


def test_missed_slots_share_no_record_across_one_that_ran(site):
    site.apply('[jobs.j]\ncommand = "true"\nretries = 1\nevery = "600ms"')
    until(lambda: site.tick() is not None and len(site.history("j")) == 2)
    claim = Worker(site.store, "w", lease=60).claim(site.history("j")[-1].id, 1, "t")
    conclude(site.store, claim, Outcome(Failure(Reason.WORKER_LOST, "x"), None, Pulse(), 0, 0))
    site.store.client.delete("headway:served")

    until(lambda: site.tick() is not None and sum(run.slots for run in site.history("j")) >= 3)

    assert [run.state for run in site.history("j")] == ["missed", "running", "missed"]
