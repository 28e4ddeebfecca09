import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import count, pairwise

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.backends.anthropic_events import EventAssembler
from orchestrator.backends.faults import classify
from orchestrator.backends.framing import ServerSentEvents
from orchestrator.backends.openai_chunks import ChunkAssembler
from orchestrator.config.limits import resolve
from orchestrator.core.addresses import is_local
from orchestrator.core.budget import Usage
from orchestrator.core.reasons import Failure
from orchestrator.core.text import Clip, printable
from orchestrator.core.watchdog import Watchdog
from tests.support import messages
from tests.support.provider import KEEPALIVES, calls, chunk, event, says, used


def assemble(*pieces, using=ChunkAssembler):
    watch = Watchdog(resolve({}), count().__next__)
    events, assembler = ServerSentEvents(), using(watch)
    for piece in pieces:
        for data in events.feed(piece):
            assembler.add(data)
    return assembler, watch


def test_the_official_sdk_reads_the_test_provider_as_we_do(provider):
    script = [chunk(content="Checking."), *calls("shell", command="echo é")]
    provider.model("m", script)
    client = openai.OpenAI(base_url=provider.url, api_key="unused")
    with client.chat.completions.stream(model="m", messages=[]) as stream:
        theirs = stream.get_final_completion().choices[0].message

    ours = assemble(*script)[0].reply("m", set())

    assert ours.text == theirs.content == "Checking."
    assert [(call.id, call.name, call.arguments) for call in ours.calls] == [
        (call.id, call.function.name, call.function.arguments) for call in theirs.tool_calls
    ]


@pytest.mark.parametrize("keepalive", [*KEEPALIVES, chunk(reasoning_details=[{"type": "x", "text": ""}]), chunk("")])
def test_a_keepalive_is_not_progress(keepalive):
    assert assemble(keepalive)[1].last_progress == "start"


@given(st.lists(st.integers(0, 2000)), st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_a_stream_reads_the_same_wherever_it_is_cut(cuts, newline):
    split_event = 'data: {"choices": [{"delta":\ndata: {"content": "é\u2028 "}}]}\n\n'.encode()
    whole = b"".join([split_event, *KEEPALIVES, *filter(None, says("up"))]).replace(b"\n", newline)
    pieces = [whole[start:end] for start, end in pairwise([0, *sorted(set(cuts) - {0}), None])]

    assembler, _ = assemble(*pieces)

    assert (assembler.reply("m", set()).text, assembler.usage.output_tokens) == ("é\u2028 up", 3)


def is_progress(before, piece, using=ChunkAssembler):
    return assemble(*before, piece, using=using)[1].progress_at > assemble(*before, using=using)[1].progress_at


@pytest.mark.parametrize(
    "delta", [{"reasoning": "a"}, {"reasoning_content": "a"}, {"reasoning_details": [{"data": "a"}]}]
)
def test_reasoning_is_progress_under_each_of_its_names(delta):
    assert is_progress([], chunk(**delta))


def test_only_usage_that_grew_is_progress():
    assert [is_progress([used(10, 2)], used(10, written)) for written in (1, 2, 3)] == [False, False, True]


@pytest.mark.parametrize(
    ("piece", "expected"),
    [
        *((keepalive, False) for keepalive in messages.KEEPALIVES),
        (messages.begin(0, "thinking"), False),
        (messages.begin(1, "text", text=""), False),
        (messages.delta(0, "thinking", thinking=""), False),
        (messages.delta(0, "signature", signature="old"), False),
        (messages.event("novel", delta={"type": "novel"}), False),
        (messages.delta(0, "thinking", thinking="a"), True),
        (messages.delta(0, "signature", signature="new"), True),
        (messages.begin(1, "tool_use", id="a", name="b"), True),
        (messages.stop(None, output_tokens=2), True),
    ],
)
def test_only_what_is_new_in_a_messages_stream_is_progress(piece, expected):
    before = [messages.start(), messages.begin(0, "thinking"), messages.delta(0, "signature", signature="old")]
    assert is_progress(before, piece, EventAssembler) is expected


def test_message_stop_alone_ends_a_reply():
    assembler, _ = assemble(*messages.says("up")[:-2], messages.END, using=EventAssembler)
    assert assembler.reply("m", set()).text == "up"


def test_endless_empty_blocks_do_not_fill_memory():
    with pytest.raises(Failure, match="grew past 8 MiB"):
        assemble(*(messages.begin(index, "text", text="") for index in range(9000)), using=EventAssembler)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 5}, "cost": 0.25}, (4, 5, 0.25)),
        ({"prompt_cache_hit_tokens": 4, "prompt_tokens_details": None}, (4, 0, None)),
        ({"cost": 0}, (0, 0, 0)),
        ({"cost": 0.25, "cost_details": {"upstream_inference_cost": 2}}, (0, 0, 0.25)),
        ({"cost": 0.25, "cost_details": {"upstream_inference_cost": 2}, "is_byok": True}, (0, 0, 2.25)),
        ({"cost": {"total": 1}}, (0, 0, None)),
    ],
)
def test_cached_tokens_and_a_provider_s_cost_are_passed_on(more, expected):
    reported = event({"usage": {"prompt_tokens": 10, "completion_tokens": 3} | more})
    assert assemble(reported, used(10, 3))[0].usage == Usage(10, 3, *expected)


