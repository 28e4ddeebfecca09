"""What holds for both CLIs."""

import sys
import uuid
from pathlib import Path

import psutil
import pytest

from orchestrator.core.journal import ToolEnd, exchanges
from orchestrator.core.reasons import Failure, Reason
from orchestrator.runtime.session import Session
from tests.real_clis.mock import KEY, READ, WRITTEN, Pings, Refuses, Says


def test_a_plain_answer_with_no_tools_on_offer(cli, mock):
    run = cli.play(Says("All is well.")).run

    (request,) = mock.requests
    assert (run.state, run.output) == ("succeeded", "All is well.")
    assert request.mentions("Check.")
    assert KEY in (request.headers.get("x-api-key") or request.headers["authorization"])
    assert not request.body.get("tools")


def test_the_shell_a_fixed_tool_and_a_child_job_work_without_the_key(cli, mock):
    job = 'tools = ["shell", "fixed", "child"]\n[tools.fixed]\ncommand = ["env"]\n[jobs.child]\ncommand = "echo 42"'

    trial = cli.play(cli.shell("env"), cli.served("fixed"), cli.served("child"), Says("done"), job=job)

    results = {reply.calls[0].name: result for reply, (result,) in exchanges(trial.journal)}
    assert (trial.run.output, list(results)) == ("done", ["shell", "fixed", "child"])
    assert all("PATH=" in results[name] and "${MOCK_KEY}" not in results[name] for name in ("shell", "fixed"))
    assert results["child"].strip() == "42"
    assert mock.requests[-1].mentions("PATH=")
    assert not mock.requests[-1].mentions(KEY)
    assert (trial.run.spend.input_tokens, trial.run.spend.output_tokens) == (4 * READ, 4 * WRITTEN)
    assert trial.run.attempts[0].pulse.turns == 4


def test_a_command_that_cannot_be_put_on_record_is_not_run(cli, mock, tmp_path, monkeypatch):
    async def confirm(session):
        if session.journal:
            raise Failure(Reason.INTERNAL_ERROR, "the store says no")

    monkeypatch.setattr(Session, "confirm", confirm)

    cli.play(cli.shell("touch ran"), Says("done"), job='tools = ["shell"]')

    assert mock.requests[-1].mentions("the store says no")
    assert not (tmp_path / "ran").exists()


def test_a_hung_shell_command_is_ended_at_its_bound(cli, tmp_path):
    mark = uuid.uuid4().hex
    hang = cli.shell(f"touch began; sh -c 'sleep 600; :' {mark}")

    trial = cli.play(hang, Says("It hangs."), job='tools = ["shell"]\nlimits.tool = 2')

    # Claude Code is given the bound, and tells the model if it is quick enough. Codex has no such setting.
    told = cli.name == "claude" and any(isinstance(e, ToolEnd) and "timed out" in e.output for e in trial.journal)
    assert trial.run.reason == (None if told else "blocked_tool_call")
    assert (tmp_path / "began").exists()
    assert not [p for p in psutil.process_iter(["cmdline"]) if mark in " ".join(p.info["cmdline"] or ())]


def test_a_hung_mcp_tool_is_ended_and_the_model_is_told(cli, mock):
    server = f'[mcp.slow]\ncommand = ["{sys.executable}", "-S", "{Path(__file__).with_name("hung_server.py")}"]'
    job = f'tools = ["slow"]\nlimits.tools.slow__hang = 0.3\n{server}'

    run = cli.play(cli.served("slow__hang"), Says("It hangs."), job=job).run

    assert run.output == "It hangs."
    assert mock.requests[-1].mentions("outlasted its bound")


def test_a_stream_of_only_pings_is_not_progress(cli, mock):
    run = cli.play(Pings(), job="limits.progress = 4").run
    assert run.reason == "active_work_without_progress"
    assert len(mock.requests) == 1


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [(Refuses(401, "authentication_error"), "auth"), (Refuses(429, "rate_limit_error"), "rate_limit")],
)
def test_a_refusal_is_classified_and_not_retried(cli, mock, refusal, reason):
    assert cli.play(refusal).run.reason == reason
    assert len(mock.requests) == 1
