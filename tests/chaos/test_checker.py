"""The checker passes a sound story, and finds each thing that is then made wrong in it."""

from dataclasses import replace

import pytest

from tests.chaos.checker import Checker
from tests.chaos.evidence import Attempt, Evidence, Fault, Program, Request, Run


@pytest.fixture
def story():
    """A command that succeeds and then misses two slots, and an agent that calls a tool, stalls and fails over."""
    tries = [Attempt("a", 1, "w1", 102, 105, "model_idle", "worker"), Attempt("a", 2, "w2", 105, 106)]
    return Evidence(
        periods={"command": 10, "agent": 30},
        lanes={"cron": 1, "cron/agents": 1},
        lease=3,
        began=99,
        stopped=125,
        runs=[
            Run("c", "command", "cron", "succeeded", 100, 100, 1, "done p1", [Attempt("c", 1, "w1", 100, 101)]),
            Run("a", "agent", "cron/agents", "succeeded", 102, 102, 1, "r2", tries),
            Run("m", "command", None, "missed", 110, 120, 2),
        ],
        programs=[
            Program("p1", "command", "w1", 0, "quick", 100.1, 100.9, True),
            Program("p2", "agent", "w1", 0, "quick", 102.1, 102.2, True),
        ],
        requests=[
            Request("r1", "agent", "w1", 102.3, "headers_only", "model_idle"),
            Request("r2", "agent", "w2", 105.1, "answer"),
        ],
        faults=[],
        filled={"cron": 1, "cron/agents": 1},
        survivors=[],
    )


def kinds(story):
    return {violation.kind for violation in Checker(story).violations()}


def change(thing, **fields):
    vars(thing).update(fields)


WRONGS = {
    "a slot without a record": ("slot", lambda s: s.runs.pop()),
    "a job without any record": ("slot", lambda s: s.periods.update(forgotten=10)),
    "a slot with two records": ("slot", lambda s: s.runs.append(Run("x", "command", None, "skipped", 110, 110))),
    "a record of no slot": ("slot", lambda s: s.runs.append(Run("x", "command", None, "skipped", 111, 111))),
    "a gap that miscounts": ("slot", lambda s: change(s.runs[2], slots=3)),
    "a run that never ends": ("outcome", lambda s: change(s.runs[0], state="running")),
    "a success that did not finish": ("outcome", lambda s: change(s.programs[0], finished=False)),
    "an answer that nobody gave": ("outcome", lambda s: change(s.runs[1], output="r1")),
    "a failure without a reason": ("outcome", lambda s: change(s.runs[0], state="failed")),
    "a miss that ran": ("outcome", lambda s: change(s.runs[0], state="missed")),
    "work off the record": ("outcome", lambda s: s.programs.append(replace(s.programs[0], worker="w3"))),
    "a parent lane over its limit": ("lane", lambda s: change(s.runs[0].attempts[0], over=103)),
    "a command run twice": ("twice", lambda s: s.programs.append(replace(s.programs[0], id="x"))),
    "a tool run again after failover": (
        "twice",
        lambda s: s.programs.append(replace(s.programs[1], worker="w2", at=105.2, last_alive=105.3)),
    ),
    "a healthy stream called stalled": ("false_stall", lambda s: change(s.requests[0], earns=None)),
    "a stall under the wrong name": ("false_stall", lambda s: change(s.runs[1].attempts[0], reason="worker_lost")),
    "a healthy tool cut off": ("false_stall", lambda s: change(s.requests[1], told=[("quick", "Error: timed out.")])),
    "a start after the end": ("late_start", lambda s: change(s.programs[0], at=101.5, last_alive=101.6)),
    "a program alive after the end": ("outlived", lambda s: change(s.programs[0], last_alive=101.5)),
    "a survivor": ("outlived", lambda s: s.survivors.append("123 hang")),
    "a slot that was not released": ("leak", lambda s: s.filled.update(cron=0)),
}


def test_a_sound_story_passes(story):
    assert kinds(story) == set()


@pytest.mark.parametrize("wrong", WRONGS)
def test_the_checker_finds(story, wrong):
    kind, spoil = WRONGS[wrong]
    spoil(story)
    assert kinds(story) == {kind}


def test_side_effects_show_a_full_lane_that_the_records_hide(story):
    story.programs[0].last_alive = 103
    assert kinds(story) == {"lane", "outlived"}


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        (Fault("freeze_worker", "w1", 103, 108), set()),
        (Fault("freeze_worker", "w2", 103, 108), {"false_stall"}),
        (Fault("freeze_worker", "w1", 90, 99), {"false_stall"}),
        (Fault("freeze_redis", "redis", 103, 108), {"false_stall"}),
    ],
)
def test_only_harm_to_its_own_worker_at_the_time_excuses_an_attempt(story, fault, found):
    story.runs[1].attempts[0].reason = "worker_lost"
    story.faults.append(fault)
    assert kinds(story) == found


@pytest.mark.parametrize(("kind", "bound"), [("kill_worker", 107), ("freeze_worker", 110), ("cut_off_worker", 117)])
def test_a_harmed_worker_s_program_gets_a_bounded_time_and_no_late_start(story, kind, bound):
    story.faults.append(Fault(kind, "w1", 103, 108))
    story.programs[1].last_alive = bound - 0.1
    assert kinds(story) == set()
    story.programs[1].last_alive = bound + 0.1
    assert kinds(story) == {"outlived"}
    story.programs[1].at = 106
    assert kinds(story) == {"late_start"}
