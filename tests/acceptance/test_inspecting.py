"""`status`, `why`, `logs`, `show`, live progress and completion."""

import os
import pty
import subprocess
from contextlib import suppress

from tests.support.deployment import BIN
from tests.support.provider import calls, chunk, keepalives, says
from tests.support.waiting import until

HOLD = "until [ -e go ]; do sleep 0.02; done"
ESCAPE = "\x1b]0;owned\x07"


def test_status_and_why_tell_what_runs_and_what_waits_for_it(site, provider):
    site.apply(
        provider.model("m", calls("shell", command=HOLD))
        + """
[lanes]
"cron/one" = 1
[defaults]
lane = "cron/one"
[jobs.agent]
prompt = "x"
backends = ["m"]
tools = ["shell"]
[jobs.waiter]
command = "true"
[jobs.pinned]
command = "true"
queue = "gpu"
cron = "@yearly"
"""
    )
    running = site.begin("agent")
    site.when(running, lambda run: run.attempts and run.attempts[0].pulse.tool)
    site.begin("waiter")
    site.cli("pause", "pinned")

    fleet, text = site.json("status"), site.cli("status").stdout

    (session,) = fleet["sessions"]
    assert (session["run"], session["deadline_reason"]) == (running, "blocked_tool_call")
    assert {"name": "cron/one", "slots": 1, "used": 1, "waiting": 1} in fleet["lanes"]
    assert [worker["busy"] for worker in fleet["workers"]] == [1]
    for said in (
        "3 jobs on 1 worker: 1 running, 1 waiting",
        "in tool shell",
        "of 1m30s",
        "waiting: lane",
        "Queue gpu: no worker",
    ):
        assert said in text
    assert "lane cron/one is full at 1, held by agent (running)" in site.cli("why", "waiter").stdout
    assert "is paused; `headway resume pinned`" in site.cli("why", "pinned").stdout
    site.cli("resume", "pinned")


def test_why_explains_skipped_slots(site):
    site.apply(f'[jobs.slow]\nevery = "600ms"\ncommand = "{HOLD}"')
    until(lambda: len(site.history("slow")) > 2)

    said = site.cli("why", "slow").stdout

    blocker = site.first_run("slow")
    assert f"Run {blocker} is running" in said
    assert f'run {blocker} had not ended, and overlap is "skip"' in said


def test_show_draws_the_timeline_and_logs_the_transcript_as_plain_text(site, provider):
    pausing = [chunk(content=f"Looking{ESCAPE}"), 1.2, *calls("shell", command=f"sleep 0.3; echo 'load {ESCAPE}'")]
    models = provider.model("a", pausing, keepalives()) + provider.model("b", says(f"fine {ESCAPE}"))
    site.apply(models + '[jobs.j]\nprompt = "x"\nbackends = ["a", "b"]\ntools = ["shell"]\nlimits.progress = 2.5')
    run = site.run("j").id

    shown, logged = site.cli("show", run[:6]).stdout, site.cli("logs", f"{run}.1").stdout

    chart = next(line for line in shown.splitlines() if line.startswith("1 a"))
    assert "".join(dict.fromkeys(chart.split()[-1].lstrip("·█"))).replace("█", "") == "░▒✗"
    story = [
        "attempt 1 starts on a",
        "no progress for 1.",
        "tool shell",
        "no progress for 2.",
        "fail over to b",
        "fine",
    ]
    assert [shown.index(part) for part in story] == sorted(shown.index(part) for part in story)
    assert [line.split()[0] for line in logged.splitlines() if line] == [
        "Looking\\x1b]0;owned\\x07", ">", "load", "[attempt", "fine"
    ]  # fmt: skip
    for text in (shown, logged, site.cli("runs").stdout, site.cli("show", run, "--json").stdout):
        assert "\x1b" not in text
        assert "\x07" not in text


def test_a_prefix_of_several_runs_is_refused_with_the_choices(site):
    site.apply('[jobs.j]\ncommand = "true"\noverlap = "allow"')
    starts = [site.begin("j")[0] for _ in range(17)]

    assert "is the start of several runs" in site.cli("cancel", max(starts, key=starts.count), code=2).stderr


def test_logs_follows_a_command_while_it_runs(site, tmp_path):
    site.apply(f'[jobs.j]\ncommand = "echo first; {HOLD}; echo last"')
    following = site.start("logs", "-f", site.begin("j")).logged("first\n")

    (tmp_path / "go").touch()

    assert (following.wait(30), following.log) == (0, "first\nlast\n")


def on_a_terminal(site, *words, leave_at=None):
    ours, theirs = pty.openpty()
    env = site.env | {"TERM": "xterm", "COLUMNS": "120", "LINES": "40"}
    with subprocess.Popen([BIN / "headway", *words], stdout=theirs, stderr=theirs, cwd=site.folder, env=env) as child:
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while data := os.read(ours, 65536):
                screen += data
                if leave_at and leave_at.encode() in screen:
                    child.send_signal(2)
                    leave_at = None
    os.close(ours)
    assert child.returncode == 0
    return screen.decode()


def test_a_terminal_sees_live_progress_and_a_pipe_plain_lines(site, provider):
    model = provider.model("m", *[calls("shell", command=f"sleep 1; echo '{ESCAPE}'"), says("ok", after=0.5)] * 3)
    site.apply(model + '[jobs.j]\nprompt = "x"\nbackends = ["m"]\ntools = ["shell"]')

    for words in (["try", "j"], ["run", "j", "--wait"]):
        screen = on_a_terminal(site, *words)
        assert "in tool shell" in screen
        assert ("owned" in screen, ESCAPE in screen) == (True, False)
    assert "attempt 1 on m, in tool shell\n" in site.cli("run", "j", "--wait").stderr
    assert "1 job on 1 worker" in on_a_terminal(site, "status", "--watch", leave_at="LAST RUN")


def test_commands_that_only_read_leave_the_slow_imports_out(site):
    site.apply('jobs.j.command = "true"')
    run = site.run("j").id

    for words in (["status"], ["runs"], ["show", run]):
        command = site.start(*words, PYTHONPROFILEIMPORTTIME="1")
        assert command.wait(30) == 0
        imported = {line.split()[-1] for line in command.log.splitlines() if line.startswith("import time:")}
        assert imported & {"redis", "celery", "rich.console", "orchestrator.config.schema"} == {"redis"}


def test_bash_completes_commands_jobs_and_runs(site):
    site.apply('jobs.reach.command = "true"')
    run = site.run("reach").id
    script = f"""
eval "$(headway completion bash)"
for typed in "sta" "why rea" "show {run[:8]}"; do
    COMP_WORDS=(headway $typed) COMPREPLY=()
    COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
    _headway_completion headway
    echo "${{COMPREPLY[*]}}"
done
"""
    done = subprocess.run(["bash", "-c", script], cwd=site.folder, env=site.env, capture_output=True, text=True)

    assert done.stdout.split() == ["status", "reach", run]
