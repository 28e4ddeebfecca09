"""A model server on loopback that speaks Anthropic's Messages API and OpenAI's Responses API.

It is also the CLIs' proxy, which forwards nothing, so that it learns of any other address that they try.
"""

import itertools
import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-fake-0123456789"
READ, CACHED, WRITTEN = 100, 60, 7  # tokens of each call; those cached are among those read


@dataclass
class Says:
    text: str


@dataclass
class Calls:
    name: str
    arguments: dict = field(default_factory=dict)
    namespace: str | None = None


@dataclass
class Script:
    """JavaScript, through which Codex's own models call their tools."""

    source: str


@dataclass
class Refuses:
    status: int
    code: str


@dataclass
class Pings:
    every: float = 0.1


@dataclass
class Request:
    headers: dict
    body: dict

    def mentions(self, text):
        return text in json.dumps(self.body.get("messages") or self.body["input"])


def _messages(turn, number):
    usage = {"input_tokens": READ - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    if isinstance(turn, Pings):
        yield from itertools.repeat({"type": "ping"})
    if isinstance(turn, Says):
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": turn.text}, "end_turn"
    else:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": turn.name, "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(turn.arguments)}, "tool_use"
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": WRITTEN}}
    yield {"type": "message_stop"}


def _responses(turn, number):
    yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
    if isinstance(turn, Pings):
        yield from itertools.repeat({"type": "keepalive"})
    if isinstance(turn, Says):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": turn.text}]}
    elif isinstance(turn, Script):
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": "exec", "input": turn.source}
    else:
        item = {"type": "function_call", "call_id": f"call_{number}", "name": turn.name, "namespace": turn.namespace}
        item["arguments"] = json.dumps(turn.arguments)
    yield {"type": "response.output_item.done", "item": item | {"id": f"item_{number}"}}
    usage = {"input_tokens": READ, "output_tokens": WRITTEN, "total_tokens": READ + WRITTEN}
    usage["input_tokens_details"] = {"cached_tokens": CACHED}
    yield {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}


_APIS = {"messages": _messages, "responses": _responses}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        api = _APIS.get(self.path.partition("?")[0].rpartition("/")[2])
        if not (api and self.path.startswith("/")):
            return self.do_GET()
        mock.requests.append(request := Request({k.lower(): v for k, v in self.headers.items()}, json.loads(body)))
        number = len(mock.requests)
        turn = mock.turns[min(number, len(mock.turns)) - 1]
        turn = turn(request) if callable(turn) else turn
        if isinstance(turn, Refuses):
            error = {"type": turn.code, "code": turn.code, "message": "The mock refuses."}
            self._begin(turn.status, "application/json")
            return self.wfile.write(json.dumps({"type": "error", "error": error}).encode())
        self._begin(200, "text/event-stream")
        with suppress(ConnectionError):
            for event in api(turn, number):
                self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
                if isinstance(turn, Pings) and mock.closing.wait(turn.every):
                    break
        return None

    def do_GET(self):
        if not self.path.startswith("/"):
            self.server.elsewhere.append(self.path)
        self._begin(404, "application/json")

    do_CONNECT = do_HEAD = do_GET

    def _begin(self, status, kind):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()

    def log_message(self, *_):
        pass


class Mock(ThreadingHTTPServer):
    """Each model call gets the next of `turns`, or what that returns for the request. The last is repeated."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns, self.requests, self.elsewhere = [], [], []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()
