"""Workers, messages and Redis fail; no run is lost, and no finished work is done again."""

import signal
import threading

from orchestrator.core.journal import UNKNOWN
from tests.support import claude
from tests.support.deployment import story
from tests.support.provider import calls, keepalives, says
from tests.support.waiting import alive, lines, pids, until

AGENT = '[jobs.agent]\nprompt = "x"\nbackends = ["m"]\ntools = ["shell"]\n'
NOTE = calls("shell", command="echo first >> done; echo noted")
QUICK = {"HEADWAY_LEASE": "2s", "HEADWAY_MONITOR_INTERVAL": "200ms"}


def test_a_killed_worker_s_run_is_finished_by_another_on_default_settings(deploy, provider, tmp_path):
    site = deploy()
    site.apply(provider.model("m", NOTE, keepalives(), says("done")) + AGENT)
    doomed, monitor, _ = site.start_all("worker", "monitor", "beat")
    run = site.begin("agent")
    provider.asked("m", 2)

    doomed.crash()
    site.start("worker")

    run = site.ended(run)
    assert (run.output, story(run)) == ("done", [("m", "worker_lost"), ("m", None)])
    assert run.attempts[0].detected_by == "monitor"
    assert lines(tmp_path / "done") == ["first"]
    assert provider.asked("m", 3).tool_results == ["noted\n"]
    assert monitor.log.count(f"stall job=agent session={run.id}.1") == 1


def test_a_frozen_worker_is_replaced_once_and_changes_nothing_when_thawed(deploy, provider, tmp_path):
    frozen_now = threading.Event()
    late = [frozen_now, *calls("shell", command="echo late >> done")]
    site = deploy(**QUICK)
    site.apply(provider.model("m", NOTE, late, says("done")) + AGENT)
    frozen, _, _ = site.start_all("worker", "monitor", "beat")
    run = site.begin("agent")
    provider.asked("m", 2)

    frozen.freeze()
    frozen_now.set()
    site.start("worker")
    recovered = site.ended(run)
    journal = site.journal(run)
    frozen.thaw()
    frozen.logged("fenced job=agent")

    assert (recovered.output, story(recovered)) == ("done", [("m", "worker_lost"), ("m", None)])
    assert recovered.attempts[0].worker != recovered.attempts[1].worker
    assert (site.get(run), site.journal(run)) == (recovered, journal)
    assert lines(tmp_path / "done") == ["first"]


def test_the_monitor_finds_work_without_progress_while_the_lease_still_holds(deploy, provider):
    site = deploy(HEADWAY_LEASE="5m", HEADWAY_MONITOR_INTERVAL="200ms")
    site.apply(provider.model("m", NOTE, keepalives(), says("done")) + AGENT + "limits = { idle = 1 }")
    frozen, monitor, _ = site.start_all("worker", "monitor", "beat")
    run = site.begin("agent")
    provider.asked("m", 2)

    frozen.freeze()
    site.start("worker")

    run = site.ended(run)
    assert story(run) == [("m", "active_work_without_progress"), ("m", None)]
    assert run.attempts[0].detected_by == "monitor"
    assert "last_progress=tool_end" in monitor.log


def test_a_command_is_not_run_again_when_its_worker_is_lost(deploy, tmp_path):
    site = deploy(**QUICK)
    site.apply('[jobs.j]\ncommand = "echo last words; echo $$ >> pids; sleep 600"')
    frozen, _, _ = site.start_all("worker", "monitor", "beat")
    run = site.begin("j")
    (pid,) = pids(tmp_path / "pids", 1)
    until(lambda: site.cli("logs", run).stdout)

    frozen.freeze()

    run = site.ended(run)
    assert (run.state, story(run)) == ("failed", [("command", "worker_lost")])
    assert run.output == "last words\n"
    until(lambda: not alive(pid), "the frozen worker's command to be ended")


def test_on_term_a_worker_lets_a_run_finish_and_hands_a_longer_one_over(deploy, provider, tmp_path):
    site = deploy(HEADWAY_SHUTDOWN_GRACE="3s")
    model = provider.model("m", calls("shell", command="echo $$ >> pids; sleep 600"), says("done"))
    brief = '[jobs.brief]\ncommand = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done"'
    site.apply(model + AGENT + "retries = 0\n" + brief)
    leaving, _, _ = site.start_all("worker", "monitor", "beat")
    long, short = site.begin("agent"), site.begin("brief")
    running = pids(tmp_path / "pids", 2)

    leaving.terminate()
    leaving.logged("draining running=2")
    (tmp_path / "go").touch()
    site.start("worker")

    assert leaving.wait(30) == 0
    assert not any(map(alive, running))
    assert site.ended(short).state == "succeeded"
    assert story(site.ended(long)) == [("m", "worker_shutdown"), ("m", None)]
    assert provider.asked("m", 2).tool_results == [UNKNOWN]


