"""MCP servers as tools: real ones over stdio and HTTP, and one that breaks the rules."""

import asyncio
import gc
import itertools
import json
import logging
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from math import inf
from pathlib import Path

import psutil
import pytest
from starlette.responses import Response, StreamingResponse

from orchestrator.config.limits import resolve
from orchestrator.config.loader import load_fleet
from orchestrator.core.watchdog import Watchdog
from orchestrator.runtime.local import perform
from orchestrator.runtime.services import open_services
from orchestrator.tools.mcp import Servers
from orchestrator.tools.process import Processes
from tests.support import mcp_server
from tests.support.deployment import free_port
from tests.support.provider import calls, says
from tests.support.waiting import alive, lines, pids, until

SECRET = "mcp-secret-0123456789"


def command(*argv):
    return f"command = {json.dumps(argv)}\n"


KIT = command(sys.executable, mcp_server.__file__)


def unruly(*pages):
    return command(sys.executable, "-S", str(Path(mcp_server.__file__).with_name("mcp_unruly.py")), json.dumps(pages))


def jobs_file(provider, server, script, job=""):
    model = provider.model("m", *(calls(f"kit__{s}") if isinstance(s, str) else s for s in script), says("done"))
    return f'{model}[mcp.kit]\n{server}\n[jobs.j]\nprompt = "Go."\nbackends = ["m"]\nretries = 0\ntools = "kit"\n{job}'


@pytest.fixture
def prepare(provider, tmp_path, monkeypatch, caplog):
    def make(server, *script, job=""):
        (tmp_path / "f.toml").write_text(jobs_file(provider, server, script, job))
        return load_fleet(tmp_path / "f.toml").jobs["j"]

    monkeypatch.setenv("KIT_KEY", SECRET)
    caplog.set_level(logging.DEBUG)
    yield make
    gc.collect(1)  # a task that nobody waited for is reported when it is freed
    records = caplog.get_records("call") + caplog.records
    assert not [r for r in records if r.name.startswith(("mcp", "client", "httpx", "httpcore"))]
    assert not [r for r in records if r.name == "asyncio" and r.levelno >= logging.WARNING]


@pytest.fixture
def play(prepare, provider):
    """The run, and what the model was told of its calls."""

    def run(*arguments, **options):
        ended = perform(prepare(*arguments, **options), lambda *_: None).run
        return ended, [result for request in provider.requests["m"][-1:] for result in request.tool_results]

    return run


@pytest.fixture
def directly(prepare):
    def run(server, scene):
        async def attend():
            async with open_services(lease=inf) as services:
                processes = Processes(services.guards, Watchdog(resolve({}), lambda: 0.0), lambda: 600.0)
                servers = Servers(prepare(server), services.environment.current(), processes)
                try:
                    await asyncio.create_task(servers.connect("kit"))
                    return await scene(servers)
                finally:
                    await servers.close()

        return asyncio.run(attend())

    return run


@pytest.fixture
def host():
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(closing(mcp_server.Hosted(**options)))


def remote(hosted):
    return f'url = "{hosted.url}"\nheaders.Authorization = "Bearer ${{KIT_KEY}}"\n'


def test_a_worker_runs_a_server_that_sees_none_of_its_secrets_and_leaves_nothing(site, provider, tmp_path):
    (tmp_path / "work").mkdir()
    script = [calls("kit__add", a=2, b=3), "surroundings", "spawn"]
    site.apply(jobs_file(provider, KIT + 'env.OWN = "1"', script, 'workdir = "work"\nenv.OF_THE_JOB = "2"'))

    run = site.run("j")

    total, surroundings, _ = provider.asked("m", 4).tool_results
    seen = json.loads(surroundings)
    assert (run.output, total, seen["cwd"]) == ("done", "5", str(tmp_path / "work"))
    assert (seen["env"]["OWN"], seen["env"]["OF_THE_JOB"]) == ("1", "2")
    assert "TEST_KEY" not in seen["env"]
    assert not any(map(alive, pids(tmp_path / "work/pids", 2)))
    add = provider.asked("m").body["tools"][0]["function"]
    assert (add["name"], add["description"]) == ("kit__add", "Add two numbers.")
    assert add["parameters"]["required"] == ["a", "b"]


