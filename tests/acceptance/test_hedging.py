"""Hedges and cool-downs, on a real worker. A fixed delay stands in for the learned one, which is never under 8 s."""

import threading

import pytest

from orchestrator.runtime import metrics
from orchestrator.store import counters
from tests.support import claude, messages
from tests.support.deployment import story
from tests.support.provider import DONE, Status, calls, chunk, keepalives, says, silence, used
from tests.support.waiting import lines, until

REFUSAL = Status(500, {"error": {"message": "broken"}})


def job(*backends, **keys):
    keys = {"prompt": '"x"', "backends": list(backends), "hedge": '"200ms"', "overlap": '"allow"'} | keys
    return "[jobs.j]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())


def hedges(run):
    return [(h.slow, h.backend, h.outcome) for attempt in run.attempts for h in attempt.pulse.hedges]


@pytest.mark.parametrize("stall", [keepalives, silence, lambda: [chunk(content="Half an "), 3600]])
def test_a_stalled_call_is_outrun_and_closed(site, provider, stall):
    site.apply(provider.model("a", stall()) + provider.model("b", says("up")) + job("a", "b"))
    run = site.run("j")
    assert (run.output, story(run), hedges(run)) == ("up", [("b", None)], [("a", "b", "won")])
    assert provider.asked("a").body["messages"] == provider.asked("b").body["messages"]
    until(lambda: provider.asked("a").closed, "the stalled call to be closed")


def test_a_slow_call_that_speaks_first_wins_and_only_its_tool_runs(site, provider):
    go = threading.Event()
    a = provider.model("a", [go, *calls("shell", command="echo a >> ran")], says("done"))
    b = provider.model("b", [used(10, 0), 3600, *calls("shell", command="echo b >> ran")])
    site.apply(a + b + job("a", "b", tools=["shell"]))
    run = site.begin("j")
    site.when(run, hedges)
    provider.asked("b")
    go.set()
    ended = site.ended(run)
    assert (ended.output, story(ended), hedges(ended)[0]) == ("done", [("a", None)], ("a", "b", "lost"))
    assert lines(site.folder / "ran") == ["a"]
    until(lambda: provider.asked("b").closed, "the hedge to be closed")


def test_of_two_calls_that_answer_together_one_runs_its_tool(site, provider):
    go = threading.Event()

    def script(request):
        return says("done") if request.tool_results else [go, *calls("shell", command="echo once >> ran")]

    site.apply(provider.model("a", script) + provider.model("b", script) + job("a", "b", tools=["shell"]))
    run = site.begin("j")
    provider.asked("b")
    go.set()
    assert site.ended(run).output == "done"
    assert lines(site.folder / "ran") == ["once"]


def test_the_winner_goes_on_with_the_conversation_in_its_own_api(site, provider):
    other = messages.Messages()
    try:
        a = provider.model("a", calls("shell", command="echo first >> ran"), keepalives())
        again = messages.reply(messages.tool_use("shell", {"command": "echo second >> ran"}), reason="tool_use")
        site.apply(a + other.model("b", again, messages.says("done")) + job("a", "b", tools=["shell"]))
        run = site.run("j")
    finally:
        other.close()
    assert (run.output, story(run), lines(site.folder / "ran")) == ("done", [("b", None)], ["first", "second"])
    assert len(provider.requests["a"]) == 2


@pytest.mark.parametrize("script", [REFUSAL, [chunk("stop"), DONE]])
def test_a_hedge_that_fails_leaves_the_slow_call_alone_and_is_the_only_one(site, provider, script):
    go = threading.Event()
    models = provider.model("a", [go, *says("slow")]) + provider.model("b", script) + provider.model("c", says("no"))
    site.apply(models + job("a", "b", "c"))
    run = site.begin("j")
    site.when(run, lambda found: hedges(found) == [("a", "b", "failed")])
    go.set()
    assert (site.ended(run).output, provider.requests["c"]) == ("slow", [])


def test_a_hedge_takes_over_when_the_slow_call_fails(site, provider):
    cut, go = threading.Event(), threading.Event()
    site.apply(provider.model("a", [cut]) + provider.model("b", [go, *says("up")]) + job("a", "b"))
    run = site.begin("j")
    provider.asked("b")
    cut.set()
    site.when(run, lambda found: story(found) == [("b", None)])
    go.set()
    ended = site.ended(run)
    assert (ended.output, ended.attempts[0].pulse.hedges[0].reason, len(provider.requests["b"])) == ("up", "network", 1)


