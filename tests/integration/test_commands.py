"""The commands that need no server, as a user runs them."""

import json
import shutil
import signal
import subprocess
import time

import pytest

from tests.support.deployment import BIN
from tests.support.provider import calls, chunk, keepalives, says, steadily
from tests.support.waiting import alive, pids, until

AGENT = '[jobs.j]\nprompt = "x"\nbackends = ["m"]\n'


@pytest.fixture
def here(deploy):
    return deploy(redis=False)


def test_the_starter_file_works_as_it_is_and_with_its_example_uncommented(here, tmp_path):
    here.cli("init")
    assert here.json("try", "example-probe")["output"].endswith(" answers\n")
    assert "already exists" in here.cli("init", code=2).stderr

    head, example = (tmp_path / "headway.toml").read_text().split("#\n", 1)
    here.write(head + "\n".join(line[2:] for line in example.splitlines()))
    assert "is valid: 2 jobs" in here.cli("check").stdout


def test_try_supervises_and_fails_over_without_a_server(here, provider):
    models = provider.model("a", keepalives()) + provider.model("b", says("up"))
    here.write(models + '[jobs.j]\nprompt = "x"\nbackends = ["a", "b"]\nlimits.idle = 0.5')

    done = here.cli("try", "j", "--json")

    run = json.loads(done.stdout)
    assert [attempt["reason"] for attempt in run["attempts"]] == ["active_work_without_progress", None]
    assert run["ended_at"].endswith("Z")
    assert "stall job=j" in done.stderr


def test_ctrl_c_cancels_a_try_and_ends_its_processes(here, tmp_path):
    here.write('[jobs.j]\ncommand = "echo $$ > pids; sleep 600"')
    trying = here.start("try", "j")
    (pid,) = pids(tmp_path / "pids", 1)

    trying.send_signal(signal.SIGINT)

    assert trying.wait(30) == 1
    assert ("cancelled" in trying.log, alive(pid)) == (True, False)


def test_output_reaches_the_terminal_as_text(here):
    here.write(r"""jobs.j.command = ['printf', '\033[2J[red]x[/red] :smile:']""")
    assert here.cli("try", "j").stdout.endswith("\\x1b[2J[red]x[/red] :smile:\n")


def test_next_lists_fire_times_in_the_job_s_zone(here):
    here.write('[jobs.j]\ncron = "30 2 * * *"\ntimezone = "Europe/Berlin"\ncommand = "true"')

    times = here.json("next", "j", "--after", "2027-03-27T12:00", "--count", "2")

    assert times == ["2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"]
    assert "--after" in here.cli("next", "j", "--after", "tomorrow", code=2).stderr
    assert 'no job "k"' in here.cli("next", "k", code=2).stderr


def test_what_is_missing_is_named_with_its_remedy(here):
    assert "headway init" in here.cli("check", code=2).stderr
    here.write("# only a comment")
    assert "is empty" in here.cli("check", code=2).stderr
    assert "start it with `headway up`" in here.cli("runs", code=1).stderr
    here.env["PATH"] = str(BIN)
    assert "apt-get install redis-server" in here.cli("up", code=1).stderr


def test_a_wheel_holds_every_file_that_the_packages_read(tmp_path, pytestconfig):
    root = pytestconfig.rootpath
    subprocess.run([BIN / "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=root, check=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "wheel", "zip")

    def files(top):
        found = [path for package in ("orchestrator", "tasks") for path in (top / package).rglob("*.*")]
        return {path.relative_to(top) for path in found if "__pycache__" not in path.parts}

    assert files(tmp_path / "wheel") == files(root)


def test_a_process_that_was_paused_does_not_blame_its_backend(here, provider, tmp_path):
    here.write(provider.model("m", [*steadily(chunk(content="."), 3), *says("")]) + AGENT + "limits.idle = 1")
    trying = here.start("try", "j")
    request = provider.asked("m")

    trying.freeze()
    until(lambda: time.time() > request.at + 1.5)
    trying.thaw()

    assert trying.wait(30) == 0
    assert len(provider.requests["m"]) == 1


def test_secrets_that_a_tool_prints_are_neither_kept_nor_sent_on(here, provider, tmp_path):
    (tmp_path / ".env").write_text("MINE=value-of-mine\nOTHER_TOKEN=value-of-other\nPLAIN=value-in-the-open\n")
    model = provider.model("m", calls("shell", command="cat .env"), says("it is value-of-mine"))
    here.write(model + 'api_key_env = "MINE"\n' + AGENT + 'tools = ["shell"]')

    assert here.json("try", "j")["output"] == "it is ${MINE}"
    assert provider.asked("m", 2).tool_results == [
        "MINE=${MINE}\nOTHER_TOKEN=${OTHER_TOKEN}\nPLAIN=value-in-the-open\n"
    ]


def test_a_remote_endpoint_is_reached_through_the_proxy(here, provider):
    here.env |= {"http_proxy": provider.url.removesuffix("/v1"), "no_proxy": ""}
    here.write(provider.model("m", says("proxied")).replace(provider.url, "http://llm.invalid/v1") + AGENT)

    assert here.json("try", "j")["output"] == "proxied"
    assert provider.asked("m").headers["Host"] == "llm.invalid"
