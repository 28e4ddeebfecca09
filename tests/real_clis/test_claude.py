import json

from orchestrator.core.journal import exchanges
from tests.real_clis.mock import READ, WRITTEN, Calls, Says


def test_a_stored_login_is_used(claude, mock):
    login = {"accessToken": "stored-token", "refreshToken": "unused", "expiresAt": 2**42, "scopes": ["user:inference"]}
    claude.store(".claude/.credentials.json", json.dumps({"claudeAiOauth": login}))

    assert claude.play(Says("done"), key=False).run.output == "done"
    assert mock.requests[0].headers["authorization"] == "Bearer stored-token"


def test_a_sub_agent_s_calls_and_tokens_are_counted(claude):
    delegate = Calls("Agent", {"description": "Look", "prompt": "Look.", "subagent_type": "general-purpose"})
    turns = delegate, claude.shell("echo inner"), Says("Looked."), Says("done")

    trial = claude.play(*turns, job='tools = ["shell"]', args=["--tools", "Agent,Bash"])

    (_, (outer,)), (_, (inner,)) = exchanges(trial.journal)
    assert (trial.run.output, inner) == ("done", "inner")
    assert "Looked." in outer
    assert (trial.run.spend.input_tokens, trial.run.spend.output_tokens) == (4 * READ, 4 * WRITTEN)


def test_it_stops_itself_at_the_cost_budget(claude, mock):
    job = 'tools = ["shell"]\nbudget.cost_per_run = 0.00001\n[backends.cli.price]\ninput = 0\noutput = 0'

    run = claude.play(claude.shell("true"), job=job).run

    assert (run.reason, len(mock.requests)) == ("budget", 1)
    assert "cost_per_run" in run.detail
    assert run.spend.cost_known
    assert run.spend.cost > 0.00001
