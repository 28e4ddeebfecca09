"""Every due slot ends on record, once: as a run, a skip or a miss."""

from datetime import UTC, datetime, timedelta

import pytest

from orchestrator.config.schedule import to_millis
from tests.support.waiting import lines, until


def ticker(every, more=""):
    return f'[jobs.tick]\nevery = "{every}ms"\ncommand = "echo x >> done"\n{more}\n'


def assert_each_slot_once(history, every):
    slots = [to_millis(run.due_at) + every * index for run in history for index in range(run.slots)]
    assert slots == list(range(slots[0], slots[0] + every * len(slots), every))


def succeeded(site, count, job="tick"):
    until(lambda: sum(run.state == "succeeded" for run in site.history(job)) >= count, f"{count} runs")
    return site.history(job)


def let_pass(seconds):
    """Time is the very fault here: slots must fall due while nobody serves them."""
    end = datetime.now(UTC) + timedelta(seconds=seconds)
    until(lambda: datetime.now(UTC) > end)


def test_after_beat_was_down_only_the_newest_slot_runs(deploy):
    site = deploy()
    site.apply(ticker(500, 'overlap = "allow"'))
    site.start_all("worker")
    let_pass(2)

    site.start("beat")

    history = succeeded(site, 2)
    assert (history[0].state, history[0].reason) == ("missed", "scheduler_down")
    assert history[0].slots >= 3
    assert history[1].state == "succeeded"
    assert_each_slot_once(history, 500)


@pytest.mark.parametrize("overlap", ["skip", "allow", "queue"])
def test_after_the_workers_were_down_only_the_newest_slot_runs(deploy, tmp_path, overlap):
    site = deploy()
    site.start_all("beat")
    site.apply(ticker(700, f'overlap = "{overlap}"'))
    until(lambda: sum(run.slots for run in site.history("tick") if run.reason == "no_worker") >= 3)
    assert [run.state for run in site.history("tick") if run.state != "missed"] == ["queued"]
    assert site.store.client.llen("headway:celery:default") == 1
    assert site.store.client.llen("headway:celery:monitor") == 1

    site.start("worker")

    history = succeeded(site, 1)
    assert (history[0].state, history[0].slots >= 3) == ("missed", True)
    assert_each_slot_once(history, 700)


def test_a_slot_older_than_catch_up_is_missed_whoever_was_down(deploy, tmp_path):
    site = deploy()
    site.start_all("beat", "monitor")
    now = datetime.now(UTC)
    site.apply(f"""
[defaults]
command = "echo ran >> done"
catch_up = "2s"
[jobs.no-beat]
at = {(now - timedelta(seconds=3)).isoformat()}
[jobs.no-worker]
at = {now.isoformat()}
""")

    ends = [site.ended(site.first_run(job)) for job in ("no-beat", "no-worker")]
    site.start_all("worker")
    until(lambda: not site.store.client.exists("headway:celery:default"))

    assert [(run.state, run.reason) for run in ends] == [("missed", "scheduler_down"), ("missed", "no_worker")]
    assert lines(tmp_path / "done") == []


def test_with_three_beats_one_killed_and_one_frozen_each_slot_fires_once(deploy, tmp_path):
    site = deploy()
    _, killed, frozen, _ = site.start_all("worker", "beat", "beat", "beat")
    site.apply(ticker(100, 'overlap = "allow"'))

    succeeded(site, 10)
    killed.crash()
    frozen.freeze()
    succeeded(site, 20)
    frozen.thaw()
    succeeded(site, 30)
    site.cli("pause", "tick")
    until(lambda: all(run.ended for run in site.history("tick")))

    history = site.history("tick")
    assert_each_slot_once(history, 100)
    assert len(lines(tmp_path / "done")) == sum(run.state == "succeeded" for run in history)


def test_a_slot_is_skipped_while_the_last_run_goes_on(site):
    site.apply('[jobs.tick]\nevery = "600ms"\ncommand = "sleep 600"')

    until(lambda: len(site.history("tick")) >= 3)

    running, *skipped = history = site.history("tick")
    assert running.state == "running"
    assert {(run.state, run.reason, run.detail) for run in skipped} == {
        ("skipped", "overlap", f"run {running.id} had not ended")
    }
    assert_each_slot_once(history, 600)


def test_the_slots_of_a_pause_share_one_record_and_none_is_made_up(site):
    site.apply(ticker(200))
    succeeded(site, 1)

    site.cli("pause", "tick")
    before = len(site.history("tick"))
    site.apply(ticker(200, "retries = 1"))
    let_pass(1)
    assert len(site.history("tick")) == before
    site.cli("resume", "tick")

    until(lambda: len(site.history("tick")) > before + 1)
    history = site.history("tick")
    assert (history[before].state, history[before].reason, history[before].slots >= 4) == ("skipped", "paused", True)
    assert_each_slot_once(history, 200)


def test_a_one_off_fires_once_whatever_happens_to_the_file(site, tmp_path):
    once = f'[jobs.once]\nat = {datetime.now(UTC).isoformat()}\ncommand = "echo x >> once"\n'
    site.apply(once)
    succeeded(site, 1, "once")

    for text in (once + "retries = 1", once + "enabled = false", "[jobs]", once + ticker(200)):
        site.apply(text)
    succeeded(site, 2)

    assert lines(tmp_path / "once") == ["x"]
