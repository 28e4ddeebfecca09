import json
import re
import subprocess
import sys
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import apprise
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.cli import main
from orchestrator.config.loader import load_fleet
from orchestrator.config.templates import VARIABLE
from orchestrator.importers import openclaw, writing
from orchestrator.importers.source import Options, Source
from tests.support.provider import calls, says

HOOK = "https://u:p@h.example/private"
WEBHOOK = {"mode": "webhook", "to": HOOK}


def turn(**fields):
    return {"kind": "agentTurn", "message": "Check the disks.", "model": "anthropic/sonnet"} | fields


def export(**fields):
    schedule = {"kind": "cron", "expr": "0 7 * * *", "tz": "Asia/Tokyo"}
    job = {"name": "Disk check", "schedule": schedule, "payload": turn(), "delivery": {"mode": "none"}}
    return json.dumps({"version": 1, "jobs": [job | fields]})


def invoke(text, *options):
    return CliRunner().invoke(main, ["import", "openclaw", "-", *options], input=text)


def imported(*options, **fields):
    """The one job as Headway loads it, and the report."""
    done = invoke(export(**fields), *options)
    assert done.exit_code == 0, done.output
    Path("headway.toml").write_bytes(done.stdout_bytes)
    return load_fleet(Path("headway.toml")).job("disk-check"), done.stderr


def tried(code=0):
    command = [sys.executable, "-m", "orchestrator", "try", "disk-check", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout)


def coming(count):
    words = ["next", "disk-check", "--after", "2030-01-01T00:00:00Z", "--count", str(count), "--json"]
    return json.loads(CliRunner().invoke(main, words).stdout)


def test_an_agent_job_runs_with_its_prompt_shell_workspace_and_fallback(provider, tmp_path):
    prompt = "Say {x} and ${HOME}.\n\n\t'''Both''' \"kinds\" \\n"
    (workspace := tmp_path / "workspace").mkdir()
    provider.model("first", says(""))
    provider.model("second", calls("shell", command="pwd"), says("fine"))
    payload = turn(message=prompt, model="my-lab/first", fallbacks=["my-lab/second"])
    job, report = imported("--workspace", str(workspace), payload=payload)
    assert not job.enabled
    assert "MY_LAB_BASE_URL" in report
    Path(".env").write_text(f"MY_LAB_BASE_URL={provider.url}\n")
    assert tried()["output"] == "fine"
    assert provider.asked("first").body["messages"][-1]["content"] == prompt
    assert str(workspace) in provider.asked("second", 2).tool_results[0]


def test_a_command_runs_with_its_input_variables_and_folder():
    argv = ["sh", "-c", 'echo "$PWD $Q $0"; cat', "it's {x}"]
    job, _ = imported(payload={"kind": "command", "argv": argv, "cwd": "/usr", "env": {"Q": "${Q}"}, "input": "5%s\\n"})
    assert job.enabled
    assert tried()["output"] == "/usr ${Q} it's {x}\n5%s\\n"


def test_a_silent_command_is_ended_as_it_was_in_openclaw():
    imported(payload={"kind": "command", "argv": ["sleep", "60"], "noOutputTimeoutSeconds": 0.2})
    assert tried(code=1)["reason"] == "model_idle"


@pytest.mark.parametrize(("timeout", "hard", "told"), [(90.5, 90.5, "stalled"), (None, 3600, "1h"), (0, 604800, "7d")])
def test_no_default_limit_is_tighter_than_the_jobs_timeout(timeout, hard, told):
    job, report = imported(payload=turn(timeoutSeconds=timeout))
    assert job.backends[0].limits == {"hard": hard, "tool": hard, "soft": 0, "turns": 1000}
    assert told in report


@pytest.mark.parametrize(
    ("schedule", "times"),
    [
        ({"kind": "cron", "expr": "30 0 7 * * *", "tz": "Asia/Tokyo"}, ["2030-01-02T07:00:30+09:00"]),
        ({"expr": "0 9 */10 * 3", "tz": "UTC"}, ["2030-01-01T09:00:00+00:00", "2030-01-02T09:00:00+00:00"]),
        ({"kind": "every", "everyMs": 86400000, "anchorMs": 54000000}, ["2030-01-01T15:00:00+00:00"]),
        ({"kind": "every", "everyMs": 604800000, "anchorMs": 3600000}, ["2030-01-03T01:00:00+00:00"]),
        ({"kind": "every", "everyMs": 90000}, ["2030-01-01T00:01:30+00:00", "2030-01-01T00:03:00+00:00"]),
        ({"kind": "at", "at": "2999-01-01T09:00:00"}, ["2999-01-01T09:00:00+00:00"]),
        ({"kind": "at", "atMs": 32472144000000}, ["2999-01-01T00:00:00+00:00"]),
    ],
)
def test_a_job_fires_when_it_did(schedule, times):
    assert imported(schedule=schedule)[0].enabled
    assert list(map(datetime.fromisoformat, coming(len(times)))) == list(map(datetime.fromisoformat, times))


