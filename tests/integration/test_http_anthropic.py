"""What only the Messages API has: blocks, thinking, the prompt cache and paused turns."""

from contextlib import closing

import anthropic
import pytest

from tests.support import claude
from tests.support.kinds import try_job
from tests.support.messages import (
    END,
    Messages,
    calls,
    delta,
    error,
    event,
    pings,
    reply,
    says,
    stop,
    text,
    thinking,
    tool_use,
    whole,
)
from tests.support.provider import Status


@pytest.fixture
def server():
    with closing(Messages()) as made:
        yield made


@pytest.fixture
def play(server, tmp_path):
    return lambda *scripts, keys="", more="": try_job(tmp_path, server.model("a", *scripts) + keys, more).run


def ask_the_sdk(server, script):
    server.model("sdk", script)
    asked = {
        "model": "sdk",
        "max_tokens": 9,
        "messages": [{"role": "user", "content": [{"type": "text", "text": "?"}]}],
    }
    client = anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), api_key="unused", max_retries=0)
    with client, client.messages.stream(**asked) as stream:
        return stream.get_final_message()


def test_a_turn_goes_back_as_the_official_sdk_reads_it(server, play):
    cited = {"type": "web_search_result_location", "url": "u", "title": "t", "cited_text": "c", "encrypted_index": "i"}
    script = reply(
        thinking("Look first.", "c2lnbmVk"),
        whole("redacted_thinking", data="aGlkZGVu"),
        tool_use("web_search", {"query": "web1"}, id="srvtoolu_1", kind="server_tool_use"),
        whole("web_search_tool_result", tool_use_id="srvtoolu_1", content=[]),
        text("Checking é.", meanwhile=[delta(4, "citations", citation=cited)]),
        tool_use("shell", {"command": "echo 1"}),
        thinking("", "b21pdHRlZA=="),
        tool_use("shell", "", id="toolu_02"),
        reason="tool_use",
        cache_read_input_tokens=200,
        cache_creation_input_tokens=30,
    )
    theirs = ask_the_sdk(server, script)
    anthropic.types.Message.model_validate(theirs.to_dict())

    run = play(script, Status(500, {}), keys="price = { input = 1e6, output = 0, cache_read = 0, cache_write = 2e6 }")

    _, said, results = server.asked("a", 2).body["messages"]
    assert said["content"] == [block.model_dump(exclude_none=True) for block in theirs.content]
    assert [(block["tool_use_id"], block["is_error"]) for block in results["content"]] == [
        ("toolu_01", False),
        ("toolu_02", True),
    ]
    assert (run.input_tokens, run.output_tokens) == (240, theirs.usage.output_tokens)
    assert run.cost == theirs.usage.input_tokens + 2 * theirs.usage.cache_creation_input_tokens


def test_the_official_sdk_takes_our_mid_stream_error_for_one(server, play):
    script = [*says("Web1")[:-2], event("error", error=error("api_error", "Internal")["error"])]
    with pytest.raises(anthropic.APIStatusError, match="Internal"):
        ask_the_sdk(server, script)
    assert play(script).reason == "server_error"


@pytest.mark.parametrize(
    ("keys", "marks"),
    [("", [{"type": "ephemeral"}]), ('cache = "1h"', [{"type": "ephemeral", "ttl": "1h"}]), ("cache = false", [None])],
)
def test_the_prompt_and_the_last_two_results_are_marked_for_the_cache(server, play, keys, marks):
    play(*(calls("shell", command=f"echo {n}") for n in range(3)), says("up"), keys=keys)
    ours = server.asked("a", 4).body["messages"][::2]
    assert [message["content"][-1].get("cache_control") for message in ours] == [*marks, None, *marks, *marks]


@pytest.mark.parametrize(
    ("keys", "sent", "most"),
    [
        ("", None, 32_000),
        ("thinking = true\nmax_tokens = 500", {"type": "adaptive", "display": "summarized"}, 500),
        ('thinking = "off"', {"type": "disabled"}, 32_000),
        ("thinking = 40000", {"type": "enabled", "budget_tokens": 40_000}, 48_000),
    ],
)
def test_thinking_is_asked_for_with_room_for_an_answer(server, play, keys, sent, most):
    play(says("up"), keys=keys)
    assert (server.asked("a").body.get("thinking"), server.asked("a").body["max_tokens"]) == (sent, most)


def test_a_thinking_budget_is_left_out_after_another_backend_s_turn(server, tmp_path):
    first = server.model("a", calls("shell", command="true"), Status(500, {}))
    assert try_job(tmp_path, first + server.model("b", says("up")) + "thinking = 2000").run.output == "up"
    assert "thinking" not in server.asked("b").body


def test_a_cli_s_own_tools_are_accepted_in_a_job_that_has_none(server, tmp_path):
    read = claude.tool_use("t", "", name="Read"), claude.tool_result("t", "text")
    run = try_job(tmp_path, claude.backend(tmp_path, *read) + server.model("b", says("up")), tools=()).run
    assert (run.output, server.asked("b").body["tool_choice"]) == ("up", {"type": "none"})


def test_a_paused_turn_is_handed_back_and_counts_as_a_model_call(server, play):
    search = tool_use("web_search", {"query": "web1"}, id="srvtoolu_1", kind="server_tool_use")
    pauses = reply(text("Web1 "), search, reason="pause_turn"), reply(text("is "), reason="pause_turn")

    run = play(*pauses, says("up"))

    _, said = server.asked("a", 3).body["messages"]
    assert [block["type"] for block in said["content"]] == ["text", "server_tool_use", "text"]
    assert (run.output, run.attempts[0].pulse.turns) == ("Web1 is up", 3)
    assert play(pauses[1], more="limits.turns = 2").reason == "turn_limit"


@pytest.mark.parametrize(
    ("ending", "reason", "detail"),
    [
        (stop("refusal", stop_details={"explanation": "Policy."}), "incomplete_answer", "the model refused: Policy."),
        (stop("max_tokens"), "incomplete_answer", "raise max_tokens"),
        (stop("model_context_window_exceeded"), "context_overflow", "the context window"),
    ],
    ids=["refusal", "max_tokens", "context window"],
)
def test_no_call_runs_from_a_reply_that_was_stopped(play, tmp_path, ending, reason, detail):
    run = play([*calls("shell", command="touch ran")[:-2], ending, END])
    assert (run.reason, detail in run.detail, (tmp_path / "ran").exists()) == (reason, True, False)


def test_idle_waits_while_thinking_is_omitted_or_an_argument_is_built(play):
    quiet = reply(thinking("", "signed", [0.7]), tool_use("shell", {"command": "true"}, [0.7]), reason="tool_use")
    assert play(quiet, says("up"), more="limits = { idle = 0.5, progress = 30 }").output == "up"


@pytest.mark.parametrize(
    ("block", "reason"),
    [
        (thinking("", "signed", [600]), "active_work_without_progress"),
        (tool_use("shell", {}, [pings()]), "active_work_without_progress"),
        (text("never", [600]), "model_idle"),
    ],
    ids=["thinking", "argument", "text"],
)
def test_a_quiet_block_is_still_bounded(play, block, reason):
    assert play(reply(block), more="limits.idle = 0.3").reason == reason