def test_progress_does_not_save_a_local_tool_whose_tree_ends_and_whose_server_starts_afresh(play, tmp_path):
    left = []

    def look(_):
        left.extend(filter(alive, pids(tmp_path / "pids", 2)))
        return calls("kit__add", a=1, b=1)

    run, (_, overran, total) = play(KIT, "spawn", "for_ever", look, job="limits.tools.kit__for_ever = 1")

    assert "outlasted its bound of 1s and was killed with its server" in overran
    assert len(lines(tmp_path / "progress")) > 1
    assert (left, total, run.output) == ([], "2", "done")


@pytest.mark.parametrize("old", [False, True])
def test_progress_does_not_save_a_remote_tool_and_its_server_is_told(play, host, tmp_path, old):
    hosted, told = host(old=old), []

    def look(_):
        told.extend(until(lambda: lines(tmp_path / "cancelled"), "the cancellation"))
        return calls("kit__add", a=1, b=1)

    script = ["for_ever", look, "ask_the_user", "ask_in_the_result"]
    run, (overran, total, *asked) = play(remote(hosted), *script, job="limits.tools.kit__for_ever = 0.7")

    assert "and was cancelled" in overran
    assert (told, total, run.output) == (["yes"], "2", "done")
    assert [answer[:6] for answer in asked] == ["Error:"] * 2
    assert {headers["authorization"] for _, headers in hosted.requests} == {f"Bearer {SECRET}"}
    assert (hosted.requests[-1][0] == "DELETE") == old


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_calls_from_several_tasks_run_at_the_same_time(directly, host, transport):
    async def scene(servers):
        return await asyncio.gather(*(servers.call("kit__meet", {"word": word}) for word in "abc"))

    assert directly(KIT if transport == "stdio" else remote(host()), scene) == [(word, False) for word in "abc"]


def test_a_cancelled_call_fails_its_neighbour_and_the_next_calls_share_one_new_server(directly, tmp_path):
    async def scene(servers):
        hung, neighbour = (asyncio.create_task(servers.call(f"kit__{name}", {})) for name in ("hang", "ok"))
        await asyncio.to_thread(until, (tmp_path / "hanging").exists)
        hung.cancel()
        await asyncio.wait([hung])
        assert not alive(pids(tmp_path / "pids", 1)[0])
        return await neighbour, await asyncio.gather(*(servers.call("kit__ok", {}) for _ in range(3)))

    (said, failed), later = directly(unruly(["hang", "ok"]), scene)

    assert failed
    assert "when another call to it was stopped" in said
    assert (later, len(lines(tmp_path / "pids"))) == ([("ok", False)] * 3, 2)


def test_closing_outlasts_a_cancellation_and_is_final(directly, tmp_path):
    async def scene(servers):
        hung = asyncio.create_task(servers.call("kit__stubborn", {}))
        await asyncio.to_thread(until, (tmp_path / "hanging").exists)
        ending = asyncio.create_task(servers.close())
        await asyncio.sleep(0)
        while ending.cancel():
            await asyncio.wait([ending], timeout=0.02)
        assert ending.cancelled()
        assert not alive(pids(tmp_path / "pids", 1)[0])
        return [await hung, await servers.call("kit__stubborn", {})]

    assert directly(unruly(["stubborn"]), scene) == [("MCP server kit was ended with the attempt", True)] * 2
    assert (tmp_path / "termed").exists()


def test_an_attempt_that_is_stopped_in_a_call_leaves_no_server(play, tmp_path):
    run, _ = play(unruly(["hang"]), "hang", job="limits.hard = 1")

    assert run.reason == "hard_deadline"
    assert not alive(pids(tmp_path / "pids", 1)[0])


