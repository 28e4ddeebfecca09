"""Faults that a backend reports, and what the run does next."""

import json

import pytest

from tests.support import claude
from tests.support.deployment import free_port, story
from tests.support.provider import DONE, Status, calls, chunk, event, says
from tests.support.waiting import lines


def agent(*backends, more=""):
    return f'[jobs.agent]\nprompt = "Check web1."\nbackends = {json.dumps(backends)}\ntools = ["shell"]\n{more}\n'


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (says(" \n"), "empty_answer"),
        ([chunk(content="web1 is")], "network"),
        ([chunk(content="web1 is"), DONE], "network"),
        ([chunk(content="web1 is"), chunk("length"), DONE], "incomplete_answer"),
        ([chunk(content="web1"), event({"error": {"type": "overloaded_error"}})], "overloaded"),
        ([event({"error": {"code": "insufficient_quota"}}).rstrip()], "billing"),
        (Status(200, {"error": {"code": 502, "message": "upstream"}}), "server_error"),
        (Status(307, {}, {"Location": "/elsewhere"}), "bad_request"),
    ],
)
def test_what_is_not_a_whole_answer_is_not_success(site, provider, script, reason):
    site.apply(provider.model("a", script) + provider.model("b", says("up")) + agent("a", "b"))

    run = site.run("agent")

    assert (run.output, story(run)) == ("up", [("a", reason), ("b", None)])
    assert f"failover job=agent session={run.id}.1 backend=a reason={reason}" in site.worker.log


def test_a_refused_key_is_not_retried_and_is_not_repeated_in_the_record(site, provider):
    refusal = Status(401, {"error": {"message": "Incorrect API key: sk-test-0123456789"}})
    site.apply(provider.model("a", refusal) + 'api_key_env = "TEST_KEY"\n' + agent("a", more="retries = 3"))

    run = site.json("run", "agent", "--wait", code=1)

    assert (run["state"], run["reason"], len(provider.requests["a"])) == ("failed", "auth", 1)
    assert run["detail"] == "HTTP 401: Incorrect API key: ${TEST_KEY}"


def test_the_last_backend_is_retried_no_sooner_than_it_asks(site, provider):
    site.apply(provider.model("a", Status(429, {}, {"Retry-After": "2"}), says("up")) + agent("a"))

    assert story(site.run("agent")) == [("a", "rate_limit"), ("a", None)]
    assert provider.asked("a", 2).at - provider.asked("a").at >= 2


def test_a_backend_that_is_not_set_up_names_what_is_missing(site):
    api = 'kind = "openai"\nmodel = "m"\nbase_url = '
    site.apply(f"""
[backends.no-key]
{api}"http://127.0.0.1:{free_port()}/v1"
api_key_env = "ABSENT_KEY"
[backends.no-url]
{api}"${{ABSENT_URL}}"
[backends.no-cli]
kind = "claude-cli"
executable = "./absent"
[backends.no-server]
{api}"http://127.0.0.1:{free_port()}/v1"
{agent("no-key", "no-url", "no-cli", "no-server", more="retries = 0")}""")

    run = site.run("agent")

    assert [attempt.reason for attempt in run.attempts] == ["auth", "setup", "setup", "network"]
    for attempt, named in zip(run.attempts, ["ABSENT_KEY", "ABSENT_URL", "/absent", "127.0.0.1"], strict=True):
        assert named in attempt.detail


def test_an_agent_recovers_from_failed_and_malformed_calls(site, provider):
    malformed = {"index": 0, "id": "x", "function": {"name": "shell", "arguments": '{"command": '}}
    scripts = [calls("shell", command="echo no >&2; exit 3"), calls("shel"), [chunk("stop", tool_calls=[malformed])]]
    site.apply(provider.model("a", *scripts, says("recovered")) + agent("a"))

    assert site.run("agent").output == "recovered"
    last = provider.asked("a", 4)
    failed, unknown, broken = last.tool_results
    assert failed == "Error: exit status 3\nno"
    assert 'did you mean "shell"?' in unknown
    assert "not a JSON object" in broken
    assert len({message["tool_call_id"] for message in last.body["messages"] if message["role"] == "tool"}) == 3


def test_reasoning_is_echoed_to_its_own_backend_only(site, provider):
    thinking = [chunk(reasoning_content="private"), *calls("shell", command="true")]
    site.apply(provider.model("a", thinking, Status(500, {})) + provider.model("b", says("up")) + agent("a", "b"))
    site.run("agent")

    assert provider.asked("a", 2).body["messages"][1]["reasoning_content"] == "private"
    assert "private" not in json.dumps(provider.asked("b").body)


def test_the_turn_limit_ends_the_run_with_no_fallback(site, provider):
    models = provider.model("a", calls("shell", command="true")) + provider.model("b", says("up"))
    site.apply(models + agent("a", "b", more="limits = { turns = 3 }"))

    assert story(site.run("agent")) == [("a", "turn_limit")]
    assert len(provider.requests["a"]) == 3


def test_before_tools_gives_up_once_a_tool_has_run(site, provider):
    models = provider.model("a", Status(500, {})) + provider.model("b", calls("shell", command="true"), Status(500, {}))
    site.apply(models + provider.model("c", says("up")) + agent("a", "b", "c", more='failover = "before-tools"'))

    assert story(site.run("agent")) == [("a", "server_error"), ("b", "server_error")]


def test_a_cli_goes_on_from_another_backend_s_calls(site, provider, tmp_path):
    first = provider.model("a", calls("shell", command="echo load 0.1"), Status(503, {}))
    site.apply(first + claude.backend(tmp_path, claude.result("fine")) + agent("a", "claude"))

    assert site.run("agent").output == "fine"
    prompt = claude.invocation(tmp_path)["prompt"]
    assert prompt.startswith("Check web1.")
    assert json.loads(prompt.splitlines()[-1])["result"] == "load 0.1\n"


def test_a_command_runs_again_only_if_it_has_retries(site, tmp_path):
    site.apply("""
[defaults]
command = "echo x >> {name}; echo broken; exit 7"
[jobs.once]
for_each = { name = ["once"] }
[jobs.twice]
for_each = { name = ["twice"] }
retries = 1
""")

    once, twice = site.run("once/once"), site.run("twice/twice")

    assert (once.state, once.reason, once.detail, once.output) == ("failed", "exit_status", "exit status 7", "broken\n")
    assert (lines(tmp_path / "once"), lines(tmp_path / "twice")) == (["x"], ["x", "x"])
    assert site.cli("logs", twice.id).stdout.count("broken") == 2