def fragment(arguments, name=None, **where):
    return chunk(tool_calls=[{**where, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment("[", "a", index=0), fragment("[", "b", index=1), fragment("1]", index=0), fragment("2]", index=1)],
        [fragment("[", "a", id="x"), fragment("[", "b", id="y"), fragment("1]", id="x"), fragment("2]")],
        [fragment("[1]", "a", index=0, id="x"), fragment("[2]", "b", index=0, id="y")],
    ],
    ids=["by index", "by id or last", "every index is 0"],
)
def test_fragments_find_their_call(fragments):
    reply = assemble(*fragments, chunk("stop"))[0].reply("m", set())
    assert [(call.name, call.arguments) for call in reply.calls] == [("a", "[1]"), ("b", "[2]")]


@pytest.mark.parametrize(
    ("status", "error", "reason"),
    [
        (429, {"code": "insufficient_quota"}, "billing"),
        (429, {"status": "RESOURCE_EXHAUSTED", "message": "check your plan and billing; quota"}, "rate_limit"),
        (400, {"type": "invalid_request_error", "message": "Your credit balance is too low"}, "billing"),
        (402, {}, "billing"),
        (400, {"code": "context_length_exceeded"}, "context_overflow"),
        (400, {"type": "exceed_context_size_error"}, "context_overflow"),
        (None, {"type": "permission_error"}, "auth"),
        (400, {"message": "prompt is too long: 300000 tokens"}, "context_overflow"),
        (400, {"details": [{"reason": "API_KEY_INVALID"}]}, "auth"),
        (404, {"message": "no such model"}, "bad_request"),
        (529, {}, "overloaded"),
        (502, "<html>", "server_error"),
        (None, {"code": 429}, "rate_limit"),
        (None, "boom", "server_error"),
    ],
)
def test_errors_are_classified_by_code_before_words(status, error, reason):
    assert classify(status, json.dumps({"error": error})).reason == reason


def test_every_way_to_ask_for_a_wait_is_read():
    date = format_datetime(datetime.now(UTC) + timedelta(minutes=10), usegmt=True)
    assert classify(429, "", {"retry-after-ms": "1500", "retry-after": "2"}).retry_after == 1.5
    assert classify(429, '[{"error": {"details": [{"retryDelay": "7s"}]}}]').retry_after == 7
    assert classify(429, "", {"retry-after": date}).retry_after == pytest.approx(600, abs=60)
    assert classify(429, "", {"retry-after": "nan"}).retry_after is None
    assert classify(429, "", {"retry-after": f"1 Jan {10**20} 00:00:00 GMT"}).retry_after is None


def test_which_endpoints_are_local():
    local = ["localhost", "127.0.0.1:8080", "[::1]", "10.1.2.3", "192.168.0.9", "Mac.local"]
    remote = ["llm.example.com", "8.8.8.8", "localhost.example.com"]
    assert [host for host in local + remote if is_local(f"http://{host}/v1")] == local


@given(st.lists(st.text("abc", max_size=30)))
def test_a_clip_keeps_the_head_and_the_tail(pieces):
    clip, whole = Clip(20), "".join(pieces)
    for piece in pieces:
        clip.add(piece.encode())
    cut = len(whole) - 20
    assert clip.text() == (whole if cut <= 0 else f"{whole[:10]}\n[… {cut:,} bytes cut …]\n{whole[-10:]}")


def test_control_characters_are_spelled_out():
    assert printable("a\x1b[2J\rb\x9b\u202e\r\n\tc") == "a\\x1b[2J\\rb\\x9b\\u202e\n\tc"