def test_on_quit_a_worker_hands_its_run_over_at_once(deploy, provider):
    site = deploy(HEADWAY_SHUTDOWN_GRACE="10m")
    site.apply(provider.model("m", keepalives(), says("done")) + AGENT)
    (leaving,) = site.start_all("worker")
    run = site.begin("agent")
    provider.asked("m")

    leaving.send_signal(signal.SIGQUIT)
    leaving.wait(30)

    assert story(site.get(run)) == [("m", "worker_shutdown")]
    assert "Traceback" not in leaving.log


def test_a_worker_that_crashes_says_so_in_its_exit_code(deploy):
    site = deploy()
    site.store.client.set("headway:celery:default", "not a list")
    assert site.start("worker").wait(30) == 1


def test_a_message_that_comes_twice_or_never_gives_one_attempt(deploy, tmp_path):
    site = deploy(**QUICK)
    site.apply('[jobs.j]\nfor_each = { how = ["lost", "doubled"] }\ncommand = "echo {how} >> done"')
    lost = site.begin("j/lost")
    assert site.store.client.delete("headway:celery:default") == 1
    doubled = site.begin("j/doubled")
    site.store.client.lpush("headway:celery:default", *site.store.client.lrange("headway:celery:default", 0, -1) * 3)

    site.start_all("worker", "monitor", "beat")

    assert [story(site.ended(run)) for run in (lost, doubled)] == [[("command", None)]] * 2
    assert sorted(lines(tmp_path / "done")) == ["doubled", "lost"]


def test_runs_and_the_schedule_survive_three_quick_restarts_of_redis(deploy, provider, tmp_path):
    finish_in_outage, call_in_outage = threading.Event(), threading.Event()
    site = deploy(**QUICK)
    site.apply(
        provider.model("m", [call_in_outage, *NOTE], says("done"))
        + provider.model("brief", [finish_in_outage, *says("done meanwhile")])
        + AGENT
        + '[jobs.brief]\nprompt = "x"\nbackends = ["brief"]\n[jobs.tick]\nevery = "500ms"\ncommand = "true"'
    )
    processes = site.start_all("worker", "monitor", "beat")
    runs = [site.begin("agent"), site.begin("brief")]
    provider.asked("m"), provider.asked("brief")

    for restart in range(3):
        site.redis.crash()
        if restart == 0:
            finish_in_outage.set(), call_in_outage.set()
            processes[0].logged("store_unavailable")
            until(lambda: provider.asked("m").closed and provider.asked("brief").closed)
            assert lines(tmp_path / "done") == [], "a tool may not start before its start is on record"
        site.start_redis()

    assert [story(site.ended(run)) for run in runs] == [[("m", None)], [("brief", None)]]
    assert lines(tmp_path / "done") == ["first"]
    last = site.history("tick")[-1].due_at
    until(lambda: any(run.state == "succeeded" and run.due_at > last for run in site.history("tick")))
    assert [process.poll() for process in processes] == [None] * 3


def test_a_redis_outage_longer_than_the_lease_loses_no_worker(deploy, provider):
    release = threading.Event()
    site = deploy(**QUICK)
    site.apply(provider.model("m", [release, *says("done")]) + AGENT)
    worker, _, _ = site.start_all("worker", "monitor", "beat")
    run = site.begin("agent")
    provider.asked("m")

    site.redis.freeze()
    worker.logged("store_unavailable")  # a socket timeout, which is longer than this lease
    site.redis.thaw()
    worker.logged("store_available")
    release.set()

    assert story(site.ended(run)) == [("m", None)]


def test_a_cli_starts_no_tool_of_its_own_until_the_call_is_on_record(deploy, tmp_path):
    site = deploy()
    steps = [{"spawn": "touch started"}, {"wait_for": "go"}, {"gate": "call"}, {"spawn": "echo ran > done"}, 600]
    site.apply(claude.backend(tmp_path, *steps) + '[jobs.j]\nprompt = "x"\nbackends = ["claude"]')
    (worker,) = site.start_all("worker")
    run = site.begin("j")
    until((tmp_path / "started").exists)

    site.redis.crash()
    (tmp_path / "go").touch()
    until((tmp_path / "at-gate").exists)
    worker.logged("store_unavailable")
    assert lines(tmp_path / "done") == []
    site.start_redis()

    until(lambda: lines(tmp_path / "done"))
    assert site.journal(run)[-1].call == "call"


def test_a_key_that_is_added_to_dotenv_needs_no_restart(deploy, provider, tmp_path):
    site = deploy()
    site.apply(provider.model("m", says("done")) + 'api_key_env = "LATE_KEY"\n' + AGENT)
    site.start_all("worker")
    assert site.run("agent").reason == "auth"

    (tmp_path / ".env").write_text("LATE_KEY=late")

    assert site.run("agent").output == "done"
