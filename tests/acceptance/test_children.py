"""Jobs that call other jobs."""

from tests.support.deployment import story
from tests.support.provider import DONE, Status, calls, chunk, keepalives, says, steadily, used
from tests.support.waiting import alive, pids, until

PARENT = '[jobs.parent]\nprompt = "Delegate."\nbackends = ["boss"]\ntools = ["child"]\n'
HANGING = '[jobs.child]\ncommand = "echo $$ >> pids; sleep 600"\n'


def boss(provider, **arguments):
    return provider.model("boss", lambda request: says("done") if request.tool_results else calls("child", **arguments))


def test_children_complete_with_every_lane_at_one_and_a_single_thread(deploy, provider):
    site = deploy()
    site.apply(f"""
lanes = {{ cron = 1, "cron/a" = 1, "cron/b" = 1 }}
{boss(provider, input="look at web1")}
{provider.model("m", calls("leaf"), says("web1 is up"))}
{PARENT}lane = "cron/a"
[jobs.child]
lane = "cron/b"
prompt = "Investigate."
backends = ["m"]
tools = ["leaf"]
[jobs.leaf]
command = "echo pong"
""")
    site.start("worker", "--concurrency", "1")

    parent = site.run("parent")

    (child,), (leaf,) = site.history("child"), site.history("leaf")
    assert [run.state for run in (parent, child, leaf)] == ["succeeded"] * 3
    assert (child.parent, leaf.parent, child.trigger) == (parent.id, child.id, "parent")
    assert provider.asked("m").body["messages"][0]["content"].endswith("look at web1")
    assert (provider.asked("m", 2).tool_results, provider.asked("boss", 2).tool_results) == (["pong\n"], ["web1 is up"])
    assert parent.input_tokens == 10 + child.input_tokens == 20
    assert site.store.client.hgetall("headway:used") == {}


def test_a_child_s_lane_limit_holds_because_its_parent_takes_the_slot(site, provider, tmp_path):
    other = '[jobs.other]\nlane = "gpu"\ncommand = "true"\n'
    site.apply("lanes.gpu = 1\n" + boss(provider) + PARENT + HANGING + 'lane = "gpu"\n' + other)
    site.begin("parent")
    pids(tmp_path / "pids", 1)

    assert site.get(site.begin("other")).waiting_for == "lane"


def test_a_child_outlasts_its_parent_s_tool_bound_and_fails_over_by_itself(site, provider):
    models = provider.model("stuck", keepalives())
    models += provider.model("slow", [*steadily(chunk(content="."), 1.5), chunk("stop"), DONE])
    child = '[jobs.child]\nprompt = "x"\nbackends = ["stuck", "slow"]\nlimits.progress = 1\n'
    site.apply(boss(provider) + models + child + PARENT + "limits = { idle = 1, tool = 1 }")
    run = site.begin("parent")

    site.when(run, lambda found: found.attempts and found.attempts[0].pulse.last_progress == "content")

    assert story(site.ended(run)) == [("boss", None)]
    assert story(site.history("child")[0]) == [("stuck", "active_work_without_progress"), ("slow", None)]


def test_cancelling_the_parent_cancels_the_child(site, provider, tmp_path):
    site.apply(boss(provider) + PARENT + HANGING)
    run = site.begin("parent")
    (pid,) = pids(tmp_path / "pids", 1)

    site.cli("cancel", run)

    assert not alive(pid)
    assert site.ended(site.first_run("child")).state == "cancelled"


def test_a_child_that_is_cancelled_or_overruns_is_an_error_for_the_parent_s_model(site, provider, tmp_path):
    model = provider.model("boss", calls("child"), calls("child"), says("gave up"))
    site.apply(model + HANGING + PARENT + "limits.tools.child = 3")
    run = site.begin("parent")
    pids(tmp_path / "pids", 1)

    site.cli("cancel", site.first_run("child"))

    assert site.ended(run).output == "gave up"
    cancelled, overran = provider.asked("boss", 3).tool_results
    assert ("cancelled" in cancelled, "outlasted its bound of 3s" in overran) == (True, True)
    assert not any(map(alive, pids(tmp_path / "pids", 2)))


def test_a_lost_worker_s_child_is_not_left_running_or_run_again(deploy, provider, tmp_path):
    site = deploy(HEADWAY_LEASE="2s", HEADWAY_MONITOR_INTERVAL="200ms")
    site.apply(boss(provider) + PARENT + HANGING + "retries = 3")
    doomed, _, _ = site.start_all("worker", "monitor", "beat")
    run = site.begin("parent")
    pids(tmp_path / "pids", 1)

    doomed.crash()
    site.start("worker")

    assert story(site.ended(run)) == [("boss", "worker_lost"), ("boss", None)]
    until(lambda: [child.state for child in site.history("child")] == ["cancelled"])
    assert len(pids(tmp_path / "pids", 1)) == 1


def test_a_child_is_held_to_its_parent_s_budget_in_try_too(deploy, provider):
    site = deploy(redis=False)
    first = provider.model("boss", [used(100, 0), *calls("child")])
    spender = provider.model("m", lambda request: [used(1000, 0), *calls("shell", command="date +%N")])
    child = '[jobs.child]\nprompt = "x"\nbackends = ["m"]\ntools = ["shell"]\n'
    site.write(first + spender + child + PARENT + "budget.tokens_per_run = 2000")

    run = site.json("try", "parent", code=1)

    assert (run["reason"], run["input_tokens"], len(provider.requests["m"])) == ("budget", 2100, 2)


def test_what_a_child_spends_counts_toward_its_parent_s_day_and_once_toward_the_fleet_s(site, provider):
    models = provider.model("boss", [used(100, 0), *calls("child")], says("done")) + provider.model("m", says("ok"))
    child = '[jobs.child]\nprompt = "x"\nbackends = ["m"]\n'
    site.apply("budget.tokens_per_day = 127\n" + models + child + PARENT + "budget.tokens_per_day = 126")

    details = [site.run(job).detail for job in ("parent", "parent", "child")]

    assert details == [None, "the job's tokens_per_day is 126, and 126 are spent", None]


def test_a_child_that_is_cancelled_while_it_waits_to_retry_frees_its_parent(site, provider):
    child = '[jobs.child]\nprompt = "x"\nbackends = ["m"]\n'
    site.apply(boss(provider) + provider.model("m", Status(429, {}, {"Retry-After": "600"})) + child + PARENT)
    run = site.begin("parent")

    site.cli("cancel", site.when(site.first_run("child"), lambda found: found.waiting_for == "retry").id)

    assert site.ended(run).state == "succeeded"


def test_calling_a_failing_child_again_and_again_is_a_loop(site, provider):
    site.apply(
        provider.model("boss", calls("child")) + '[jobs.child]\ncommand = "false"\n' + PARENT + "limits.repeats = 3"
    )

    assert (site.run("parent").reason, len(site.history("child"))) == ("tool_loop", 3)
