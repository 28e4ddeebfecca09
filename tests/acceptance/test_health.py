"""`health`, `doctor`, the dead-man ping, the metrics and JSON logs."""

import json
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.deployment import BIN, free_port
from tests.support.provider import says, silence
from tests.support.waiting import alive, until


@pytest.fixture
def watcher():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.pings.append(self.path)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pings = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def broken(site):
    checks = site.json("health", "--timeout", "2s", code=1)["checks"]
    return {check["name"]: check["detail"] for check in checks if not check["ok"]}


def test_health_names_each_broken_part_and_dead_man_pings_cease(deploy, watcher):
    url = f"http://127.0.0.1:{watcher.server_port}/secret"
    site = deploy(HEADWAY_DEADMAN_URL=url, HEADWAY_DEADMAN_INTERVAL="1s", HEADWAY_LEASE="3s")
    site.apply('jobs.j.command = "true"')
    _, monitor, beat = site.start_all("worker", "monitor", "beat")
    assert [check["name"] for check in site.json("health")["checks"]] == ["broker", "beat", "monitor", "queue default"]
    until(lambda: watcher.pings, "a dead-man ping")

    beat.freeze()
    assert list(broken(site)) == ["beat"]
    watcher.pings.clear()
    assert "has been stuck" in until(lambda: site.cli("health", "--live", "beat", code=None).stderr)
    assert "alive" in site.cli("health", "--live", "worker").stdout
    until(lambda: "Beat has not ticked" in site.cli("status").stdout, "status to name beat")
    assert watcher.pings == []

    site.broker.app.control.cancel_consumer("default", reply=True, limit=2)
    beat.thaw()
    monitor.logged("deadman_withheld")
    assert "sends heartbeats but takes no task" in broken(site)["queue default"]
    assert watcher.pings == []
    assert site.store.client.llen("headway:celery:default") == 1, "pings must not pile up"

    monitor.crash()
    assert "monitor" in broken(site)
    assert "no monitor is running" in site.cli("health", "--live", "monitor", code=1).stderr
    site.redis.crash()
    assert list(broken(site)) == ["broker"]
    site.cli("health", "--live", "worker")


def test_the_dead_man_ping_takes_the_proxy_named_in_the_env_file(deploy, watcher):
    url = f"http://127.1:{watcher.server_port}/secret"  # loopback, in a spelling that does not pass for local
    site = deploy(HEADWAY_DEADMAN_URL=url, HEADWAY_DEADMAN_INTERVAL="1s")
    site.env = {name: value for name, value in site.env.items() if not name.lower().endswith("_proxy")}
    (site.folder / ".env").write_text(f"http_proxy=127.0.0.1:{watcher.server_port}")
    site.apply('jobs.j.command = "true"')
    site.start_all("worker", "monitor", "beat")
    assert until(lambda: watcher.pings)[0] == url, "only a proxy is asked for a whole URL"


def test_doctor_looks_at_the_worker_s_environment_not_the_shell_s(site, monkeypatch):
    monkeypatch.setitem(site.env, "SHELL_ONLY_KEY", "set here, but not for the worker")
    backend = 'kind = "claude-cli"\nexecutable = "sh"\napi_key_env = '
    good = f'[backends.good]\n{backend}"TEST_KEY"\n[jobs.good]\nprompt = "x"\nbackends = ["good"]\n'
    site.apply(good)
    assert site.json("doctor")["ok"]
    site.apply(f"""{good}
[backends.bad]
{backend}"SHELL_ONLY_KEY"
[jobs.keyless]
prompt = "x"
backends = ["bad"]
[jobs.astray]
command = "no-such-program --flag | cat"
workdir = "/no/such/folder"
[jobs.pinned]
command = "true"
queue = "gpu"
""")
    site.write(good)

    failures = [line for line in site.cli("doctor", code=1).stdout.splitlines() if line.startswith("FAIL")]

    named = ["not applied", "--queues gpu", "/no/such/folder", "no-such-program", "SHELL_ONLY_KEY is not set"]
    assert [part in line for part, line in zip(named, failures, strict=True)] == [True] * 5


def test_metrics_and_json_logs_tell_of_a_stall(deploy, provider):
    port = free_port()
    site = deploy(redis=False, HEADWAY_METRICS_PORT=str(port), HEADWAY_LOG_FORMAT="json")
    models = provider.model("a", silence()) + provider.model("b", says("up"))
    site.write(models + """[jobs.j]\nfor_each.n = ['"x\\']\nprompt = "x"\nbackends = ["a", "b"]\nlimits.idle = 0.5""")
    job = 'j/"x\\'
    up = site.start("up", "--no-flower").logged("Headway is up")
    run = site.run(job)

    text = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    value = {(s.name.removeprefix("headway_"), *(v for _, v in sorted(s.labels.items()))): s.value for s in samples}
    assert value["stalls_total", job, "model_idle"] == value["failovers_total", "a", job, "model_idle"] == 1
    assert (value["tokens_total", "b", "input", job], value["tokens_total", "b", "output", job]) == (10, 3)
    assert (value["runs_total", job, "succeeded"], value["runs_total", job, "failed"]) == (1, 0)
    assert value["job_last_success_timestamp_seconds", job] == run.ended_at.timestamp()
    assert (value["lane_slots", "cron"], value["lane_used", "cron"], value["queue_workers", "default"]) == (64, 0, 1)
    assert value["queue_wait_seconds_count", "cron"] == 1
    assert value["queue_wait_seconds_sum", "cron"] == pytest.approx((run.started_at - run.due_at).total_seconds())
    assert json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz"))["ok"]

    up.terminate()
    up.wait(30)
    lines = [json.loads(line) for line in up.log.splitlines() if line and not line.startswith("Headway is up")]
    (stall,) = [line for line in lines if line["event"] == "stall"]
    assert (stall["job"], stall["reason"], stall["last_progress_age"] >= 0.5) == (job, "model_idle", True)


def test_the_drill_recovers_from_all_three_faults_and_leaves_nothing(deploy, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    (tmp_path / ".env").write_text("HEADWAY_REDIS_URL=this would be refused")
    site = deploy(redis=False, TMPDIR=str(scratch))

    drill = site.spawn("drill", BIN / "headway", "drill")

    drill.logged("2/3")
    cast = [process.pid for process in psutil.Process(drill.pid).children(recursive=True)]

    assert drill.wait(100) == 0
    assert (len(cast) >= 4, any(map(alive, cast))) == (True, False)
    for said in ("active_work_without_progress", "blocked_tool_call", "worker_lost", "3 of 3 faults"):
        assert said in drill.log
    assert list(scratch.iterdir()) == []
