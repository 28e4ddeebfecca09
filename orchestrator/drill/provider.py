"""The drill's model server, on loopback."""

import json
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

NOTE = "echo checked | tee -a checks.txt"


class Provider(BaseHTTPRequestHandler):
    """`healthy` answers. `stalling` sends keepalives for ever, and `slow` does so after one tool call."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        with suppress(ConnectionError):
            self._chunk(role="assistant")
            if request["model"] == "healthy":
                for word in ("web1 ", "answers, ", "and ", "its ", "load ", "is ", "normal."):
                    self._chunk(content=word)
                    time.sleep(0.07)
                self._chunk("stop")
            elif request["model"] == "slow" and len(request["messages"]) == 1:
                function = {"name": "shell", "arguments": json.dumps({"command": NOTE})}
                self._chunk("tool_calls", tool_calls=[{"index": 0, "id": "note", "function": function}])
            else:
                while True:
                    time.sleep(0.2)
                    self._chunk()

    def _chunk(self, finish: str | None = None, **delta: object) -> None:
        self.wfile.write(f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish}]})}\n\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