def test_no_descriptor_or_task_is_left_whenever_a_start_is_cancelled(directly):
    async def scene(servers):
        await servers.call("kit__crash", {})
        before = psutil.Process().num_fds()
        for turns in range(1, 25):
            call = asyncio.create_task(servers.call("kit__hang", {}))
            for _ in range(turns):
                await asyncio.sleep(0)
            call.cancel()
            await asyncio.wait([call])
        await asyncio.sleep(0)
        return max(psutil.Process().num_fds() - before, 0), asyncio.all_tasks() - {asyncio.current_task()}

    assert directly(unruly(["crash", "hang"]), scene) == (0, set())


def test_whatever_a_server_does_in_a_call_the_model_is_told_and_the_run_goes_on(play, tmp_path):
    expected = {
        "media": "[image/png, not shown]\n[link to log: file:///log]\n[file:///note]\ninside\n[file:///blob, binary,",
        "structured": '{"ok": "sí"}',
        "refuses": "Error: the tool failed\nno",
        "malformed": "sent an answer that is not MCP: content",
        "half": "cut ?",
        "sample": "Sampling not supported",
        "crash": "MCP server kit ended: exit status 1; it last printed: out of cheese",
        "endless": "sent a message of more than 16 MiB",
        "pester": "made more than 2000 requests",
        "noisy": "noisy",
    }

    run, told = play(unruly(list(expected)), *expected)

    assert [(part, said) for part, said in zip(expected.values(), told, strict=True) if part not in said] == []
    assert (run.output, told[-1], len(lines(tmp_path / "pids"))) == ("done", "noisy", 4)
    assert (tmp_path / "goodbye").exists()


def test_every_page_is_listed_under_names_that_model_apis_take(play, provider):
    own = ["a.b", "a/b", "a_b", "x" * 80 + "1", "x" * 80 + "2", "größe", "taken"]
    fixed = '[tools.kit__taken]\ncommand = ["echo", "fixed"]\n'

    def offered(request):
        return [tool["function"]["name"] for tool in request.body["tools"]]

    script = [lambda request, index=index: calls(offered(request)[index]) for index in range(len(own) + 1)]
    server = unruly(own[:2], [], own[2:]) + fixed
    provider_file = jobs_file(provider, server, script).replace('tools = "kit"', 'tools = ["kit", "kit__taken"]')
    Path("f.toml").write_text(provider_file)
    perform(load_fleet(Path("f.toml")).jobs["j"], lambda *_: None)

    last = provider.requests["m"][-1]
    assert last.tool_results == ["fixed\n", *own]
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", f"mcp__headway__{name}") for name in offered(last))
    assert "kit__a_b" in offered(last)


def test_a_program_that_speaks_only_the_newest_protocol_works_too(play):
    assert play(unruly(["ok"]) + 'env.NEW = "1"', "ok")[1] == ["ok"]


def test_only_allowed_tools_can_be_called(play):
    _, told = play(unruly(["read"], ["erase"]) + 'tools = ["read"]', "read", "erase")

    assert told[0] == "read"
    assert told[1].startswith("Error: there is no tool 'kit__erase'")


def test_a_restart_is_on_the_clock_of_its_call(play, tmp_path):
    once = ["sh", "-c", 'test -e pids && exec sleep 600; exec "$@"', "sh", *json.loads(unruly(["crash", "ok"])[10:])]

    run, told = play(command(*once), "crash", "ok", job="limits.tools.kit__ok = 0.3")

    assert "kit__ok outlasted its bound of 300ms" in told[1]
    assert run.output == "done"


