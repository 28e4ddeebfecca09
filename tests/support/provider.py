"""A chat-completions server on loopback, whose models follow scripts."""

import asyncio
import itertools
import json
import threading
import time
from collections import defaultdict
from dataclasses import dataclass

from aiohttp import web

from tests.support.waiting import until


def chunk(finish=None, **delta):
    return event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})


def event(body):
    envelope = {"id": "chat-1", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    return f"data: {json.dumps(envelope | body)}\n\n".encode()


DONE = b"data: [DONE]\n\n"
KEEPALIVES = [
    b": still here\n\n",
    event({"choices": []}),
    chunk(),
    chunk(content=""),
    chunk(role="assistant", content=None, tool_calls=[], reasoning_content=""),
    chunk(tool_calls=[{"index": 0, "function": {"arguments": ""}}]),
    b"data:\n\n",
    b"event: ping\ndata: {}\n\n",
]


@dataclass
class Request:
    at: float
    body: dict
    headers: dict
    closed: bool = False

    @property
    def tool_results(self):
        return [message["content"] for message in self.body["messages"] if message["role"] == "tool"]


@dataclass
class Status:
    code: int
    body: object
    headers: dict | None = None


@dataclass
class Prefill:
    """A script before which the server sends nothing, not even its headers."""

    seconds: float
    script: list


# A script is a list of steps: bytes to send, seconds to pause, an event to wait for, or an endless iterator of steps.


def used(read, written):
    return event({"choices": [], "usage": {"prompt_tokens": read, "completion_tokens": written}})


def says(text, after=0):
    usage = event({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13}})
    return [chunk(role="assistant"), after, chunk(content=text), chunk("stop"), usage, DONE]


def calls(name, /, **arguments):
    text = json.dumps(arguments)
    head = {"index": 0, "id": "call_0", "type": "function", "function": {"name": name, "arguments": text[:1]}}
    rest = {"index": 0, "function": {"arguments": text[1:]}}
    return [chunk(role="assistant", tool_calls=[head]), chunk(tool_calls=[rest]), chunk("tool_calls"), DONE]


def keepalives():
    return [chunk(role="assistant"), itertools.cycle([step for data in KEEPALIVES for step in (data, 0.05)])]


def silence():
    return [3600]


def steadily(data, seconds, every=0.1):
    return [data, every] * round(seconds / every)


class Provider:
    kind, path = "openai", "/v1/chat/completions"

    def __init__(self, tls=None):
        self.requests = defaultdict(list)
        self._scripts = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = self._await(self._start(tls))

    def model(self, name, *scripts):
        """Each request gets the next script; the last is repeated. Returns the backend's table."""
        self._scripts[name] = scripts
        return f'[backends.{name}]\nkind = "{self.kind}"\nbase_url = "{self.url}"\nmodel = "{name}"\n'

    def asked(self, name, times=1):
        until(lambda: len(self.requests[name]) >= times, f"request {times} to {name}")
        return self.requests[name][times - 1]

    def objection(self, request):
        """The Status with which a strict server would refuse the request."""

    def close(self):
        self._await(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _await(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self, tls):
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096, ssl_context=tls).start()
        return f"{'https' if tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _handle(self, http):
        if http.path != self.path:
            return web.Response(status=404)
        request = Request(time.time(), json.loads(await http.content.read()), dict(http.headers))
        seen, scripts = self.requests[request.body["model"]], self._scripts[request.body["model"]]
        script = scripts[min(len(seen), len(scripts) - 1)]
        seen.append(request)
        try:
            script = self.objection(request) or (script(request) if callable(script) else script)
            if isinstance(script, Prefill):
                await asyncio.sleep(script.seconds)
                script = script.script
            if isinstance(script, Status):
                return web.json_response(script.body, status=script.code, headers=script.headers)
            response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            await response.prepare(http)
            await self._play(script, response)
            return response
        except ConnectionError:
            return response
        finally:
            request.closed = True

    async def _play(self, steps, response):
        for step in steps:
            if isinstance(step, bytes):
                await response.write(step)
            elif isinstance(step, int | float):
                await asyncio.sleep(step)
            elif isinstance(step, threading.Event):
                while not step.is_set():
                    await response.write(KEEPALIVES[0])
                    await asyncio.sleep(0.02)
            else:
                await self._play(step, response)
