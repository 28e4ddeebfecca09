"""The drill's private stack: a temporary folder, its own Redis, and none of the user's settings or keys."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import replace
from http.server import ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.config.loader import load_fleet
from orchestrator.config.settings import Settings
from orchestrator.core.reasons import Reason
from orchestrator.core.records import Run
from orchestrator.drill import wedged_cli
from orchestrator.drill.provider import Provider
from orchestrator.drill.scenes import Scene
from orchestrator.errors import HeadwayError
from orchestrator.runtime import health, roles
from orchestrator.runtime.broker import Broker
from orchestrator.runtime.supervised import Child
from orchestrator.store import jobs, runs
from orchestrator.tools.environment import Environment
from orchestrator.tools.process import STOPPING

PATIENCE = 60.0


class Stage:
    def __init__(self, folder: Path, url: str, cleanup: ExitStack) -> None:
        self.folder = folder
        self._cleanup = cleanup
        self._log = cleanup.enter_context((folder / "stage.log").open("w"))
        self._broker = Broker(Settings.model_construct(home=folder / "home"))
        self.store = self._broker.store
        python = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
        self._environment = (
            Environment(os.environ).inherited
            | python
            | {
                "HEADWAY_HOME": str(folder / "home"),
                "HEADWAY_LEASE": "3s",
                "HEADWAY_SHUTDOWN_GRACE": "0",
                "DRILL_URL": url,
                "DRILL_PYTHON": sys.executable,
                "DRILL_CLI": wedged_cli.__file__,
            }
        )
        self._start(roles.redis_server(self._broker.settings))
        self._doomed: Child | None = self._start(roles.worker("first"))
        self._start(roles.monitor())
        self._start(roles.beat())
        self._give_up = time.monotonic() + PATIENCE
        while broken := [
            finding for finding in health.check(self._broker) if not finding.ok and finding.name != "jobs"
        ]:
            self._keep_patience(f"{broken[0].name}: {broken[0].detail}")
            time.sleep(0.05)
        (file := folder / "jobs.toml").write_bytes(Path(__file__).with_name("jobs.toml").read_bytes())
        jobs.apply(self.store, load_fleet(file))

    def _start(self, role: roles.Role) -> Child:
        child = Child(replace(role, env=self._environment, inherits=False), output=self._log)
        self._cleanup.callback(lambda: child.wait(time.monotonic() + 2 * STOPPING))
        self._cleanup.callback(child.ask_to_end)
        return child

    def _keep_patience(self, waiting_for: str) -> None:
        if time.monotonic() > self._give_up:
            said = (self.folder / "stage.log").read_text()[-2000:]
            raise HeadwayError(f"the drill is stuck ({waiting_for}). Its processes said:\n{said}")

    def begin(self, job: str) -> Run:
        self._give_up = time.monotonic() + PATIENCE
        run = runs.start(self.store, job)
        assert run is not None
        return run

    def direct(self, scene: Scene, run: Run) -> None:
        """Called as the run goes on: kills the worker on its cue."""
        self._keep_patience(f"run {run.id} is {run.state}")
        cue = run.attempts and run.attempts[0].pulse.last_progress == "tool_end"
        if scene.reason is Reason.WORKER_LOST and cue and self._doomed:
            self._doomed.kill()
            self._doomed = None
            self._start(roles.worker("second"))


@contextmanager
def open_stage() -> Iterator[Stage]:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="headway-drill-")))
        cleanup.enter_context(chdir(folder))  # away from the user's .env
        provider = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Provider))
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        cleanup.callback(provider.shutdown)
        yield Stage(folder, f"http://127.0.0.1:{provider.server_port}/v1", cleanup)
