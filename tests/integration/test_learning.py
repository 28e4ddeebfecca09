"""The learned delay and the cool-down on default settings, on a virtual clock."""

import gc
import weakref
from functools import partial

import pytest

from orchestrator.core.reasons import Failure, Reason
from orchestrator.runtime.session import Session
from tests.support.provider import DONE, Status, calls, chunk, says
from tests.support.simulation import backends, simulate

HANGS, KEEPS_ALIVE = [9999], [b": ping\n\n", 10] * 999
FILE = 'lanes.cron = 500\n[jobs.j]\nprompt = "x"\noverlap = "allow"\nbackends = ["a", "b"]\n'


@pytest.fixture
def play(deploy):
    site = deploy()
    site.apply(FILE + backends("a", "b"))

    def runs(*timed, **spares):
        """Each is a run's start, and what backend `a` does with it: a script, or a tuple of one for each request."""

        def reply(a, model, nth):
            script = a if model == "a" else spares.get(model, says(model, after=1))
            return script[min(nth, len(script) - 1)] if isinstance(script, tuple) else script

        plan = [(at, "j", partial(reply, a)) for at, a in timed]
        return simulate(site, plan)

    runs.site = site
    return runs


@pytest.fixture
def sessions(monkeypatch):
    """Weak references, in the order of their start."""
    made, run = [], Session.run
    monkeypatch.setattr(Session, "run", lambda session: made.append(weakref.ref(session)) or run(session))
    return made


def hourly(*scripts):
    return [(3600 * hour, script) for hour, script in enumerate(scripts)]


def takes(seconds):
    return says("a", after=seconds)


def delays(outcomes):
    return [round(hedge.silence) for found in outcomes for hedge in found.run.attempts[0].pulse.hedges]


def test_the_delay_is_fixed_at_first_and_then_learned(play):
    assert delays(play(*hourly(HANGS, *[takes(1)] * 10, HANGS))) == [45, 8]


def test_a_model_that_has_become_slow_is_learned_though_its_hedges_win(play):
    outcomes = play(*hourly(*[takes(1)] * 50, *[takes(70)] * 20))
    assert "".join(found.run.output for found in outcomes[50:]) == "bbbb" + "a" * 16


def test_a_hedge_that_speaks_as_the_verdict_falls_does_not_take_the_blame(play, sessions):
    def speaks_too_late():
        sessions[0]().stop(Failure(Reason.MODEL_IDLE, "its time is up"))
        yield from says("b")

    (outcome,) = play((0, HANGS), b=(speaks_too_late(), says("b")))
    assert [(a.backend, a.reason) for a in outcome.run.attempts] == [("a", "model_idle"), ("b", None)]


def test_a_hedged_session_is_freed_without_a_collection(play, sessions):
    gc.disable()
    try:
        assert delays(play((0, HANGS))) == [45]
        sessions[0]().ledger.session = None  # as a worker lets go of it
        assert [session() for session in sessions] == [None]
    finally:
        gc.enable()


def test_a_history_is_bounded_and_starts_anew_with_another_model(play):
    play(*hourly(*[takes(1)] * 300))
    assert 900 < len(play.site.store.client.hget("headway:pace:j", "a")) < 1010
    play.site.apply(FILE + backends("a", "b").replace('model = "a"', 'model = "a"\nextra.reasoning_effort = "high"'))
    assert delays(play((0, HANGS))) == [45]


def test_few_runs_wait_on_a_primary_that_hangs_and_it_comes_back(play):
    outage = [(1000 + 3 * n, HANGS) for n in range(200)]
    outcomes = play(*[(n, takes(1)) for n in range(30)], *outage, (2400, takes(1)), (2410, takes(1)))
    assert sum(found.requests["a"] for found in outcomes[30:-2]) == 5
    assert [found.run.output for found in outcomes[30:]] == ["b"] * 200 + ["a", "a"]


def test_the_stalls_of_a_burst_cool_nothing_down(play):
    burst = [(1000, HANGS if n < 4 else takes(1)) for n in range(50)]
    assert play(*[(n, takes(1)) for n in range(30)], *burst, (1020, takes(1)))[-1].run.output == "a"


