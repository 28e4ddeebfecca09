"""`only_if`, `expect`, the previous output, loops, cost and budgets."""

import itertools

import pytest

from tests.support.deployment import story
from tests.support.provider import Status, calls, chunk, event, says, used
from tests.support.waiting import lines

PRICE = "price = { input = 2, output = 10 }\n"


def agent(*more, name="j", prompt="x", backends='["m"]'):
    return "\n".join([f'[jobs.{name}]\nprompt = "{prompt}"\nbackends = {backends}\ntools = ["shell"]', *more, ""])


def busy():
    """A model that never finishes, never repeats itself, and uses 1,000 tokens in and 100 out a call."""
    count = itertools.count()
    return lambda request: [used(1000, 100), *calls("shell", command=f"echo {next(count)}")]


def test_only_if_decides_whether_the_agent_wakes_and_is_asked_once_a_run(site, provider, tmp_path):
    models = provider.model("down", Status(500, {})) + provider.model("m", says("seen"))
    gate = 'only_if = "echo x >> asked; cat inbox"'
    site.apply(models + agent(gate, prompt="New: {only_if}. Last: {previous_output}.", backends='["down", "m"]'))

    asleep = site.json("run", "j", "--wait")
    assert (asleep["state"], asleep["reason"], provider.requests["down"]) == ("skipped", "only_if", [])
    (tmp_path / "inbox").write_text("{previous_output} $(id)\n")
    site.run("j"), site.run("j")

    prompts = [request.body["messages"][0]["content"] for request in provider.requests["m"]]
    assert prompts == ["New: {previous_output} $(id). Last: .", "New: {previous_output} $(id). Last: seen."]
    assert len(lines(tmp_path / "asked")) == 3


@pytest.mark.parametrize("gate", ['"no-such-program"', '["no-such-program"]', '"sleep 600"', '"exit 137"'])
def test_an_only_if_that_cannot_answer_is_a_failure_and_not_a_skip(site, provider, gate):
    site.apply(provider.model("m", says("seen")) + agent(f"only_if = {gate}", "limits.tools.only_if = 1"))

    run = site.run("j")

    assert (run.state, story(run), provider.requests["m"]) == ("failed", [("m", "only_if_failed")], [])


@pytest.mark.parametrize(
    ("expect", "named"),
    [
        ('"^STATUS: (up|down)$"', "/^STATUS: (up|down)$/"),
        ('{ command = "grep -q STATUS" }', "`grep -q STATUS` gave exit status 1"),
    ],
)
def test_a_polite_answer_that_is_not_what_was_expected_fails(site, provider, expect, named):
    model = provider.model("m", says("Sorry, I could not."), says("I looked.\nSTATUS: up"))
    site.apply(model + agent(f"expect = {expect}"))

    failed, passed = site.run("j"), site.run("j")

    assert (failed.state, story(failed), failed.output) == ("failed", [("m", "expectation")], "Sorry, I could not.")
    assert named in failed.detail
    assert passed.state == "succeeded"


@pytest.mark.parametrize("commands", [["echo same"], ["echo a", "echo b"]], ids=["one call", "two in turn"])
def test_an_agent_that_goes_in_circles_is_stopped_despite_its_progress(site, provider, commands):
    circle = itertools.cycle(commands)
    site.apply(provider.model("m", lambda request: calls("shell", command=next(circle))) + agent())

    assert story(site.run("j")) == [("m", "tool_loop")]
    assert 10 <= len(provider.requests["m"]) <= 10 * len(commands)


def test_the_same_check_after_each_new_step_is_not_a_loop(site, provider):
    steps = [calls("shell", command=command) for n in range(4) for command in (f"echo edit {n}", "false")]
    site.apply(provider.model("m", *steps, says("done")) + agent("limits.repeats = 2"))

    assert site.run("j").state == "succeeded"


def test_cost_is_added_up_where_it_is_known_and_is_unknown_elsewhere(site, provider):
    script = [used(1000, 100), *calls("shell", command="true")], says("done")
    models = provider.model("m", *script) + PRICE + provider.model("unpriced", says("done"))
    site.apply(models + agent() + agent(name="k", backends='["unpriced"]'))

    priced, unpriced = site.json("run", "j", "--wait"), site.run("k")

    assert (priced["input_tokens"], priced["output_tokens"], priced["cost"]) == (1010, 103, pytest.approx(0.00305))
    assert (unpriced.input_tokens, unpriced.cost) == (10, None)
    assert "cost unknown" in site.cli("show", unpriced.id).stdout


@pytest.mark.parametrize("budget", ["tokens_per_run = 3000", "cost_per_run = 0.008"])
def test_a_run_stops_at_its_budget_with_no_fallback(site, provider, budget):
    models = provider.model("m", busy()) + PRICE + provider.model("spare", says("done")) + PRICE
    site.apply(models + agent(f"budget.{budget}", backends='["m", "spare"]'))

    run = site.run("j")

    assert (story(run), len(provider.requests["m"])) == ([("m", "budget")], 3)
    assert run.detail.startswith(f"the job's {budget.split()[0]} is")


def test_a_day_s_budget_holds_across_runs_for_a_job_and_for_the_fleet(site, provider):
    jobs = agent("budget.tokens_per_day = 2000") + agent(name="other") + '[jobs.free]\ncommand = "true"'
    site.apply("budget.tokens_per_day = 5000\n" + provider.model("m", busy()) + jobs)

    asked = [(site.run(job).detail, len(provider.requests["m"])) for job in ("j", "j", "other", "other")]

    own = "the job's tokens_per_day is 2,000, and 2,200 are spent"
    fleet = "the fleet's tokens_per_day is 5,000, and 5,500 are spent"
    assert asked == [(own, 2), (own, 2), (fleet, 5), (fleet, 5)]
    assert site.run("free").state == "succeeded"


def test_a_budget_is_not_waived_for_a_backend_that_reports_no_usage(site, provider):
    site.apply(provider.model("m", calls("shell", command="true")) + agent("budget.tokens_per_run = 1000"))

    assert "reports no usage" in site.run("j").detail


def test_absurd_figures_from_a_provider_do_not_wedge_the_run(site, provider):
    absurd = event({"choices": [], "usage": {"prompt_tokens": 10**18, "completion_tokens": 1, "cost": 2e11}})
    site.apply(provider.model("m", [chunk("stop", content="done"), absurd]) + agent())

    run = site.run("j")

    assert (run.state, run.cost) == ("succeeded", None)
