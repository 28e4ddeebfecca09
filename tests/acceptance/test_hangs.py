"""Hangs are ended, and healthy work is not."""

import itertools
import json
from datetime import UTC, datetime

import psutil
import pytest

from orchestrator.core.journal import NOT_RUN, UNKNOWN, Reply, ToolEnd, ToolStart
from tests.support import claude
from tests.support.deployment import story
from tests.support.provider import DONE, calls, chunk, event, keepalives, says, silence, steadily
from tests.support.waiting import alive, lines, pids, until


def agent(limits, backends=("primary", "fallback"), more=""):
    return f"""
[jobs.agent]
prompt = "Check web1."
backends = {json.dumps(backends)}
tools = ["shell"]
limits = {{ {limits} }}
{more}
"""


def due_now():
    return f"at = {datetime.now(UTC).isoformat()}"


@pytest.fixture
def fallback(provider):
    return provider.model("fallback", says("web1 answers"))


def test_a_scheduled_stream_of_keepalives_is_ended_at_twice_idle(site, provider, fallback):
    site.apply(provider.model("primary", keepalives()) + fallback + agent('idle = "750ms"', more=due_now()))

    run = site.ended(site.first_run("agent"))

    assert (run.state, run.output, run.trigger) == ("succeeded", "web1 answers", "schedule")
    assert story(run) == [("primary", "active_work_without_progress"), ("fallback", None)]
    stalled, answered = run.attempts
    assert (stalled.detected_by, stalled.detail) == ("worker", "alive, but without progress for 1.5s")
    assert stalled.worked >= 1.5
    assert stalled.task_id != answered.task_id
    until(lambda: provider.asked("primary").closed, "the stalled stream to be closed")
    (line,) = [line for line in site.worker.log.splitlines() if stalled.task_id in line]
    for part in ("stall job=agent", "reason=active_work_without_progress", "last_progress=start", "active_tool=-"):
        assert part in line
    assert 'action="fail over to fallback"' in line


def test_a_scheduled_probe_whose_cli_hangs_in_a_tool_is_ended_at_the_bound(site, provider, tmp_path):
    cli = claude.backend(
        tmp_path,
        claude.tool_use("toolu_1", "ssh web1 true"),
        {"spawn": "echo $$ >> pids; exec sleep 600"},
        {"for_ever": [claude.heartbeat("toolu_1")]},
    )
    # The fallback takes longer than the tool's bound, and than what is left of `soft`.
    fallback = provider.model("fallback", says("web1 answers", after=2))
    limits = 'tool = "1500ms", soft = "3s", extend = "1ms"'
    site.apply(cli + fallback + agent(limits, ["claude", "fallback"], due_now()))

    asked = provider.asked("fallback")
    assert not any(map(alive, [*pids(tmp_path / "pids", 1), claude.invocation(tmp_path)["pid"]]))
    run = site.ended(site.first_run("agent"))

    assert (run.state, story(run)) == ("succeeded", [("claude", "blocked_tool_call"), ("fallback", None)])
    assert run.attempts[0].detail == "tool shell outlasted its bound of 1.5s"
    assert run.attempts[0].pulse.tool_age >= 1.5
    assert run.attempts[0].pulse.last_progress == "tool_start"
    assert asked.tool_results == [UNKNOWN]
    assert "active_tool=shell" in next(line for line in site.worker.log.splitlines() if f"{run.id}.1" in line)


def test_usage_and_a_tool_name_that_only_repeat_are_not_progress(site, provider, fallback):
    usage = event({"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 1}})
    name = chunk(tool_calls=[{"index": 0, "id": "a", "function": {"name": "shell"}}])
    site.apply(provider.model("primary", [itertools.cycle([usage, name, 0.05])]) + fallback + agent("idle = 0.5"))

    assert story(site.run("agent")) == [("primary", "active_work_without_progress"), ("fallback", None)]


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning_content": "hm"},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "opaque"}]},
        {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "shell", "arguments": " "}}]},
    ],
    ids=["reasoning", "hidden reasoning", "tool-call fragments"],
)
def test_work_that_shows_no_content_lives_past_the_progress_limit(site, provider, fallback, delta):
    working = [*steadily(chunk(**delta), 2), *says("done")]
    site.apply(provider.model("primary", working, says("done")) + fallback + agent("progress = 1"))

    run = site.run("agent")

    assert (run.output, story(run)) == ("done", [("primary", None)])


