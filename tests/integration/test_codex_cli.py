"""The codex-cli backend against a stand-in that prints what Codex prints."""

import tomllib
from itertools import pairwise

import pytest

from orchestrator.config.loader import load_fleet
from orchestrator.core.journal import UNKNOWN, exchanges
from orchestrator.runtime.local import perform
from tests.support import codex
from tests.support.codex import command_ended, command_started, completed, error, failed, item, message

DONE = message("done"), completed()


@pytest.fixture
def play(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))

    def run(*steps, backend="", more=""):
        job = f'{backend}\n[jobs.j]\nprompt = "Check."\nbackends = ["codex"]\nretries = 0\n{more}'
        (tmp_path / "f.toml").write_text(codex.backend(tmp_path, *steps) + job)
        return perform(load_fleet(tmp_path / "f.toml").jobs["j"], lambda *_: None)

    return run


def settings(folder):
    words = pairwise(codex.invocation(folder)["argv"])
    pairs = (setting.split("=", 1) for option, setting in words if option == "--config")
    return {key: tomllib.loads(f"value = {value}")["value"] for key, value in pairs}


def test_it_gets_its_own_key_and_no_shell_unless_listed(play, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "its-own")

    run = play(error("Reconnecting"), {"type": "novel", "item": 7}, *DONE, backend='api_key_env = "MY_KEY"').run

    seen, given = codex.invocation(tmp_path), settings(tmp_path)
    assert (run.output, seen["prompt"], seen["env"]["CODEX_API_KEY"]) == ("done", "Check.", "its-own")
    assert "MY_KEY" not in seen["env"]
    assert "its-own" not in str(seen["argv"])
    assert (given["features.shell_tool"], given["sandbox_mode"]) == (False, "read-only")


def test_no_timer_of_its_own_cuts_a_child_job_short(play, tmp_path):
    play(*DONE, more='tools = ["child"]\nlimits.hard = "2d"\n[jobs.child]\ncommand = "true"')
    assert settings(tmp_path)["mcp_servers"]["headway"]["tool_timeout_sec"] > 2 * 86400


@pytest.mark.parametrize("option", ['-c", "', "-c", "--config="])
def test_a_provider_named_in_args_keeps_its_place_and_loses_its_retries(play, tmp_path, option):
    play(*DONE, backend=f'args = ["--sandbox", "read-only", "{option}model_provider=mine"]')
    given = settings(tmp_path)
    assert given["model_providers.mine.request_max_retries"] == 0
    assert "model_provider" not in given


def test_the_shell_is_not_served_so_no_call_gets_round_the_sandbox(play, tmp_path):
    calls = {"served": "shell", "arguments": {"command": "touch outside"}}, {"served": "listed"}
    play(*calls, *DONE, more='tools = ["shell", "listed"]\n[tools.listed]\ncommand = ["touch", "listed"]')
    assert ((tmp_path / "outside").exists(), (tmp_path / "listed").exists()) == (False, True)


@pytest.mark.parametrize(("exempt", "passed"), [("", "127.0.0.1"), ("a.test", "a.test,127.0.0.1"), ("*", "*")])
def test_no_proxy_gains_the_tool_server_and_loses_nothing(play, tmp_path, exempt, passed):
    play(*DONE, backend=f'env = {{ no_proxy = "{exempt}", NO_PROXY = "" }}')
    assert codex.invocation(tmp_path)["env"]["NO_PROXY"] == passed


def test_a_base_url_with_a_login_stays_out_of_its_arguments(play):
    run = play(*DONE, backend='env.OPENAI_BASE_URL = "http://me:hunter2@127.0.0.1/v1"').run
    assert run.reason == "setup"
    assert "hunter2" not in run.detail


def test_a_project_s_servers_are_turned_off_in_a_workdir_under_the_home(play, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "repo/.codex").mkdir(parents=True)
    (tmp_path / "repo/.codex/config.toml").write_text('mcp_servers.theirs.command = "serve"')
    play(*DONE, more='workdir = "~/repo"')
    assert settings(tmp_path)["mcp_servers"]["theirs"]["enabled"] is False


def test_a_broken_config_file_is_named(play, tmp_path):
    (tmp_path / "config.toml").write_text("model =")
    run = play(*DONE).run
    assert run.reason == "setup"
    assert "config.toml" in run.detail


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (failed("unexpected status 503 Service Unavailable: try later"), "overloaded"),
        (failed("Quota exceeded. Check your plan and billing details."), "billing"),
        (failed("Codex ran out of room in the model's context window."), "context_overflow"),
        (failed("Connection failed: error sending request"), "network"),
        (completed(), "empty_answer"),
        (message("half"), "exit_status"),
    ],
)
def test_exit_status_zero_is_not_enough_for_success(play, last, reason):
    assert play(last).run.reason == reason


def test_what_it_said_before_a_call_is_not_its_answer(play):
    steps = message("I will look."), command_started("a", "ls"), command_ended("a", ""), completed()
    assert play(*steps).run.reason == "empty_answer"


def test_silence_and_error_lines_are_judged_by_progress_alone(play):
    run = play(0.5, {"for_ever": [error("Reconnecting")]}, more="limits = { idle = 0.1, progress = 0.8 }").run
    assert run.reason == "active_work_without_progress"
    assert not run.spend.cost_known


def test_a_hung_command_is_on_the_clock_while_others_come_and_go(play):
    steps = command_started("a", "ssh"), command_started("b", "ls"), command_ended("b", "x"), 600
    assert play(*steps, more="limits.tool = 0.3").run.reason == "blocked_tool_call"


def test_calls_are_journalled_and_one_left_open_stays_unknown(play):
    patch = item("completed", "file_change", "c", changes=[{"path": "x"}], status="completed")
    trial = play(command_started("a", "ssh"), command_started("b", "ls"), command_ended("b", "no", 2), patch, *DONE)
    assert trial.run.state == "succeeded"
    assert [(reply.calls[0].name, result) for reply, (result,) in exchanges(trial.journal)] == [
        ("shell", UNKNOWN),
        ("shell", "Error: exit status 2\nno"),
        ("apply_patch", "(completed, no output)"),
    ]


def test_rounds_of_calls_count_as_turns(play):
    rounds = [step for call in "ab" for step in (command_started(call, call), command_ended(call, call))]
    assert play(*rounds, *DONE, more="limits.turns = 3").run.state == "succeeded"
    assert play(*rounds, *DONE, more="limits.turns = 2").run.reason == "turn_limit"


def test_usage_is_priced_with_its_cached_part(play):
    used = completed(input_tokens=1000, cached_input_tokens=600, output_tokens=50)
    spend = play(message("done"), used, backend="price = { input = 10, output = 100, cache_read = 1 }").run.spend
    assert (spend.input_tokens, spend.output_tokens, spend.cost) == (1000, 50, pytest.approx(0.0096))
