from datetime import datetime
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.config.schedule import Schedule, clean_cron, from_millis, to_millis
from orchestrator.core.slots import MOST_SLOTS_AT_ONCE, Gap, Plan, plan


def millis(text):
    return to_millis(datetime.fromisoformat(text))


def fires(cron, after, count, zone="America/New_York"):
    slots = Schedule(cron=clean_cron(cron), timezone=zone).slots(millis(after))
    return [from_millis(slot).astimezone(ZoneInfo(zone)).isoformat() for slot in islice(slots, count)]


def test_an_hourly_job_fires_25_times_on_the_day_that_clocks_go_back():
    times = fires("@hourly", "2027-11-06T23:30-04:00", 30)
    assert len(list(takewhile(lambda time: time.startswith("2027-11-07"), times))) == 25


@pytest.mark.parametrize("cron", ["30 1 * * *", "0 30 1 * * *"])
def test_a_daily_job_fires_once_in_the_repeated_hour(cron):
    assert fires(cron, "2027-11-07T00:00-04:00", 2) == ["2027-11-07T01:30:00-04:00", "2027-11-08T01:30:00-05:00"]
    assert fires(cron, "2027-11-07T01:10-05:00", 1) == ["2027-11-08T01:30:00-05:00"]


@pytest.mark.parametrize("cron", ["30 2 * * *", "0 30 2 * * *"])
def test_a_time_that_clocks_skip_fires_when_they_land(cron):
    assert fires(cron, "2027-03-14T00:00-05:00", 2) == ["2027-03-14T03:00:00-04:00", "2027-03-15T02:30:00-04:00"]


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("@Daily", ["2027-01-03T00:00:00", "2027-01-04T00:00:00"]),
        (" 0  9 ? feb mon-fri", ["2027-02-01T09:00:00", "2027-02-02T09:00:00"]),
        ("0 0 * * 7", ["2027-01-03T00:00:00", "2027-01-10T00:00:00"]),
        ("0 0 5 * MON", ["2027-01-04T00:00:00", "2027-01-05T00:00:00"]),
        ("*/20 * * * * *", ["2027-01-02T12:00:40", "2027-01-02T12:01:00"]),
    ],
)
def test_cron_follows_debian(cron, expected):
    assert fires(cron, "2027-01-02T12:00:20Z", 2, "UTC") == [f"{time}+00:00" for time in expected]


@given(
    st.sampled_from(["*/20 * * * *", "15,45 1-3 * * *", "10,50 */30 * * * *", "5 0,30 2 * * *"]),
    st.sampled_from([millis("2027-03-14T05:00Z"), millis("2027-11-07T04:00Z")]),
    st.integers(0, 4 * 3600_000),
)
def test_slots_are_the_same_from_wherever_one_starts_looking(cron, start, later):
    schedule = Schedule(cron=cron, timezone="America/New_York", offset=1234)
    expected = islice((slot for slot in schedule.slots(start) if slot > start + later), 5)
    assert list(islice(schedule.slots(start + later), 5)) == list(expected)


MINUTELY = Schedule(every=60_000)


def test_only_the_newest_due_slot_runs():
    assert plan(MINUTELY, 60_000, 250_000, 300) == Plan(
        Gap("scheduler_down", 60_000, 180_000, 3), 240_000, 300_000, 240_000
    )


def test_a_slot_later_than_catch_up_does_not_run_but_one_on_time_always_does():
    assert plan(MINUTELY, 60_000, 71_000, 10) == Plan(Gap("scheduler_down", 60_000, 60_000, 1), None, 120_000, 60_000)
    assert plan(MINUTELY, 60_000, 60_020, 0) == Plan(None, 60_000, 120_000, 60_000)


def test_a_long_outage_is_counted_in_steps_and_no_old_slot_runs():
    step = plan(MINUTELY, 60_000, 60_000 * 10 * MOST_SLOTS_AT_ONCE, catch_up=1e9)
    assert (step.gap.slots, step.run, step.following) == (MOST_SLOTS_AT_ONCE, None, 60_000 * (MOST_SLOTS_AT_ONCE + 1))


def test_a_new_schedule_never_repeats_a_slot_after_the_clock_stepped_back():
    assert plan(MINUTELY, 120_000, 120_000, 300, accounted=180_000) == Plan(None, None, 240_000, 180_000)