def test_stagger_becomes_spread():
    job, _ = imported(schedule={"kind": "cron", "expr": "0 * * * *", "staggerMs": 300000})
    assert 0 < job.schedule.offset < 300000


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"enabled": False}, "disabled in OpenClaw"),
        ({"schedule": {"kind": "at", "at": "2020-01-01T00:00:00Z"}}, "has passed"),
        ({"schedule": {"kind": "on-exit", "command": "make"}}, 'kind "on-exit"'),
        ({"schedule": {"kind": "cron", "expr": "0 9 15 * +1"}}, "'0 9 15 * +1' is left out"),
        ({"schedule": {"kind": "cron", "expr": "0 9 * * *", "tz": "Mars"}}, "not a time zone"),
        ({"delivery": {"mode": "announce", "channel": "telegram", "to": 42}}, "went to telegram 42"),
        ({"delivery": None}, "went to the last chat"),
        ({"delivery": None, "payload": turn(deliver=True, channel="slack")}, "went to slack"),
        ({"delivery": {"mode": "webhook", "to": "http://["}}, "URL is not in the export"),
        ({"notify": True}, "URL is not in the export"),
        ({"failureAlert": {"after": 3}}, "failure alerts went to the last chat"),
        ({"failureAlert": {"mode": "webhook"}}, "URL is not in the export"),
        ({"payload": turn(message="Say {previous_output}")}, "last run's output"),
        ({"sessionTarget": "main", "payload": {"kind": "systemEvent", "text": "Wake up"}}, 'session "main"'),
        ({"sessionTarget": "session:standup"}, "inside a conversation"),
        ({"trigger": {"script": "json({fire: false})"}}, "only_if"),
        ({"payload": {"kind": "script", "script": "return 1;\n[x]"}}, 'kind "script"'),
        ({"payload": turn(model=None)}, "default model"),
        ({"payload": turn(toolsAllow=["exec", "read", "browser"])}, "lacks these tools: browser."),
    ],
)
def test_a_job_that_needs_a_decision_arrives_disabled(fields, cause):
    job, report = imported(**fields)
    assert not job.enabled
    assert cause in report


def test_a_job_that_could_not_run_commands_gets_no_shell():
    assert not imported(payload=turn(toolsAllow=["read"]))[0].shell


def test_the_default_model_can_be_named():
    job, report = imported("--model", "openrouter/lab/big", payload=turn(model=None, fallbacks=["opus"]))
    assert job.enabled
    assert [(backend.kind, backend.model) for backend in job.backends] == [
        ("openai", "lab/big"),
        ("claude-cli", "opus"),
    ]
    assert "OPENROUTER_API_KEY" in report


def test_every_field_that_is_not_read_is_named():
    job, report = imported(payload=turn(thinking="high"), novel={"a": 1}, failureAlert=False, updatedAtMs=1)
    assert job.enabled
    assert "Not carried over: novel, payload.thinking." in report
    assert "limits.repeats" in report


def test_a_field_that_is_not_read_is_named_as_the_export_spells_it():
    _, report = imported(failureAlert={"enabled": False, "includeSkipped": True})
    assert "Not carried over: failureAlert.includeSkipped." in report


def test_a_command_gets_the_checks_that_a_crontabs_does():
    job, report = imported(payload={"kind": "command", "argv": ["sh", "-lc", "nohup /srv/d --token=abcdef123456 &"]})
    assert not job.enabled
    for words in ("`&` leaves a process", "hold a secret", "HEADWAY_SHUTDOWN_GRACE (20s"):
        assert words in report
    assert imported(payload={"kind": "command", "argv": ["/bin/say", "this & that"]})[0].enabled


@pytest.mark.parametrize(
    ("fields", "delivers", "alerts"),
    [
        ({"delivery": WEBHOOK}, True, None),
        ({"delivery": {"mode": "none", "completionDestination": WEBHOOK}}, True, None),
        ({"delivery": {"mode": "none", "failureDestination": WEBHOOK}}, False, (2, 3600)),
        ({"delivery": {"mode": "none", "failureDestination": WEBHOOK}, "failureAlert": {"after": 5}}, False, (5, 3600)),
        ({"delivery": WEBHOOK, "failureAlert": {"to": HOOK, "after": 0, "cooldownMs": 60000}}, True, (1, 60)),
        ({"delivery": WEBHOOK | {"failureDestination": WEBHOOK}, "failureAlert": False}, True, None),
    ],
)
def test_a_webhook_is_carried_over_with_its_url_as_a_secret(fields, delivers, alerts):
    job, report = imported(**fields)
    assert not job.enabled
    assert "private" not in report + Path("headway.toml").read_text()
    assert "Set WEBHOOK_DISK_CHECK" in report
    assert "differs from OpenClaw's" in report
    [(name, target)] = job.notify.items()
    assert target.webhook == "${WEBHOOK_DISK_CHECK}"
    assert (job.deliver and job.deliver.to) == ([name] if delivers else None)
    assert (job.alert and (job.alert.after, job.alert.remind)) == alerts
    assert imported("--keep-secrets", **fields)[0].notify[name].webhook == HOOK
    Path(".env").write_text(f"WEBHOOK_DISK_CHECK={HOOK}\n")
    assert imported(**fields)[0].enabled


