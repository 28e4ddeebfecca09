"""The claude-cli backend against a stand-in that prints what Claude Code prints."""

import asyncio
import json

import aiohttp
import pytest

from orchestrator.config.loader import load_fleet
from orchestrator.runtime.local import LocalRun, perform
from orchestrator.runtime.services import open_services
from tests.support import claude
from tests.support.claude import result, stream, tool_result, tool_use
from tests.support.waiting import until


@pytest.fixture
def local(tmp_path):
    def prepare(*steps, more=""):
        price = "price = { input = 1, output = 1 }\n"
        job = f'[jobs.j]\nprompt = "Check."\nbackends = ["claude"]\nretries = 0\n{more}'
        (tmp_path / "f.toml").write_text(claude.backend(tmp_path, *steps) + price * ("cost_per" in more) + job)
        return load_fleet(tmp_path / "f.toml").jobs["j"]

    return prepare


@pytest.fixture
def play(local):
    return lambda *steps, **options: perform(local(*steps, **options), lambda *_: None).run


def test_it_gets_its_own_key_its_bounds_and_only_the_listed_tools(play, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "its-own")
    monkeypatch.setenv("OTHER_KEY", "not-its-own")

    run = play({"type": "novel", "message": 7}, result("first"), result("last"), more="limits.tool = 20")

    seen = claude.invocation(tmp_path)
    options = dict(zip(seen["argv"], seen["argv"][1:], strict=False))
    assert (run.output, seen["prompt"]) == ("last", "Check.")
    assert (options["--tools"], options["--permission-mode"], options["--max-turns"]) == ("", "dontAsk", "50")
    assert (seen["env"]["ANTHROPIC_API_KEY"], seen["env"]["BASH_MAX_TIMEOUT_MS"]) == ("its-own", "20000")
    assert "OTHER_KEY" not in seen["env"]


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (result("Invalid API key", is_error=True, api_error_status=401), "auth"),
        (result("Prompt is too long", is_error=True), "context_overflow"),
        (result(None, subtype="error_max_turns", is_error=True), "turn_limit"),
        (result("I was not allowed.", permission_denials=[{"tool_name": "Bash"}]), "tool_denied"),
        (result(None, subtype="error_max_budget_usd", is_error=True), "budget"),
        (result(""), "empty_answer"),
        ({"exit": 0, "stderr": ""}, "exit_status"),
    ],
)
def test_exit_status_zero_is_not_enough_for_success(play, last, reason):
    assert play(last).reason == reason


def test_a_crash_is_reported_with_what_the_cli_said(play):
    assert play({"exit": 2, "stderr": "unknown option"}).detail == "exit status 2 without a result: unknown option"


def test_a_call_is_not_charged_for_waiting_behind_another(play):
    announced = [tool_use(call, "work") for call in "abc"]
    in_turn = [step for call in "abc" for step in (1, tool_result(call, [{"type": "text", "text": "ok"}]))]
    assert play(*announced, *in_turn, result("done"), more="limits.tool = 2").state == "succeeded"


def test_a_sub_agent_is_not_bounded_but_its_calls_are(play):
    steps = [tool_use("sub", "", name="Agent"), 1.5, tool_use("inner", "ssh", message="m2", parent="sub"), 600]
    run = play(*steps, more="limits.tool = 1")
    assert (run.reason, run.attempts[0].pulse.tool) == ("blocked_tool_call", "shell")


def test_fixed_tools_are_served_to_the_cli_alone_and_run_without_its_key(local, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "its-own")
    job = local(600, more='tools = ["env"]\n[tools.env]\ncommand = ["env"]')

    async def attend():
        async with open_services(lease=60) as services:
            return await as_the_cli(LocalRun(job, services))

    async def as_the_cli(trial):
        running = asyncio.create_task(trial.complete())
        seen_file = tmp_path / "claude.steps.seen"
        await asyncio.to_thread(until, lambda: seen_file.exists() and seen_file.stat().st_size)
        seen = claude.invocation(tmp_path)
        url = json.loads(seen["argv"][-1])["mcpServers"]["headway"]["url"]
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "env"}}
        async with aiohttp.ClientSession() as client:
            stranger = await client.post(url, json=call)
            own = await client.post(
                url, json=call, headers={"Authorization": f"Bearer {seen['env']['HEADWAY_TOOL_TOKEN']}"}
            )
            answer = await own.json()
        trial.cancel()
        await running
        return stranger.status, answer["result"]["content"][0]["text"]

    refused, output = asyncio.run(attend())

    assert refused == 403
    assert "PATH=" in output
    assert "its-own" not in output


def streamed(message, read, written):
    usage = {"input_tokens": read, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
    call = tool_use(message, message, message=message)
    call["message"]["usage"] = usage | {"output_tokens": 1}
    return [
        stream("message_start", message={"id": message, "usage": call["message"]["usage"]}),
        call,
        stream("message_delta", usage=usage | {"output_tokens": written}),
        tool_result(message, "ok"),
    ]


def test_each_token_counts_once_and_the_cli_s_own_cost_is_final(play, tmp_path):
    total = {"input_tokens": 3, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 40, "output_tokens": 12}
    results = [result("done", usage=total, total_cost_usd=cost) for cost in (0.1, 0.25)]

    run = play(*streamed("a", 1, 5), *streamed("b", 2, 7), *results, more="budget.cost_per_run = 1.5")

    argv = claude.invocation(tmp_path)["argv"]
    assert (run.spend.input_tokens, run.spend.output_tokens, run.spend.cost) == (243, 12, 0.25)
    assert argv[argv.index("--max-budget-usd") + 1] == "1.5"


def test_a_token_budget_stops_the_next_model_call_but_not_the_one_that_spends_it(play):
    budget = "budget.tokens_per_run = 100"
    assert play(*streamed("a", 1, 5), result("done"), more=budget).state == "succeeded"

    run = play(*streamed("a", 1, 5), *streamed("b", 2, 7), 600, more=budget)

    assert (run.reason, run.spend.input_tokens, run.spend.cost_known) == ("budget", 243, False)


def test_half_a_character_in_a_tool_s_result_does_not_hide_the_result(local):
    trial = perform(local(tool_use("a", "cat"), tool_result("a", "cut \ud83d"), result("done")), lambda *_: None)
    assert trial.journal[2].output == "cut ?"