def test_headers_and_then_nothing_is_model_idle(site, provider, fallback):
    site.apply(provider.model("primary", silence()) + fallback + agent("idle = 0.75"))

    assert story(site.run("agent")) == [("primary", "model_idle"), ("fallback", None)]


def test_a_cli_that_never_writes_is_model_idle(site, fallback, tmp_path):
    site.apply(claude.backend(tmp_path, 600) + fallback + agent("idle = 1", ["claude", "fallback"]))

    assert story(site.run("agent")) == [("claude", "model_idle"), ("fallback", None)]


def test_a_cli_that_forwards_only_pings_makes_no_progress(site, fallback, tmp_path):
    empty = claude.stream("content_block_delta", delta={"type": "text_delta", "text": ""})
    cli = claude.backend(tmp_path, {"for_ever": [claude.stream("ping"), empty, claude.heartbeat("none")]})
    site.apply(cli + fallback + agent("idle = 1", ["claude", "fallback"]))

    assert story(site.run("agent")) == [("claude", "active_work_without_progress"), ("fallback", None)]


def test_a_silent_tool_inside_its_bound_outlives_every_other_clock(site, provider, fallback):
    primary = provider.model("primary", calls("shell", command="sleep 4; echo up"), says("done"))
    site.apply(primary + fallback + agent("idle = 0.5, soft = 1, tool = 20"))

    assert story(site.run("agent")) == [("primary", None)]
    assert provider.asked("primary", 2).tool_results == ["up\n"]


def test_a_tool_that_overruns_is_killed_however_much_it_prints_and_the_model_goes_on(site, provider, tmp_path):
    chatty = "echo $$ > pids; while :; do echo working; sleep 0.05; done"
    primary = provider.model("primary", calls("shell", command=chatty), says("web1 hangs"))
    site.apply(primary + agent("tool = 60, tools = { shell = 1 }", ["primary"]))

    run = site.run("agent")

    assert (run.output, story(run)) == ("web1 hangs", [("primary", None)])
    assert "outlasted its bound of 1s and was killed" in provider.asked("primary", 2).tool_results[0]
    assert not alive(*pids(tmp_path / "pids", 1))
    assert 'action="kill the tool and tell the model"' in site.worker.log


def test_steady_progress_passes_the_soft_deadline(site, provider, fallback):
    primary = provider.model("primary", [*steadily(chunk(content="."), 2), chunk("stop"), DONE])
    site.apply(primary + fallback + agent("soft = 0.5, extend = 1"))

    assert story(site.run("agent")) == [("primary", None)]


def test_steady_progress_is_stopped_at_the_hard_deadline_with_no_fallback(site, provider, fallback):
    site.apply(provider.model("primary", steadily(chunk(content="."), 60)) + fallback + agent("hard = 1"))

    run = site.run("agent")

    assert (run.state, run.reason, story(run)) == ("failed", "hard_deadline", [("primary", "hard_deadline")])
    assert run.output.startswith("..")
    assert provider.requests["fallback"] == []


def test_the_hard_deadline_counts_all_attempts(site, provider):
    models = provider.model("primary", silence()) + provider.model("fallback", steadily(chunk(content="."), 2.5))
    site.apply(models + agent("idle = 1.5, hard = 3"))

    assert story(site.run("agent")) == [("primary", "model_idle"), ("fallback", "hard_deadline")]


