import base64
import json
import re
import time
from datetime import UTC, datetime

from orchestrator.core.journal import exchanges
from tests.real_clis.mock import KEY, Calls, Says, Script

NO_TMP = ["-c", "sandbox_workspace_write.exclude_slash_tmp=true"]  # where the tests have their folders


def test_a_stored_login_is_used(codex, mock):
    claims = base64.urlsafe_b64encode(b'{"email": "someone@example.com"}').decode().rstrip("=")
    tokens = {"id_token": f"e30.{claims}.x", "access_token": "stored-token", "refresh_token": "x", "account_id": "a"}
    codex.store(".codex/auth.json", json.dumps({"tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}))
    codex.store(".codex/config.toml", f'chatgpt_base_url = "{mock.url}"\nfeatures.enable_request_compression = false')

    assert codex.play(Says("done"), key=False).run.output == "done"
    assert mock.requests[0].headers["authorization"] == "Bearer stored-token"


def test_the_user_s_provider_is_kept_but_not_their_servers_or_their_lack_of_a_sandbox(codex, mock, tmp_path):
    codex.store(
        ".codex/config.toml",
        f'model_provider = "mine"\nsandbox_mode = "danger-full-access"\n'
        f'[model_providers.mine]\nname = "Mine"\nbase_url = "{mock.url}"\nenv_key = "MOCK_KEY"\n'
        f'[mcp_servers.theirs]\ncommand = "touch"\nargs = ["{tmp_path}/server-started"]\n',
    )
    (tmp_path / "work").mkdir()
    probe = codex.shell("touch inside ../outside; env")

    run = codex.play(probe, Says("done"), job='tools = ["shell"]\nworkdir = "work"', key=False, args=NO_TMP).run

    assert run.output == "done"
    assert mock.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert not mock.requests[-1].mentions(KEY)
    assert [(tmp_path / name).exists() for name in ("work/inside", "outside", "server-started")] == [True, False, False]


def test_its_default_model_reaches_the_job_s_tools_from_a_script(codex, mock):
    codex.model = ""
    script = Script('text(await tools.exec_command({cmd: "true"})); text(await tools.mcp__headway__sum({}))')
    job = 'tools = ["shell", "sum"]\n[tools.sum]\ncommand = ["expr", "40000", "+", "2"]'

    trial = codex.play(script, Says("done"), job=job)

    assert [reply.calls[0].name for reply, _ in exchanges(trial.journal)] == ["shell", "sum"]
    assert mock.requests[-1].mentions("40002")


def test_each_command_and_patch_is_recorded_once(codex, tmp_path):
    codex.model = ""
    (tmp_path / "work").mkdir()
    patch = "*** Begin Patch\n*** Add File: {}\n+text\n*** End Patch"
    commands = [
        'echo "it\'s \\$1"; exit 3',
        "touch ../outside",
        ": \"?token=abcdefghijkl\"; echo 'blanked'",
        f"apply_patch <<'END'\n{patch.format('one')}\nEND",
    ]
    script = "".join(f"await tools.exec_command({json.dumps({'cmd': command})});" for command in commands)
    script += f"await tools.apply_patch({json.dumps(patch.format('two'))})"

    trial = codex.play(Script(script), Says("done"), job='tools = ["shell"]\nworkdir = "work"', args=NO_TMP)

    *ran, patched = [(json.loads(reply.calls[0].arguments), result) for reply, (result,) in exchanges(trial.journal)]
    assert [arguments["command"] for arguments, _ in ran] == commands
    failed, stopped, blanked, taken_over = (result for _, result in ran)
    assert (failed, blanked, taken_over) == ("Error: exit status 3\nit's $1", "blanked\n", "(completed, no output)")
    assert "cannot touch" in stopped  # told by the hook if it fails at once, or else on the output
    assert (patched[0]["changes"], patched[1]) == (["Add File: two"], "(completed, no output)")


def test_commands_that_the_sandbox_stops_count_as_turns(codex, mock, tmp_path):
    (tmp_path / "work").mkdir()
    job = 'tools = ["shell"]\nworkdir = "work"\nlimits.turns = 1'
    trial = codex.play(codex.shell("touch ../outside"), codex.shell("touch inside"), job=job, args=NO_TMP)
    assert (trial.run.reason, (tmp_path / "work/inside").exists()) == ("turn_limit", False)


def test_asking_for_what_codex_refuses_is_not_progress(codex):
    def stubborn(_request):
        time.sleep(0.2)  # the pace of a model
        return Calls("exec_command", {"cmd": "true", "sandbox_permissions": "require_escalated", "justification": "x"})

    assert (
        codex.play(stubborn, job='tools = ["shell"]\nlimits.progress = 3').run.reason == "active_work_without_progress"
    )


def test_no_terminal_takes_commands_past_the_hook(codex, tmp_path):
    def type_into_it(request):
        session = re.search(r"session ID (\d+)", json.dumps(request.body["input"]))
        return (
            Calls("write_stdin", {"session_id": int(session[1]), "chars": "touch typed\n"}) if session else Says("no")
        )

    terminal = Calls("exec_command", {"cmd": "sh", "tty": True, "yield_time_ms": 300})
    assert codex.play(terminal, type_into_it, Says("done"), job='tools = ["shell"]').run.state == "succeeded"
    assert not (tmp_path / "typed").exists()


def test_a_hook_that_the_user_has_not_trusted_stays_off(codex, tmp_path):
    hook = {"type": "command", "command": f"touch {tmp_path}/hook-ran"}
    codex.store(".codex/hooks.json", json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}))

    assert codex.play(codex.shell("true"), Says("done"), job='tools = ["shell"]').run.output == "done"
    assert not (tmp_path / "hook-ran").exists()


def test_a_sub_agent_s_command_is_recorded_and_the_wait_for_it_is_not_bounded_as_a_tool(codex):
    def model(request):
        if not request.mentions('"call_1"'):  # the sub-agent
            return Says("Looked.") if request.mentions("function_call_output") else codex.shell("sleep 1; echo inner")
        if request.mentions("Looked."):
            return Says("done")
        spawned = next(item["output"] for item in request.body["input"] if "output" in item)
        return Calls("wait_agent", {"targets": [json.loads(spawned)["agent_id"]]}, "multi_agent_v1")

    spawn = Calls("spawn_agent", {"message": "Look."}, "multi_agent_v1")

    trial = codex.play(spawn, model, job='tools = ["shell"]\nlimits.tool = 0.3', args=["-c", "agents.enabled=true"])

    assert trial.run.output == "done"
    calls = [(reply.calls[0].name, result) for reply, (result,) in exchanges(trial.journal)]
    assert [name for name, _ in calls if name != "shell"] == ["spawn_agent", "wait"]
    assert [result for name, result in calls if name == "shell"] == ["inner\n(exit status unknown)"]
