"""Runs `baseline.py` on stock Celery workers, beside a deployment and on its Redis."""

from contextlib import contextmanager
from pathlib import Path

import redis
from celery import Celery

from tests.support.deployment import BIN


class Stock:
    def __init__(self, site, provider):
        socket = str(site.settings.embedded_socket())
        self._site = site
        self._env = {"SOCKET": socket, "URL": provider.url, "PYTHONPATH": str(Path(__file__).parent)}
        self._sender = Celery(broker=f"redis+socket://{socket}?virtual_host=1")
        self._results = redis.Redis(unix_socket_path=socket, db=1)

    @contextmanager
    def worker(self, pool, concurrency):
        options = "-P", pool, "-c", str(concurrency), "--task-events", "--without-mingle", "--without-gossip"
        worker = self._site.spawn(pool, BIN / "celery", "-A", "baseline", "worker", *options, **self._env)
        try:
            yield worker.logged("[queues]")
        finally:
            worker.terminate()
            worker.wait()

    def start(self, model):
        self._sender.send_task("ask", [model])

    def finished(self):
        return self._results.llen("answers")
