"""Stock Flower, through its API and in a browser."""

import base64
import json
import shutil
import threading
import urllib.error
import urllib.request
from contextlib import suppress

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import claude
from tests.support.deployment import free_port
from tests.support.provider import keepalives, says
from tests.support.waiting import alive, pids, until

CHROMIUM = shutil.which("chromium")


class Flower:
    def __init__(self, site):
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        self.process = site.start("flower", HEADWAY_FLOWER_AUTH="op:secret", HEADWAY_FLOWER_PORT=str(port))
        until(lambda: self.api("workers?status=1"), "Flower to hear from a worker")

    def api(self, path, data=None):
        login = {"Authorization": f"Basic {base64.b64encode(b'op:secret').decode()}"}
        with suppress(urllib.error.URLError, ConnectionError):
            return json.load(urllib.request.urlopen(urllib.request.Request(f"{self.url}/api/{path}", data, login)))

    def row(self, session, condition):
        return until(lambda: (task := self.api(f"task/info/{session}")) and condition(task) and task, session)


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
def test_a_stalled_probe_is_found_and_terminated_in_the_browser(site, provider, tmp_path):
    steps = claude.tool_use("t", "ssh"), {"spawn": "echo $$ > pids; sleep 600"}, {"for_ever": [claude.heartbeat("t")]}
    site.apply(
        provider.model("api", keepalives())
        + claude.backend(tmp_path, *steps)
        + provider.model("spare", says("never asked"))
        + """
[lanes]
"cron/probes" = 2
[jobs.probe]
lane = "cron/probes"
prompt = "x"
backends = ["api", "claude", "spare"]
limits = { progress = 1.5, tool = "10m" }
[jobs.markup]
command = ["echo", "<img src=x onerror=document.title='hacked'>"]
"""
    )
    flower = Flower(site)
    quick = flower.row(f"{site.run('markup').id}.1", lambda task: task["state"] == "SUCCESS")
    assert quick["args"] == "#1 command in cron"
    assert quick["kwargs"].startswith("{'lane': 'cron', 'attempt': 1, 'backend': 'command', 'run': '")
    run = site.begin("probe")
    flower.row(f"{run}.2", lambda task: "in shell" in (task["result"] or ""))

    with sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM) as browser:
        page = browser.new_page(http_credentials={"username": "op", "password": "secret"})
        page.goto(f"{flower.url}/tasks")
        rows = page.locator("#tasks-table tbody tr")
        expect(rows.filter(has_text="FAILURE")).to_contain_text("active_work_without_progress")
        expect(rows.filter(has_text="markup")).to_contain_text("<img src=x")
        assert rows.locator("img").count() == 0
        page.get_by_role("searchbox").fill("kwargs:lane=cron/probes")
        page.keyboard.press("Enter")
        expect(rows).to_have_count(2)
        rows.filter(has_text="FAILURE").locator(f"a[href$='/task/{run}.1']").first.click()
        page.locator(f"a[href$='/task/{run}.2']").click()
        for shown in ("'attempt': 2", "'backend': 'claude'", "'tool': 'shell'", "'tool_bound': '10m'", "tool_start at"):
            expect(page.locator("#task-page")).to_contain_text(shown)
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Terminate").click()

        assert site.ended(run).state == "cancelled"

    assert not alive(*pids(tmp_path / "pids", 1))
    assert provider.requests["spare"] == []
    flower.row(f"{run}.2", lambda task: task["state"] == "REVOKED")


def test_no_row_stays_started_when_its_worker_is_lost_or_its_run_is_cancelled_first(deploy, provider):
    site = deploy(HEADWAY_LEASE="2s", HEADWAY_MONITOR_INTERVAL="200ms")
    site.apply(provider.model("m", keepalives()) + '[jobs.j]\nprompt = "x"\nbackends = ["m"]')
    doomed, _, _ = site.start_all("worker", "monitor", "beat")
    flower = Flower(site)
    run = site.begin("j")
    flower.row(f"{run}.1", lambda task: (task["result"] or "").startswith("no progress since"))

    doomed.crash()
    lost = flower.row(f"{run}.1", lambda task: task["state"] == "FAILURE")
    assert lost["exception"].startswith("worker_lost")

    # No worker is left, so it is the monitor that hears this.
    flower.api(f"task/revoke/{run}.2?terminate=true", data=b"")
    assert site.ended(run).state == "cancelled"
    last = site.start("worker", HEADWAY_SHUTDOWN_GRACE="100ms")
    flower.row(f"{run}.2", lambda task: task["state"] == "REVOKED")

    # Events wait to be sent together, and a worker's last ones must not go down with it.
    stopped = f"{site.begin('j')}.1"
    flower.row(stopped, lambda task: task["state"] == "STARTED")
    last.terminate()
    assert flower.row(stopped, lambda task: task["state"] == "FAILURE")["exception"].startswith("worker_shutdown")
    assert {task["name"] for task in flower.api("tasks").values()} == {"j"}


def test_a_row_tells_of_a_hedge_and_of_a_cool_down(site, provider):
    go = threading.Event()
    models = provider.model("a", keepalives()) + provider.model("b", [go, *says("up")])
    site.apply(models + '[jobs.j]\nprompt = "x"\nbackends = ["a", "b"]\nhedge = "100ms"')
    flower = Flower(site)
    run = site.begin("j")
    flower.row(f"{run}.1", lambda task: (task["result"] or "").startswith("hedged on b"))
    go.set()
    row = flower.row(f"{run}.1", lambda task: task["state"] == "SUCCESS")
    assert (row["args"], "'hedge': 'won'" in row["kwargs"]) == ("#1 a then hedge b in cron", True)
    site.run("j")
    row = flower.row(f"{site.run('j').id}.1", lambda task: task["state"] == "SUCCESS")
    assert row["args"] == "#1 b (a cooling) in cron"
    flower.process.crash()
