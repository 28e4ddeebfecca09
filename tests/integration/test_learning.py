"""The learned delay and the cool-down on default settings, on a virtual clock."""

import pytest

from tests.support.provider import Status, says
from tests.support.simulation import backends, simulate

HANGS = [9999]
FILE = 'lanes.cron = 500\n[jobs.j]\nprompt = "x"\noverlap = "allow"\nbackends = ["a", "b"]\n'


@pytest.fixture
def play(deploy):
    site = deploy()
    site.apply(FILE + backends("a", "b"))

    def runs(*timed):
        """Each is a run's start, and what backend `a` does with it."""
        plan = [(at, "j", lambda model, _, a=a: a if model == "a" else says("b", after=1)) for at, a in timed]
        return simulate(site, plan)

    runs.site = site
    return runs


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
