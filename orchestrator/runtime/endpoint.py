"""`/metrics` and `/healthz`, on HEADWAY_METRICS_PORT."""

import logging
import os
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import msgspec

from orchestrator.runtime import health, log
from orchestrator.runtime.broker import Broker

RETRY_PAUSE = 1.0
SERVED_ELSEWHERE = "HEADWAY_METRICS_SERVED_BY_UP"


def serve(broker: Broker) -> None:
    """In the background, if a port is set. Of several processes with one port, one serves and the rest stand by."""
    if (port := broker.settings.metrics_port) is None or SERVED_ELSEWHERE in os.environ:
        return

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, kind, body = _answer(broker, self.path.partition("?")[0])
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    def listen() -> None:
        told = False
        while True:
            try:
                ThreadingHTTPServer((broker.settings.metrics_host, port), Handler).serve_forever()
            except OSError as error:
                if not told:
                    log.event("metrics_port_taken", logging.WARNING, port=port, detail=error, action="keep trying")
                told = True
                time.sleep(RETRY_PAUSE)

    threading.Thread(target=listen, name="headway-endpoint", daemon=True).start()


def _answer(broker: Broker, path: str) -> tuple[int, str, bytes]:
    if path == "/metrics":
        from orchestrator.runtime.metrics import exposition

        return 200, "text/plain; version=0.0.4; charset=utf-8", exposition(broker.store)
    if path == "/healthz":
        findings = health.check(broker)
        ok = all(finding.ok for finding in findings)
        return 200 if ok else 503, "application/json", msgspec.json.encode({"ok": ok, "checks": findings})
    return 404, "text/plain", b"Try /metrics or /healthz.\n"
