from math import inf

import pytest

from orchestrator.config.limits import resolve
from orchestrator.core.watchdog import Event, Watchdog


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


def due(watch, **options):
    deadline = watch.deadline(**options)
    return deadline.at, deadline.reason


@pytest.mark.parametrize("event", [Event.KEEPALIVE, Event.HEARTBEAT])
def test_signs_of_life_hold_off_idle_but_not_progress(clock, event):
    watch = Watchdog(resolve({}), clock)
    assert due(watch) == (120, "model_idle")
    clock.now = 200
    watch.saw(event)
    assert due(watch) == (240, "active_work_without_progress")


def test_each_progress_event_pushes_the_soft_deadline_until_the_hard_one(clock):
    watch = Watchdog(resolve({}), clock, worked=2900)
    clock.now = 590
    watch.saw(Event.CONTENT)
    assert due(watch) == (620, "soft_deadline")
    clock.now = 690
    watch.saw(Event.REASONING)
    assert due(watch) == (700, "hard_deadline")


def test_a_running_tool_answers_only_to_its_own_bound(clock):
    watch = Watchdog(resolve({"idle": 1, "soft": 5, "tools.ssh": 60}), clock)
    watch.tool_started("call", "ssh")
    clock.now = 59
    watch.saw(Event.HEARTBEAT)
    watch.saw(Event.OUTPUT)
    assert due(watch) == (60, "blocked_tool_call")
    watch.tool_ended("call")
    assert due(watch) == (60, "model_idle")


def test_the_monitor_is_told_of_progress_and_of_no_endless_excuse(clock):
    watch = Watchdog(resolve({}), clock)
    with watch.excused(inf):
        assert due(watch)[0] == inf
        assert due(watch, from_outside=True) == (240, "active_work_without_progress")
    assert due(watch) == (120, "model_idle")