def test_the_fallback_of_a_spent_soft_deadline_has_fresh_clocks(site, provider):
    models = provider.model("primary", keepalives()) + provider.model("fallback", says("done", after=3))
    site.apply(models + agent("soft = 4, extend = 0.1"))

    assert story(site.run("agent")) == [("primary", "soft_deadline"), ("fallback", None)]


def test_a_cli_that_gives_its_result_and_never_exits_has_succeeded(site, provider, fallback, tmp_path):
    cli = claude.backend(tmp_path, {"spawn": "echo $$ >> pids; exec sleep 600"}, claude.result("all well"), 600)
    site.apply(cli + fallback + agent("idle = 1", ["claude", "fallback"]))

    run = site.run("agent")

    assert (run.output, story(run)) == ("all well", [("claude", None)])
    assert not any(map(alive, [*pids(tmp_path / "pids", 1), claude.invocation(tmp_path)["pid"]]))


def test_of_six_runs_only_the_quiet_one_is_stopped_and_its_transcript_is_kept(site, provider):
    def model(request):
        if not request.tool_results:
            return calls("shell", command="echo checked")
        quiet = request.body["messages"][0]["content"] == "4"
        return silence() if quiet else [*steadily(chunk(content="."), 2), chunk("stop"), DONE]

    job = '[jobs.six]\nfor_each = { n = [1, 2, 3, 4, 5, 6] }\nprompt = "{n}"\nbackends = ["m"]\ntools = ["shell"]\n'
    site.apply(provider.model("m", model) + job + "retries = 0\nlimits = { idle = 1 }")

    ended = [site.ended(run) for run in [site.begin(f"six/{n}") for n in range(1, 7)]]

    assert [run.reason for run in ended] == [None, None, None, "model_idle", None, None]
    journal = site.journal(ended[3].id)
    assert [type(entry) for entry in journal] == [Reply, ToolStart, ToolEnd]
    assert journal[-1].output == "checked\n"


def test_a_tool_that_ran_before_a_stall_is_not_run_again(site, provider, fallback, tmp_path):
    primary = provider.model("primary", calls("shell", command="echo x >> done; echo noted"), keepalives())
    site.apply(primary + fallback + agent("idle = 0.5"))

    assert site.run("agent").state == "succeeded"
    assert lines(tmp_path / "done") == ["x"]
    assert provider.asked("fallback").tool_results == ["noted\n"]
    assert NOT_RUN not in str(provider.asked("fallback").body)


def test_a_flood_of_output_is_cut_in_the_middle_and_holds_up_no_other_run(site, provider):
    flood = r"echo first; printf '\377\376'; head -c 2000000000 /dev/zero; echo last"
    models = provider.model("primary", calls("shell", command=flood), says("done"))
    models += provider.model("endless", [b"data: {", itertools.cycle([b"x" * 2**16, 0])])
    models += provider.model("steady", [*steadily(chunk(content="."), 2), chunk("stop"), DONE])
    others = """
[jobs.line]
prompt = "x"
backends = ["endless"]
retries = 0
[jobs.bystander]
prompt = "x"
backends = ["steady"]
limits = { idle = 1 }
"""
    site.apply(models + agent("", ["primary"]) + others)
    worker = psutil.Process(site.worker.pid)
    sizes = [worker.memory_info().rss]
    started = [site.begin(job) for job in ("agent", "line", "bystander")]

    until(lambda: sizes.append(worker.memory_info().rss) or all(site.get(run).ended for run in started), timeout=90)

    flooded, line, bystander = map(site.get, started)
    (output,) = provider.asked("primary", 2).tool_results
    assert flooded.state == "succeeded"
    assert output.startswith("first\n\ufffd\ufffd")
    assert output.endswith("last\n")
    assert "1,999,967,245 bytes cut" in output
    assert (line.reason, "longer than 16 MiB" in line.detail) == ("server_error", True)
    assert story(bystander) == [("steady", None)]
    assert max(sizes) - sizes[0] < 100 * 2**20
