"""Each stated limit, far exceeded, with less memory than it would take to hold the input."""

import itertools
import json
import os
import re
import subprocess
import sys

import pytest

from tests.support.deployment import BIN
from tests.support.provider import calls, chunk, says

MIB = 2**20
CAP, FLOOD = 384 * MIB, 512 * MIB
FLOODS = f"echo first; head -c {FLOOD} /dev/zero; echo last"
AGENT = '[jobs.j]\nprompt = "Check."\nbackends = ["m"]\ntools = ["shell"]\nretries = 0\n'

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mapped memory toward the cap")


def capped(*argv):
    script = f'ulimit -d {CAP // 1024} && exec "$@"'
    return subprocess.run(["/bin/sh", "-c", script, "sh", *argv], capture_output=True, text=True)


@pytest.fixture
def attempt(tmp_path):
    def run(jobs_file):
        (tmp_path / "headway.toml").write_text(jobs_file)
        done = capped(BIN / "headway", "try", "j", "--json")
        assert done.stdout, done.stderr
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout)

    return run


def assert_cut(text, kept, whole):
    head, cut, tail = re.split(r"\n\[… ([\d,]+) bytes cut …\]\n", text)
    assert (head[:6], tail[-5:]) == ("first\n", "last\n")
    assert (len(head + tail), int(cut.replace(",", ""))) == (kept, whole - kept)


def test_the_cap_holds():
    assert "MemoryError" in capped(sys.executable, "-Sc", f"bytearray({FLOOD})").stderr


@pytest.mark.parametrize(("name", "limit"), [("headway.toml", "16 MiB"), ("prompt.md", "1 MiB")])
def test_a_huge_file_is_refused_unread(tmp_path, name, limit):
    job = AGENT.replace('prompt = "Check."', 'prompt_file = "prompt.md"')
    (tmp_path / "headway.toml").write_text(f'[backends.m]\nkind = "claude-cli"\n{job}')
    (tmp_path / name).touch()
    os.truncate(tmp_path / name, FLOOD)

    done = capped(BIN / "headway", "check")

    assert (done.returncode, f"{name} is larger than the limit of {limit}" in done.stderr) == (2, True), done.stderr


def test_a_billion_jobs_are_refused_before_any_is_made(tmp_path):
    values = json.dumps([str(number) for number in range(1000)])
    text = f'[jobs.j]\ncommand = "true"\nfor_each = {{ a = {values}, b = {values}, c = {values} }}'
    (tmp_path / "headway.toml").write_text(text)

    done = capped(BIN / "headway", "check")

    assert (done.returncode, "more than 50,000 jobs" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("piece", "reason", "detail"),
    [
        (b"data: " + b"x" * MIB, "server_error", "longer than 16 MiB"),
        (b"data: " + b"x" * MIB + b"\n", "server_error", "longer than 16 MiB"),
        (chunk(content="x" * MIB), "incomplete_answer", "grew past 8 MiB"),
    ],
    ids=["line", "event", "reply"],
)
def test_an_endless_part_of_a_stream_fails_the_attempt(attempt, provider, piece, reason, detail):
    run = attempt(provider.model("m", [itertools.repeat(piece)]) + AGENT)
    assert (run["state"], run["reason"], detail in run["detail"]) == ("failed", reason, True)


def test_an_endless_line_of_a_cli_fails_the_attempt(attempt):
    backend = '[backends.m]\nkind = "claude-cli"\nexecutable = "/bin/sh"\nargs = ["-c", "exec cat /dev/zero"]\n'
    run = attempt(backend + AGENT)
    assert (run["state"], run["reason"], "longer than 16 MiB" in run["detail"]) == ("failed", "server_error", True)


def test_a_tool_s_output_and_an_answer_are_cut_with_a_mark(attempt, provider):
    answer = f"first\n{'x' * 7 * MIB}last\n"
    run = attempt(provider.model("m", calls("shell", command=FLOODS), says(answer)) + AGENT)

    assert run["state"] == "succeeded"
    assert_cut(provider.asked("m", 2).tool_results[0], 32 * 1024, FLOOD + len("first\nlast\n"))
    assert_cut(run["output"], MIB, len(answer))


def test_a_command_s_output_is_cut_with_a_mark(attempt):
    run = attempt(f'[jobs.j]\ncommand = "{FLOODS}"')

    assert run["state"] == "succeeded"
    assert_cut(run["output"], 64 * 1024, FLOOD + len("first\nlast\n"))


def test_a_transcript_that_passes_its_limit_fails_the_run(attempt, provider):
    wordy = [chunk(content="x" * 7 * MIB), *calls("shell", command="true")]
    backends = provider.model("m", wordy) + provider.model("spare", says("up"))
    job = AGENT.replace('["m"]', '["m", "spare"]') + "limits = { turns = 100000, repeats = 100000 }"

    run = attempt(backends + job)

    assert (run["state"], run["reason"]) == ("failed", "transcript_limit")
    assert (len(provider.requests["m"]), len(provider.requests["spare"])) == (5, 0)  # the fifth passes 32 MiB


def test_a_message_of_countless_small_values_is_refused_before_it_is_decoded(attempt, provider):
    line = b'data: {"choices": [{"delta": {"reasoning_details": [' + b"{}," * (5 * MIB) + b"{}]}}]}\n\n"
    assert "more than 500,000 parts" in attempt(provider.model("m", [line]) + AGENT)["detail"]


def test_signatures_count_toward_the_size_of_a_reply(attempt, provider):
    signed = (chunk(tool_calls=[{"index": n, "extra_content": {"s": "x" * MIB}}]) for n in itertools.count())
    assert attempt(provider.model("m", [signed]) + AGENT)["reason"] == "incomplete_answer"


def test_for_each_cannot_multiply_a_prompt_without_end(tmp_path):
    (tmp_path / "p.md").write_text("{a}" + "x" * 1_000_000)
    job = f'[jobs.j]\nprompt_file = "p.md"\nbackends = ["m"]\nfor_each.a = {list(range(1000))}'
    (tmp_path / "headway.toml").write_text('backends.m.kind = "claude-cli"\n' + job)

    assert "passes the limit of 128 MiB" in capped(BIN / "headway", "check").stderr
