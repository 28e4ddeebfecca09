"""What the store keeps, what it lets go, and that it opens what an earlier release stored."""

import shutil
from pathlib import Path

from orchestrator.store import runs
from tests.support.deployment import story
from tests.support.waiting import until

JOBS = '[defaults]\ncommand = "echo done"\n[jobs.daily]\n[jobs.probe]\n'


def test_a_busy_job_pushes_out_only_its_own_history_and_age_spares_a_live_job_s_newest(deploy):
    site = deploy()
    site.start_all("worker")
    site.apply(JOBS + "[jobs.gone]")
    runs.expire(site.store, keep_runs=15, keep_for=3600)
    daily, _ = site.run("daily"), site.run("gone")
    probes = [site.run("probe") for _ in range(25)]
    assert (site.history("probe"), site.history("daily")) == (probes[-15:], [daily])

    site.apply(JOBS)
    runs.expire(site.store, keep_runs=15, keep_for=0)

    assert (site.history("probe"), site.history("daily"), site.history("gone")) == (probes[-10:], [daily], [])
    assert len(site.store.client.keys("headway:run:*")) == site.store.client.zcard("headway:ids") == 11
    assert site.store.client.keys("*gone*") == []


def test_a_store_of_format_1_opens_whole_and_its_unfinished_work_goes_on(deploy, provider, webhook, tmp_path):
    """The file is what Headway 0.1.0 wrote, and is never to be written again. It is also a restored backup."""
    (data := tmp_path / ".headway" / "redis").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("store-format-1.aof"), data / "appendonly.aof")
    provider.model("m", [b'data: {"choices": [{"delta": {"content": "resumed"}, "finish_reason": "stop"}]}\n\n'])
    site = deploy(URL=provider.url, HOOK=webhook.url, HEADWAY_KEEP_FOR="3650d")

    (finished,), (interrupted,) = site.history("finished"), site.history("interrupted")
    assert (finished.output, story(finished)) == ("web1 answers", [("a", "server_error"), ("m", None)])
    assert (finished.input_tokens, finished.deliveries[0].state) == (10, "pending")
    assert "> shell" in site.cli("logs", finished.id).stdout
    assert [(run.state, run.reason) for run in site.history("once")] == [("missed", "scheduler_down")]
    assert [job["name"] for job in site.json("status")["jobs"] if job["paused"]] == ["yearly"]

    site.start_all("worker", "monitor", "beat")

    resumed = site.ended(interrupted.id)
    assert (resumed.output, story(resumed)) == ("resumed", [("m", "worker_shutdown"), ("m", None)])
    assert provider.asked("m").tool_results == ["noted\n"]
    assert until(lambda: webhook.accepted)[0]["output"] == "web1 answers"
    assert site.run("yearly").output == "hello\n"
