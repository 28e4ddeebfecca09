"""A real redis-server and real Headway processes, in a folder of their own."""

import itertools
import json
import os
import random
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from orchestrator.config.loader import load_fleet
from orchestrator.config.settings import Settings
from orchestrator.runtime import roles
from orchestrator.runtime.broker import Broker
from orchestrator.store import jobs, runs
from orchestrator.store.client import Unavailable
from tests.support.waiting import until

BIN = Path(sys.executable).parent
# Below those that the kernel hands out to any socket, and a thousand apart for each of pytest's processes.
_FIRST_PORT = 12_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 20 * 1000
_PORTS = itertools.cycle(random.sample(range(_FIRST_PORT, _FIRST_PORT + 1000), 1000))


def free_port():
    """One that stays free until its test binds it."""
    for port in itertools.islice(_PORTS, 1000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError(f"no port is free from {_FIRST_PORT} on")


class Process(subprocess.Popen):
    def __init__(self, argv, log, **options):
        self.log_file = log
        with log.open("ab") as output:
            super().__init__(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)

    @property
    def log(self):
        return self.log_file.read_text()

    def logged(self, text):
        until(lambda: text in self.log or self.poll() is not None, f"{text!r} in {self.log_file}")
        assert text in self.log
        return self

    def freeze(self):
        self.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.send_signal(signal.SIGCONT)

    def crash(self):
        self.kill()
        self.wait()


class Deployment:
    def __init__(self, folder, **env):
        self.folder = folder
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("HEADWAY_")}
        self.env |= {"HEADWAY_FLOWER_PORT": str(free_port()), "PATH": f"{BIN}:{os.environ['PATH']}"} | env
        url = env.get("HEADWAY_REDIS_URL")
        self.settings = Settings(_env_file=None, home=folder / ".headway", redis_url=url)
        self.broker = Broker(self.settings)
        self.store = self.broker.store
        self.processes = []

    def spawn(self, name, *argv, **env):
        log = self.folder / f"{name}-{len(self.processes)}.log"
        self.processes.append(Process(argv, log, cwd=self.folder, env=self.env | env))
        return self.processes[-1]

    def start_redis(self):
        self.redis = self.spawn("redis", *roles.redis_server(self.settings).argv)
        until(self.reachable, "Redis")

    def reachable(self):
        with suppress(Unavailable):
            return jobs.names(self.store) is not None

    def start(self, role, *options, **env):
        return self.spawn(role, BIN / "headway", role, *options, **env)

    def start_all(self, *names):
        """Starts the roles side by side, and waits until each is ready."""
        return [process.logged(" ready") for process in [self.start(name) for name in names]]

    def write(self, text):
        (self.folder / "headway.toml").write_text(text)

    def apply(self, text):
        self.write(text)
        jobs.apply(self.store, load_fleet(self.folder / "headway.toml"))

    def cli(self, *words, code=0, **options):
        done = subprocess.run(
            [BIN / "headway", *words], cwd=self.folder, env=self.env, capture_output=True, text=True, **options
        )
        assert code in (None, done.returncode), done.stdout + done.stderr
        return done

    def json(self, *words, code=0):
        return json.loads(self.cli(*words, "--json", code=code).stdout)

    def begin(self, job):
        return runs.start(self.store, job).id

    def get(self, run):
        return runs.get(self.store, run)

    def when(self, run, condition):
        def check():
            with suppress(Unavailable):
                return condition(found := self.get(run)) and found

        return until(check, f"run {run}")

    def ended(self, run):
        return self.when(run, lambda found: found.ended)

    def run(self, job):
        return self.ended(self.begin(job))

    def history(self, job):
        """Oldest first."""
        return runs.newest(self.store, 1000, [job])[::-1]

    def first_run(self, job):
        return until(lambda: self.history(job), f"a run of {job}")[0].id

    def journal(self, run):
        return runs.journal(self.store, run)

    def close(self):
        for process in reversed(self.processes):
            if "up" in process.args:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(20)
            process.crash()
            print(f"--- {process.log_file.name}\n{process.log[-6000:]}")
        self.store.client.close()
        self.settings.embedded_socket().unlink(missing_ok=True)


def story(run):
    return [(attempt.backend, attempt.reason) for attempt in run.attempts]
