"""What every kind of backend must do alike, and then what both HTTP kinds must."""

from contextlib import closing
from functools import partial

import pytest

from orchestrator.config.backend import _KEYS
from orchestrator.core.journal import UNKNOWN, ToolEnd
from tests.support import messages, provider
from tests.support.kinds import HTTP_KINDS, KINDS, OUTPUT, SECRET_THOUGHT, Codex, Http, OpenAI, try_job
from tests.support.provider import Prefill, Status


@pytest.fixture(params=KINDS)
def kind(request, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    with closing(KINDS[request.param](tmp_path)) as made:
        yield made


@pytest.fixture(params=KINDS)
def fallback(request, tmp_path):
    with closing(KINDS[request.param](tmp_path)) as made:
        yield made


@pytest.fixture
def play(kind, tmp_path):
    return lambda *moves, more="", keys="": try_job(tmp_path, kind.backend("a", *moves) + keys, more).run


only = partial(pytest.mark.parametrize, "kind", indirect=True)
over_http = only(HTTP_KINDS)


def story(run):
    return [attempt.reason for attempt in run.attempts]


def test_every_kind_that_a_file_may_name_is_tested_here():
    assert set(KINDS) == set(_KEYS)


def test_an_answer_comes_with_its_tokens_and_without_a_made_up_cost(kind, play):
    run = play(kind.says("up é"))
    assert (run.state, run.output, run.input_tokens, run.output_tokens, run.cost) == ("succeeded", "up é", 10, 3, None)
    assert "Check." in kind.heard("a")


def test_cached_tokens_count_as_input_at_their_own_price(kind, play):
    run = play(kind.uses(fresh=100, cached=900, written=50), keys="price = {input=10, output=40, cache_read=1}")
    assert (run.input_tokens, run.output_tokens, run.cost) == (1000, 50, pytest.approx(3900 / 1e6))


def test_a_call_and_its_result_are_journalled(kind, tmp_path):
    trial = try_job(tmp_path, kind.backend("a", kind.runs(), kind.says("up")))
    calls = [call.name for entry in trial.journal for call in getattr(entry, "calls", ())]
    results = [entry.output for entry in trial.journal if isinstance(entry, ToolEnd)]
    assert (trial.run.output, calls, results) == ("up", ["shell"], [OUTPUT])


def test_a_blank_answer_is_no_success(kind, play):
    assert play(kind.says(" \n")).reason == "empty_answer"


def test_an_answer_that_breaks_off_is_no_success(kind, play):
    assert play(kind.breaks_off()).reason == ("network" if isinstance(kind, Http) else "exit_status")


@pytest.mark.parametrize(
    ("status", "message", "reason"),
    [
        (401, "no", "auth"),
        (429, "no", "rate_limit"),
        (529, "no", "overloaded"),
        (400, "Your credit balance is too low", "billing"),
        (400, "prompt is too long", "context_overflow"),
    ],
)
def test_a_refusal_has_the_same_reason_everywhere(kind, play, status, message, reason):
    run = play(kind.refuses(status, message))
    assert (run.reason, message in run.detail) == (reason, True)


def test_silence_is_a_stall(kind, play):
    run = play(kind.is_silent(), more="limits.idle = 0.2")
    # Codex is silent when healthy, so only its `progress` clock runs.
    assert run.reason == ("active_work_without_progress" if isinstance(kind, Codex) else "model_idle")


def test_keepalives_are_life_but_not_progress(kind, play):
    assert play(kind.only_keeps_alive(), more="limits.progress = 1").reason == "active_work_without_progress"


def test_reasoning_is_progress(kind, play):
    assert play(kind.thinks_then_says(1.3, "up"), more="limits.progress = 1").output == "up"


def test_a_hung_tool_is_ended_and_the_model_hears_of_it(kind, tmp_path):
    backends = kind.backend("a", kind.hangs_in_tool(), kind.says("up")) + kind.backend("b", kind.says("up"))

    run = try_job(tmp_path, backends, "limits.tool = 0.2").run

    if isinstance(kind, Http):
        assert (story(run), kind.results("a")[0].startswith("Error: timed out")) == ([None], True)
    else:
        assert (story(run), kind.results("b")) == (["blocked_tool_call", None], [UNKNOWN])


def test_a_run_fails_over_in_mid_conversation(kind, fallback, tmp_path):
    """The first backend leaves ids, names and arguments that a strict server would refuse as they are."""
    first = kind.backend("a", kind.runs(), kind.calls_oddly(), kind.refuses(529))

    run = try_job(tmp_path, first + fallback.backend("b", fallback.says("up"))).run

    assert (story(run), run.output) == (["overloaded", None], "up"), run.detail
    ran, _odd = fallback.results("b")
    assert (ran, (tmp_path / "ran").read_text()) == (OUTPUT, "once\n")
    assert SECRET_THOUGHT not in fallback.heard("b")


@over_http
def test_a_retry_gets_its_own_reasoning_back(kind, tmp_path):
    busy = Status(429, {}, {"retry-after-ms": "10"})

    run = try_job(tmp_path, kind.backend("a", kind.runs(), busy, kind.says("up")), retries=1).run

    _, refused, retried = kind.server.requests["a"]
    assert (story(run), run.attempts[0].action) == (["rate_limit", None], "retry a in 10ms")
    assert retried.body == refused.body
    assert kind.heard("a").count(SECRET_THOUGHT) == (3 if isinstance(kind, OpenAI) else 2)


@over_http
def test_malformed_arguments_go_back_as_a_tool_s_error(kind, play):
    cut = [provider.chunk("stop", tool_calls=[{"function": {"name": "shell", "arguments": '{"command": "ls'}}])]
    if not isinstance(kind, OpenAI):
        cut = messages.reply(messages.tool_use("shell", '{"command": "ls'), reason="tool_use")

    assert play(cut, kind.says("up")).output == "up"
    assert kind.results("a")[0].startswith("Error: ")


@over_http
def test_an_id_that_is_used_twice_still_names_one_call(kind, play):
    run = play(kind.calls("shell", command="echo 1"), kind.calls("shell", command="echo 2"), kind.says("up"))
    assert (run.output, kind.results("a")) == ("up", ["1\n", "2\n"])


@over_http
def test_a_local_server_may_hold_its_headers_back_unless_idle_is_set(kind, play):
    assert play(Prefill(0.3, kind.says("up"))).output == "up"
    assert play(Prefill(600, kind.says("up")), more="limits.idle = 0.1").reason == "model_idle"


@over_http
def test_a_finish_reason_is_enough_whether_the_stream_then_ends_or_stays_open(kind, play):
    finished = kind.says("up")[:-1]
    assert play(finished).output == play([*finished, 600]).output == "up"


@over_http
def test_an_error_under_status_200_fails_the_attempt_and_keeps_what_was_said(kind, play):
    overloaded = messages.event("error", error={"type": "overloaded_error", "message": "Overloaded"})
    run = play([*kind.breaks_off(), overloaded, *kind.says("up")])
    assert (run.reason, run.detail, run.output) == ("overloaded", "Overloaded", "Web1 is")


@over_http
def test_an_answer_cut_by_the_token_limit_fails_but_is_paid_for(kind, play):
    ending = [provider.chunk("length"), provider.used(10, 3)]
    run = play([*kind.breaks_off(), *(ending if isinstance(kind, OpenAI) else [messages.stop("max_tokens")])])
    assert (run.reason, run.output, run.output_tokens) == ("incomplete_answer", "Web1 is", 3)


@over_http
def test_a_server_that_does_not_stream_is_understood(kind, play):
    whole = {"choices": [{"message": {"content": "up"}, "finish_reason": "stop"}]}
    if not isinstance(kind, OpenAI):
        whole = {"type": "message", "content": [{"type": "text", "text": "up"}], "stop_reason": "end_turn"}
    assert play(Status(200, whole)).output == "up"
