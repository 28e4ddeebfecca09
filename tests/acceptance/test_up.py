"""`headway up`, and the other ways to start Headway's processes."""

import base64
import json
import os
import re
import shelve
import signal
import subprocess
import sys
import urllib.error
import urllib.request

import psutil
import pytest

from tests.support.deployment import BIN
from tests.support.waiting import alive, lines, pids, until

TICK = '[jobs.tick]\nevery = "300ms"\ncommand = "echo {word} >> ticks"\nfor_each.word = ["%s"]\n'


def children(up):
    return dict(re.findall(r"started child=(\w+) pid=(\d+)", up.log))


def test_up_runs_everything_in_a_deep_folder_beside_a_tasks_py_and_ctrl_c_leaves_nothing(deploy, tmp_path):
    folder = tmp_path / ("a deep folder; 100% é" * 6)
    folder.mkdir()
    (folder / "tasks.py").write_text("raise SystemExit('the user has a tasks.py of their own')")
    site = deploy(redis=False, folder=folder, HEADWAY_SHUTDOWN_GRACE="0")
    site.write(TICK % "a" + '[jobs.long]\ncommand = "echo $$ > pids; sleep 600"')

    up = site.start("up").logged("login: ")
    until(lambda: lines(folder / "ticks"), "a scheduled run")
    address, login = re.search(r"Flower: (\S+)  login: (\S+)", up.log).groups()
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"{address}/api/tasks")
    request = urllib.request.Request(f"{address}/api/tasks")
    request.add_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
    until(lambda: {task["name"] for task in json.load(urllib.request.urlopen(request)).values()} >= {"tick/a"})
    assert "already running" in site.cli("up", "--no-flower", code=1).stderr
    site.cli("run", "long")
    pids(folder / "pids", 1)
    everything = [process.pid for process in psutil.Process(up.pid).children(recursive=True)]

    up.send_signal(signal.SIGINT)

    assert up.wait(60) == 0
    assert not any(map(alive, everything))
    assert not site.settings.embedded_socket().exists()
    assert site.settings.home.stat().st_mode & 0o777 == 0o700
    assert "Traceback" not in up.log
    with shelve.open(site.settings.home / "flower.db", "r") as history:
        assert "events" in history, "Flower saves its history as its interpreter exits"


@pytest.mark.skipif(sys.platform != "linux", reason="roles are forked on Linux alone")
def test_forked_roles_have_their_own_names_hold_nothing_of_ups_and_end_when_it_is_killed(deploy, tmp_path):
    (tmp_path / "tasks.py").write_text("raise SystemExit('`python -m` puts the working directory on the path')")
    site = deploy(redis=False, HEADWAY_SHUTDOWN_GRACE="0")
    site.write(TICK % "a")
    up = site.spawn("up", sys.executable, "-m", "orchestrator", "up").logged("login: ")
    started = {name: psutil.Process(int(pid)) for name, pid in children(up).items()}

    assert "exited" not in up.log
    for name, process in started.items():
        assert name in " ".join(process.cmdline())
        assert os.getsid(process.pid) == process.pid
        assert any(file.path.endswith("up.lock") for file in process.open_files()) == (name == "redis")
    assert started["beat"].create_time() <= started["redis"].create_time(), "it was forked before anything else"
    until(lambda: len(re.findall(r" ready .*node=", up.log)) == 2, "the worker and the monitor")
    started["worker"].send_signal(signal.SIGHUP)
    until(lambda: len(re.findall(r" ready .*node=", up.log)) == 3, "the worker to restart itself")
    assert "exited" not in up.log
    up.crash()
    until(lambda: not any(alive(process.pid) for process in started.values()), "the children to end")


def test_a_worker_that_loses_redis_with_a_command_to_answer_can_still_be_stopped(deploy):
    site = deploy()
    (worker,) = site.start_all("worker")
    until(lambda: site.broker.app.control.ping(limit=1), "an answer")
    worker.freeze()
    assert site.broker.app.control.ping(timeout=0.01) == []
    site.redis.crash()
    worker.thaw()

    worker.logged("store_unavailable").terminate()

    assert worker.wait(30) == 0
    assert "Traceback" not in worker.log


def test_what_up_imports_before_it_forks_starts_no_thread_and_opens_no_socket():
    script = """
import psutil
from orchestrator import cli
from orchestrator.runtime import spare, stack
with spare.forked(0):
    print(psutil.Process().num_threads(), psutil.Process().net_connections("all"))
"""
    assert subprocess.check_output([sys.executable, "-c", script], stdin=subprocess.DEVNULL, text=True) == "1 []\n"


def test_up_restarts_children_that_die_and_takes_them_along_when_it_is_killed(deploy, tmp_path):
    site = deploy(redis=False, HEADWAY_LEASE="2s")
    site.write(TICK % "a")
    up = site.start("up", "--no-flower").logged("Headway is up")
    until(lambda: lines(tmp_path / "ticks"), "a scheduled run")
    first, oldest = children(up), site.first_run("tick/a")

    for pid in first.values():
        psutil.Process(int(pid)).kill()

    until(lambda: not set(children(up).values()) & set(first.values()), "every child to be replaced")
    before = len(lines(tmp_path / "ticks"))
    until(lambda: len(lines(tmp_path / "ticks")) > before + 1, "the schedule to go on")
    assert site.first_run("tick/a") == oldest
    up.crash()
    until(lambda: not any(alive(int(pid)) for pid in children(up).values()), "the children to end")


def test_a_run_ends_on_its_old_definition_and_a_broken_file_replaces_nothing(deploy, tmp_path):
    site = deploy(redis=False)
    script = "until [ -e go ]; do sleep 0.02; done; echo %s; mkdir once && exit 1; true"
    slow = f'[jobs.slow]\nretries = 1\ncommand = "{script}"\n'
    site.write(slow % "old")
    up = site.start("up", "--no-flower").logged("Headway is up")
    run = site.begin("slow")
    site.when(run, lambda found: found.state == "running")

    site.write(slow % "new" + TICK % "b")
    up.logged("changed=1")
    site.write(slow % "broken" + "evry = 1")
    up.logged('did you mean \\"every\\"')
    (tmp_path / "go").touch()

    retried = site.ended(run)
    assert (len(retried.attempts), retried.output.split()[0]) == (2, "old")
    assert site.run("slow").output.split()[0] == "new"
    assert "jobs.slow.evry" in site.cli("apply", code=2).stderr
    before = len(lines(tmp_path / "ticks"))
    until(lambda: len(lines(tmp_path / "ticks")) > before, "the last good schedule to go on")


def test_plain_celery_commands_make_a_whole_deployment(deploy, tmp_path):
    site = deploy(CELERY_BROKER_URL="memory://")
    site.write(TICK % "a" + '[jobs.manual]\ncommand = "true"')
    assert site.cli("apply").stdout == "added job tick/a\nadded job manual\nset lane cron to 64\n"
    assert site.cli("apply").stdout == "Nothing changed.\n"
    lost = site.begin("manual")
    site.store.client.delete("headway:celery:default")

    for role in ("worker", "beat"):
        site.spawn(role, BIN / "celery", "-A", "tasks", role)

    assert site.ended(lost).state == "succeeded", "only the monitor task sends a lost message again"
    until(lambda: lines(tmp_path / "ticks"), "a scheduled run")
    assert {run["job"] for run in site.json("runs", "tick")} == {"tick/a"}
    assert site.json("show", lost)["attempts"][0]["task_id"] == f"{lost}.1"