def test_a_pause_grows_with_each_failed_trial_up_to_a_limit(play):
    outcomes = play(*[(10 * n + n / 1000, Status(503, {})) for n in range(210)])
    assert [n for n, found in enumerate(outcomes) if found.requests["a"]] == [0, 1, 2, 8, 26, 80, 140, 200]


def test_a_pause_lasts_as_long_as_the_provider_asks(play):
    limited = Status(429, {}, {"retry-after": "300"})
    outcomes = play(*[(10 * n + n / 1000, limited) for n in range(40)])
    assert [n for n, found in enumerate(outcomes) if found.requests["a"]] == [0, 1, 2, 32]


def test_an_outage_is_noticed_while_the_history_is_in_doubt(play):
    doubts = hourly(*[takes(1)] * 20, *[HANGS, takes(1)] * 4)
    outcomes = play(*doubts, *[(10**6 + 3 * n, KEEPS_ALIVE) for n in range(200)])[len(doubts) :]
    assert sum(found.requests["a"] for found in outcomes) <= 6


def test_a_call_that_is_left_to_run_leaves_a_fallback_time_within_hard(play):
    play.site.apply(FILE + 'limits.hard = "3m"\n' + backends("a", "b"))
    outcomes = play(*hourly(*[KEEPS_ALIVE] * 4))
    assert (delays(outcomes), {found.run.output for found in outcomes}) == ([45, 93, 45, 45], {"b"})


def test_a_call_that_is_left_to_run_and_then_cut_off_settles_the_doubt(play):
    assert delays(play(*hourly(HANGS, [100], HANGS))) == [45, 45]


def test_what_other_runs_have_just_learned_holds_back_a_hedge(play):
    outcomes = play(*[(5 * n, takes(100)) for n in range(8)])
    assert "".join(found.run.output for found in outcomes) == "b" + "a" * 7


def test_a_hedge_that_wins_teaches_nothing_of_its_own_backend(play):
    play((0, HANGS))
    assert list(play.site.store.client.hgetall("headway:pace:j")) == ["a"]


def test_a_refused_hedge_is_made_once_answers_have_made_room(play):
    play.site.store.client.set("headway:hedge-debt", 100)
    stalled, *_ = play((0, KEEPS_ALIVE), *[(60, takes(1))] * 10)
    assert (stalled.run.output, delays([stalled])) == ("b", [61])


def test_hedges_pass_over_a_spare_that_stays_down(play):
    play.site.apply(FILE.replace('"b"]', '"b", "c"]') + 'hedge = "5s"\n' + backends("a", "b", "c"))
    timed = [(20 * n + shift, script) for n in range(9) for shift, script in ((0, takes(9)), (10, takes(1)))]
    outcomes = play(*timed, b=Status(401, {}))[::2]
    assert "".join(found.run.attempts[0].pulse.hedges[0].backend for found in outcomes) == "bbbccbccc"


@pytest.mark.parametrize(
    ("keys", "spare_keys", "spare"),
    [
        ("budget.tokens_per_run = 100000", "", [chunk("stop"), DONE]),
        ("", "limits = { hard = 40, turns = 1 }", (calls("none"), says("b"))),
        ("limits.hard = 270", "", [chunk(content="One"), 9999]),
    ],
)
def test_a_poor_spare_costs_a_slow_run_nothing_but_time(play, keys, spare_keys, spare):
    play.site.apply(f"{FILE}{keys}\n{backends('a', 'b')}{spare_keys}")
    slow = [50, *calls("none")[:-1], *says("")[-2:]]
    (found,) = play((0, (slow, takes(1))), b=spare)
    assert (found.run.state, found.requests["b"] > 0) == ("succeeded", True)


def test_in_an_outage_no_call_that_is_under_way_is_left_to_run(play):
    outcomes = play(*hourly(*[takes(1)] * 20), *[(10**6 + n / 3, KEEPS_ALIVE) for n in range(30)])[20:]
    waited = [found for found in outcomes if found.requests["a"]]
    assert delays(waited) == [8] * len(waited) > [8] * 5