@pytest.mark.parametrize(
    ("server", "reason", "detail"),
    [
        (unruly(["read"]) + 'tools = ["raed"]', "setup", "has no tool 'raed', which its `tools` lists; did you mean"),
        (unruly(["a"], None), "setup", "has a list of tools that does not end"),
        (unruly([]), "setup", "offers no tools"),
        (command("./missing"), "setup", "cannot start: [Errno 2]"),
        (
            command("sh", "-c", "seq 99999 >&2; echo bad key $K >&2; exit 3") + 'env.K = "${KIT_KEY}"',
            "setup",
            "99999\nbad key ${KIT_KEY}",
        ),
        (KIT + 'env.K = "${UNSET}"', "setup", "cannot be used: UNSET is not set on this worker"),
        ('url = "${KIT_KEY}"', "setup", "not an http:// or https:// URL"),
        ('url = "http://127.0.0.1:PORT/mcp"', "network", "cannot be reached"),
        ('url = "http://127.0.0.1:PORT/mcp"\nheaders.Key = "é"', "setup", "the header Key"),
    ],
    ids=itertools.count(),
)
def test_a_server_that_cannot_be_used_fails_the_attempt_before_the_model_is_asked(
    play, provider, server, reason, detail
):
    run, _ = play(server.replace("PORT", str(free_port())))

    assert (run.reason, run.detail[:15], provider.requests["m"]) == (reason, "MCP server kit ", [])
    assert detail in run.detail


def test_a_server_that_never_initialises_is_ended_at_its_bound(play, tmp_path):
    run, _ = play(command("sh", "-c", "echo $$ >pids; echo please log in >&2; sleep 600"), job="limits.tools.kit = 1")

    assert run.reason == "blocked_tool_call"
    assert run.detail == "MCP server kit did not list its tools in 1s; it last printed: please log in"
    assert not alive(pids(tmp_path / "pids", 1)[0])


def endless(kind):
    return lambda *request: StreamingResponse(itertools.repeat(b"data: " + b"x" * 2**20), media_type=kind)(*request)


@pytest.mark.parametrize(
    ("answer", "reason", "detail"),
    [
        (Response(SECRET, 401), "auth", "answered HTTP 401; check the key in its headers"),
        (Response(status_code=503), "server_error", "answered HTTP 503"),
        (Response(status_code=404), "setup", "streamable HTTP endpoint"),
        (Response("<html>", media_type="text/html"), "setup", "Unexpected content type"),
        (endless("application/json"), "setup", "more than 16 MiB"),
        (endless("text/event-stream"), "setup", "exceeded the 16777216 byte limit"),
    ],
    ids=itertools.count(),
)
def test_a_url_that_refuses_or_floods_is_named(play, host, answer, reason, detail):
    hosted = host()
    hosted.instead = answer

    run, _ = play(remote(hosted))

    assert run.reason == reason
    assert detail in run.detail
    assert SECRET not in run.detail


def test_a_forgotten_session_is_opened_again_and_a_wedged_server_does_not_hold_the_run(play, host):
    hosted = host(old=True)

    async def wedged(scope, receive, send):
        while (await receive())["type"] != "http.disconnect":
            pass

    def forget(_):
        hosted.forget = True
        return calls("kit__add", a=1, b=1)

    def wedge(_):
        hosted.instead = wedged
        return calls("kit__spawn")

    run, told = play(remote(hosted), forget, wedge, job="limits.tools.kit__spawn = 0.2")

    assert (told[0], run.output) == ("2", "done")
    assert "timed out" in told[1]


def test_the_sdk_is_imported_off_the_loop_and_on_no_clock(provider, tmp_path):
    (tmp_path / "f.toml").write_text(jobs_file(provider, unruly(["ok"]), ["ok"], "limits = { tool = 2, idle = 2 }"))
    slow_import = """
import pathlib, sys, threading, time
from orchestrator.config.loader import load_fleet
from orchestrator.runtime.local import perform

def hook(event, details):
    if event == "import" and details[0] == "mcp":
        print(threading.current_thread() is threading.main_thread())
        time.sleep(2)

sys.addaudithook(hook)
print(perform(load_fleet(pathlib.Path("f.toml")).jobs["j"], lambda *_: None).run.output)
"""
    done = subprocess.run([sys.executable, "-c", slow_import], capture_output=True, text=True)

    assert done.stdout.split() == ["False", "done"], done.stderr


def test_a_long_error_is_not_cut_inside_a_secret(play):
    _, (told,) = play(unruly(["rambles"]) + 'env.K = "${KIT_KEY}"', "rambles")
    assert "x${KIT_KEY}x" in told
