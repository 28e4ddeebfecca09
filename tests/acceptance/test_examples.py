"""Each file in examples/, as it is, apart from the servers and programs that it would reach."""

import re
import subprocess

import pytest

from tests.support import claude
from tests.support.deployment import free_port, story
from tests.support.provider import calls, says, used
from tests.support.waiting import lines, until


@pytest.fixture
def example(deploy, pytestconfig, tmp_path):
    def start(name, edit=lambda text: text, **env):
        (tmp_path / ".env").write_text("".join(f"{key}={value}\n" for key, value in env.items()))
        site = deploy()
        site.env["PATH"] = f"{tmp_path}:{site.env['PATH']}"
        text = edit((pytestconfig.rootpath / "examples" / f"{name}.toml").read_text())
        site.apply(re.sub(r"(?m)^(every|cron) = .*\n", "", text))  # the test starts each run itself
        site.start_all("worker", "beat")
        return site

    return start


def test_the_liveness_probe_diagnoses_only_the_host_that_is_down(example, provider, webhook, tmp_path):
    scripts = {"ssh": 'case "$*" in *web2*) echo "No route to host" >&2; exit 255;; esac', "ping": "echo 100% loss"}
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    ping = [used(100, 10), *calls("ping", host="web2")]
    provider.model("some-model", ping, says("CAUSE: web2 is off the network"), says("NOTHING_TO_REPORT"))
    site = example("liveness-probe", LLM_URL=provider.url, LLM_KEY="key", OPS_WEBHOOK=webhook.url)

    states = [site.run(job).state for job in ("diagnose/web1", "diagnose/web2", "diagnose/web2", "reach/web1")]
    assert (states, webhook.events(1)) == (["skipped", "succeeded", "succeeded", "succeeded"], ["result"])
    site.run("reach/web2"), site.run("reach/web2")

    assert webhook.events(2) == ["result", "failure"]
    assert webhook.accepted[0]["text"] == "CAUSE: web2 is off the network"
    assert provider.asked("some-model", 2).tool_results == ["100% loss\n"]
    assert (
        "No route to host\n\nYour last diagnosis was: CAUSE"
        in provider.asked("some-model", 3).body["messages"][0]["content"]
    )


def test_the_morning_digest_calls_its_children_and_reaches_the_chat(example, provider, webhook):
    provider.model("some-model", [used(100, 10), *calls("disks")], says("The disk is fine."))
    site = example(
        "morning-digest",
        lambda text: text.replace("https://api.anthropic.com", f"http://127.0.0.1:{free_port()}"),
        ANTHROPIC_API_KEY="key",
        LLM_URL=provider.url,
        LLM_KEY="key",
        DIGEST_APPRISE_URL=f"json://127.0.0.1:{webhook.server_port}/hook",
    )

    run = site.run("digest")

    assert (story(run), run.cost) == ([("claude", "network"), ("spare", None)], pytest.approx(0.000162))
    assert "Mounted on" in provider.asked("some-model", 2).tool_results[0]
    assert until(lambda: webhook.accepted)[0]["message"] == "The disk is fine."


def test_the_triage_wakes_for_new_commits_until_it_has_really_written_its_file(example, tmp_path):
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", "-C", tmp_path / "repo"]
    (tmp_path / "repo").mkdir()
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Add the widget"], check=True)
    stand_in = claude.backend(tmp_path, claude.result("I wrote it."))
    site = example("repository-triage", lambda text: text.replace('[backends.claude]\nkind = "claude-cli"\n', stand_in))

    assert site.run("triage").reason == "expectation"
    claude.backend(tmp_path, {"spawn": "echo ok > TRIAGE.md"}, {"wait_for": "TRIAGE.md"}, claude.result("One risk."))
    assert [site.run("triage").state for _ in range(2)] == ["succeeded", "skipped"]

    assert "Add the widget" in claude.invocation(tmp_path)["prompt"]
    until(lambda: {"One risk.", "triage failed: expectation"} <= set(lines(tmp_path / "triage.log")))
