"""However a program's run ends, none of its processes survives, and none sees the worker's secrets."""

import json

import pytest

from tests.support.provider import calls, says
from tests.support.waiting import alive, pids, until

# A shell that ignores TERM, a child, and a daemon in a session of its own whose parent has gone.
TREE = """
trap '' TERM
echo $$ >> pids
sleep 600 & echo $! >> pids
(setsid sh -c 'echo $$ >> pids; exec sleep 600' &)
until [ "$(wc -l < pids)" -ge 3 ]; do sleep 0.01; done
"""


def job(provider, script, limits=""):
    model = provider.model("m", calls("shell", command=script), says("done"))
    return model + f'[jobs.j]\nprompt = "x"\nbackends = ["m"]\ntools = ["shell"]\nlimits = {{ {limits} }}\n'


def test_at_the_tool_s_bound(site, provider, tmp_path):
    site.apply(job(provider, TREE + "wait", "tool = 1"))
    site.begin("j")

    assert "was killed" in provider.asked("m", 2).tool_results[0]
    assert not any(map(alive, pids(tmp_path / "pids", 3)))


def test_on_success_and_ending_the_rest_is_not_charged_to_the_tool(site, provider, tmp_path):
    site.apply(job(provider, TREE + "echo fine", "tool = 2"))
    site.begin("j")

    assert provider.asked("m", 2).tool_results == ["fine\n"]
    assert not any(map(alive, pids(tmp_path / "pids", 3)))


def test_on_cancel(site, provider, tmp_path):
    site.apply(job(provider, TREE + "wait"))
    run = site.begin("j")
    tree = pids(tmp_path / "pids", 3)

    assert "is cancelled" in site.cli("cancel", run).stdout

    assert not any(map(alive, tree))
    assert (site.get(run).state, len(provider.requests["m"])) == ("cancelled", 1)


@pytest.mark.parametrize(("harm", "limits"), [("crash", ""), ("freeze", "tool = 2")])
def test_when_the_worker_is_killed_or_frozen(deploy, provider, tmp_path, harm, limits):
    site = deploy(HEADWAY_LEASE="5m")
    site.apply(job(provider, TREE + "wait", limits))
    (worker,) = site.start_all("worker")
    site.begin("j")
    tree = pids(tmp_path / "pids", 3)

    getattr(worker, harm)()

    until(lambda: not any(map(alive, tree)), "the tree to end")


def test_when_a_program_kills_its_own_guard(site, tmp_path):
    site.apply(f"[jobs.j]\ncommand = {json.dumps(TREE + 'kill -9 $PPID; wait')}")

    assert site.run("j").reason == "exit_status"
    until(lambda: not any(map(alive, pids(tmp_path / "pids", 3))), "the tree to end")


def test_a_tool_sees_the_job_s_env_but_no_key_or_setting(site, provider):
    model = provider.model("m", calls("shell", command="env; cat /proc/$PPID/environ"), says("done"))
    job = '[jobs.j]\nprompt = "x"\nbackends = ["m"]\ntools = ["shell"]\nenv = { WHERE = "at ${PATH}" }'
    site.apply(model + 'api_key_env = "TEST_KEY"\n' + job)
    site.run("j")

    request = provider.asked("m", 2)
    assert request.headers["Authorization"] == "Bearer sk-test-0123456789"
    assert f"WHERE=at {site.env['PATH']}\n" in request.tool_results[0]
    assert "sk-test" not in request.tool_results[0]
    assert "HEADWAY_" not in request.tool_results[0]