def test_imports_with_webhooks_can_be_joined_and_keep_their_urls_apart():
    Path("all.toml").write_text("".join(invoke(export(delivery=WEBHOOK), "--host", host).stdout for host in "ab"))
    jobs = load_fleet(Path("all.toml")).jobs.values()
    urls = [target.webhook for job in jobs for target in job.notify.values()]
    assert urls == ["${WEBHOOK_A_DISK_CHECK}", "${WEBHOOK_B_DISK_CHECK}"]


@pytest.mark.parametrize(
    ("delivery", "value", "targets"),
    [
        ({"channel": "telegram", "to": "-100123", "threadId": 7}, "123456789:abcdefg_hijklmnop", [(-100123, 7)]),
        ({"to": "telegram:-100123:topic:7"}, "123456789:abcdefg_hijklmnop", [(-100123, 7)]),
        ({"channel": "whatsapp", "to": "+15551234567"}, "123456789", ["+15551234567"]),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning:apprise")
def test_the_lines_in_a_chat_jobs_comment_complete_it(delivery, value, targets):
    imported(delivery=delivery)
    written = Path("headway.toml").read_text()
    Path("headway.toml").write_text(written + "\n".join(re.findall("^#     (.*)", written, re.M)))
    job = load_fleet(Path("headway.toml")).job("disk-check")
    [(name, target)] = job.notify.items()
    assert job.deliver.to == job.alert.to == [name]
    assert apprise.Apprise.instantiate(VARIABLE.sub(value, target.apprise)).targets == targets


def test_upkeep_jobs_and_missing_pages_are_reported():
    [job] = json.loads(export())["jobs"]
    upkeep = job | {"name": "Dreams", "declarationKey": "memory-core:dreaming"}
    done = invoke(json.dumps({"jobs": [upkeep, job | {"declarationKey": "mine:x"}, job], "hasMore": True}))
    assert list(tomllib.loads(done.stdout)["jobs"]) == ["disk-check", "disk-check-2"]
    assert 'Left out "Dreams" (jobs[0])' in done.stderr
    assert "one page of a longer list" in done.stderr


def test_a_file_from_windows_reads_the_same():
    saved = json.dumps(json.loads(export()), indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert invoke(saved).stdout == invoke(export()).stdout != ""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"jobs":\n[,]}', "line 2, column 2: not valid JSON"),
        ("\n", "standard input is empty"),
        (export(failureAlert={"after": "x"}), "jobs[0].failureAlert.after: "),
        ("{}", 'no "jobs" list'),
        ('{"jobs": [3]}', "jobs[0]: must be a JSON object"),
        (export(schedule=None), "jobs[0].schedule: this key is required"),
        (export(schedule={"kind": "every", "everyMs": "soon"}), "jobs[0].schedule.everyMs: must be a valid number"),
        (export(schedule={"kind": "at", "at": "noon"}), "jobs[0].schedule.at: 'noon' is not a time"),
        (export(payload=turn(message=" ")), "jobs[0].payload.message: the prompt is missing"),
        (export(payload=turn(message="\ud83d")), "jobs[0].payload.message: "),
        (export(payload={"kind": "command"}), "jobs[0].payload.argv: "),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(" " * 9 * 2**20, "limit of 8 MiB", id="large"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_input_is_refused_with_its_place_and_cause(text, message):
    refused = invoke(text)
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert message in refused.stderr


@given(st.text(st.sampled_from("'\"\\ \n\r\t\x1b\x7f\u2028#é😀[]a"), min_size=1, max_size=12).filter(str.strip))
def test_any_prompt_survives_the_way_through_toml(text):
    source = Source("jobs.json", export(name=text, description=text, payload=turn(message=text)))
    draft = openclaw.convert(source, Options(), model=None, workspace=None, now=datetime.now(UTC))
    [job] = tomllib.loads(writing.jobs_file(draft).decode())["jobs"].values()
    assert job["prompt"] == text