def test_a_winner_that_stalls_fails_over_under_its_own_limits_and_the_slow_backend_is_not_lost(site, provider):
    a = provider.model("a", keepalives(), says("slow but sound"))
    b = provider.model("b", [chunk(content="Half"), 3600]) + "limits.idle = 0.3\n"
    site.apply(a + b + provider.model("c", REFUSAL) + job("a", "b", "c", hedge='"500ms"', retries=0))
    run = site.run("j")
    assert (run.output, story(run)) == ("slow but sound", [("b", "model_idle"), ("c", "server_error"), ("a", None)])


def test_a_hedges_keepalives_do_not_keep_a_silent_call_alive(site, provider):
    a = provider.model("a", silence()) + "limits.idle = 1\n"
    site.apply(a + provider.model("b", keepalives(), says("up")) + job("a", "b"))
    run = site.run("j")
    assert (story(run), hedges(run)) == ([("a", "model_idle"), ("b", None)], [("a", "b", "open")])


@pytest.mark.parametrize("keys", [{"hedge": "false"}, {"failover": '"before-tools"'}])
def test_no_hedge_where_the_job_rules_it_out(site, provider, keys):
    a = provider.model("a", calls("shell", command="true"), says("slow", after=0.6))
    site.apply(a + provider.model("b", says("no")) + job("a", "b", tools=["shell"], **keys))
    assert (site.run("j").output, provider.requests["b"]) == ("slow", [])


def test_a_cli_is_neither_hedged_nor_a_hedge(site, provider):
    cli = claude.backend(site.folder, 0.6, claude.result("from the CLI"), name="cli")
    site.apply(cli + provider.model("a", silence()) + provider.model("b", says("up")) + job("a", "cli", "b"))
    assert hedges(site.run("j")) == [("a", "b", "won")]
    site.apply(cli + provider.model("b", says("up")) + job("cli", "b"))
    assert (site.run("j").output, len(provider.requests["b"])) == ("from the CLI", 1)


def test_both_calls_are_paid_for_at_their_own_prices(site, provider):
    a = provider.model("a", silence()) + "price = { input = 1000, output = 0 }\n"
    b = provider.model("b", says("up")) + "price = { input = 100, output = 0 }\n"
    site.apply(a + b + job("a", "b", budget="{ tokens_per_day = 1000 }"))
    before = counters.read(site.store)
    run = site.run("j")
    assert (run.input_tokens, run.output_tokens, run.cost) == (20, 3, 0.011)
    added = {key: count - before.get(key, 0) for key, count in counters.read(site.store).items()}
    assert (added["cost", "j", "a"], added["cost", "j", "b"], added["hedges", "j", "a", "won"]) == (10_000, 1000, 1)
    (day,) = site.store.client.keys("headway:spent:*")
    assert site.store.client.hget(day, "tokens:j") == "23"


def test_no_hedge_that_would_spend_the_runs_budget(site, provider):
    a = provider.model("a", says("slow", after=0.6))
    site.apply(a + provider.model("b", says("no")) + job("a", "b", budget="{ tokens_per_run = 40 }"))
    run = site.run("j")
    assert (run.output, hedges(run), provider.requests["b"]) == ("slow", [("a", "b", "refused")], [])


def test_the_fleet_hedges_only_its_share(site, provider):
    go = threading.Event()
    site.apply(provider.model("a", [go, *says("slow")]) + provider.model("b", keepalives()) + job("a", "b"))
    started = [site.begin("j") for _ in range(25)]
    outcomes = sorted(hedges(site.when(run, hedges))[0][2] for run in started)
    go.set()
    assert outcomes == ["open"] * 10 + ["refused"] * 15
    assert {site.ended(run).output for run in started} == {"slow"}
    assert site.store.client.get("headway:hedge-debt") == "75"


def test_hedges_and_cool_downs_are_shown(site, provider):
    site.apply(provider.model("a", silence()) + provider.model("b", says("up")) + job("a", "b"))
    first, _, third = (site.run("j") for _ in range(3))
    assert (third.attempts[0].passed_over, hedges(third), len(provider.requests["a"])) == (["a"], [], 2)
    assert "hedged on b, which won" in site.cli("show", first.id).stdout
    assert "a is cooling down" in site.cli("show", third.id).stdout
    assert "Backend a is cooling down" in site.cli("status").stdout
    assert "Backend a is cooling down" in site.cli("why", "j").stdout
    a, b = site.json("status")["backends"]
    assert (a["cool_down"]["reason"], a["hedged"] >= 2, b["cool_down"]) == ("active_work_without_progress", True, None)
    exposed = metrics.exposition(site.store).decode()
    assert 'headway_backend_cooling{backend="a"} 1.0' in exposed
    assert 'headway_hedges_total{backend="a",job_name="j",outcome="won"}' in exposed
    assert 'headway_cool_downs_total{backend="a",job_name="j",reason="active_work_without_progress"}' in exposed


def test_why_suggests_limits_from_healthy_calls(site, provider):
    site.apply(provider.model("a", says("up", after=0.1)) + provider.model("b") + job("a", "b", hedge="true"))
    assert "hedged after 45s" in site.cli("why", "j").stdout
    for run in [site.begin("j") for _ in range(20)]:
        site.ended(run)
    said = site.cli("why", "j").stdout
    assert "20 healthy calls" in said
    assert 'limits = { idle = "' in said


def test_one_trial_brings_a_backend_back_for_all_workers(deploy, provider):
    site, go = deploy(HEADWAY_COOL_DOWN="1s"), threading.Event()
    a = provider.model("a", *[Status(401, {})] * 3, [go, *says("back")])
    jobs = job("a", "b", hedge="false") + job("a", "b", hedge="false", queue='"other"').replace("jobs.j", "jobs.k")
    site.apply(a + provider.model("b", says("spare")) + jobs)
    for worker in site.start("worker"), site.start("worker", "--queues", "other"):
        worker.logged(" ready")
    assert [story(site.run(name)) for name in "jkj"] == [[("a", "auth"), ("b", None)]] * 3
    trial = until(lambda: (run := site.when(site.begin("j"), story)).attempts[0].backend == "a" and run)
    assert story(site.run("k")) == [("b", None)]
    go.set()
    assert site.ended(trial.id).output == site.run("k").output == "back"


def test_a_jobs_last_usable_backend_is_tried_while_it_cools_down(site, provider):
    a = provider.model("a", *[REFUSAL] * 3, says("back"))
    site.apply(a + provider.model("b", *[says("spare")] * 3, REFUSAL) + job("a", "b", retries=0))
    assert [site.run("j").output for _ in range(3)] == ["spare"] * 3
    assert story(site.run("j")) == [("b", "server_error"), ("a", None)]
    assert story(site.run("j")) == [("a", None)]


def test_an_edit_of_a_backend_ends_its_cool_down(site, provider):
    rest = provider.model("b", says("spare")) + job("a", "b")
    a = provider.model("a", *[REFUSAL] * 3, says("mended"))
    site.apply(a + rest)
    assert [site.run("j").output for _ in range(3)] == ["spare"] * 3
    site.apply(a + rest + 'description = "the job alone has changed"')
    assert site.run("j").output == "spare"
    site.apply(a + "headers.X-Mended = 'yes'\n" + rest)
    assert site.run("j").output == "mended"


@pytest.mark.parametrize("cause", ["request", "key", "mcp"])
def test_a_fault_of_the_job_or_the_worker_cools_nothing_down(site, provider, cause):
    a = provider.model("a", Status(400, {})) + ('api_key_env = "NOT_SET"\n' if cause == "key" else "")
    server = f'[mcp.s]\nurl = "{provider.url}/none"\nheaders.Key = "x"\n'.replace("http:", "https:")
    tools = ["s"] if cause == "mcp" else []
    site.apply(a + provider.model("b", says("up")) + server + job("a", "b", tools=tools, retries=0))
    reason = {"request": "bad_request", "key": "auth", "mcp": "network"}[cause]
    assert [story(site.run("j"))[0] for _ in range(4)] == [("a", reason)] * 4
