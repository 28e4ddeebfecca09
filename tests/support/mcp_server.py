"""An MCP server built with the SDK. As a script it speaks stdio; `Hosted` serves it over HTTP on loopback."""

import asyncio
import itertools
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import Response


def note(name, line):
    with Path(name).open("a") as file:
        print(line, file=file)


def build():
    server = MCPServer("kit", log_level="CRITICAL")
    met = asyncio.Barrier(3)

    @server.tool()
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    def surroundings() -> dict:
        return {"cwd": str(Path.cwd()), "env": dict(os.environ)}

    @server.tool()
    async def meet(word: str) -> str:
        await met.wait()
        return word

    @server.tool()
    async def for_ever(context: Context) -> str:
        try:
            for step in itertools.count():
                await context.report_progress(step)
                note("progress", step)
                await asyncio.sleep(0.02)
        finally:
            note("cancelled", "yes")

    @server.tool()
    def spawn() -> str:
        note("pids", os.getpid())
        note("pids", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
        return "spawned"

    @server.tool()
    async def ask_the_user(context: Context) -> str:
        return str(await context.session.elicit_form("Sure?", {"type": "object", "properties": {}}))

    @server.tool()
    def ask_in_the_result() -> types.InputRequiredResult:
        question = types.CreateMessageRequest(params=types.CreateMessageRequestParams(messages=[], max_tokens=1))
        return types.InputRequiredResult(input_requests={"q": question})

    return server


class Hosted:
    """`old` refuses the 2026 handshake, as earlier servers do. `instead` is an ASGI app that answers in its place."""

    def __init__(self, old=False):
        self.requests, self.instead, self.forget = [], None, False
        self._old, self._app = old, build().streamable_http_app()
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        options = {"log_config": None, "interface": "asgi3", "ws": "none", "timeout_graceful_shutdown": 0.1}
        self._server = uvicorn.Server(uvicorn.Config(self._serve, **options))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    async def _serve(self, scope, receive, send):
        app = self._app
        if scope["type"] == "http":
            headers = {name.decode(): value.decode() for name, value in scope["headers"]}
            self.requests.append((scope["method"], headers))
            if self._old and headers.get("mcp-method") == "server/discover":
                app = Response(status_code=400)
            elif self.forget and scope["method"] == "POST":
                app, self.forget = Response(status_code=404), False
            app = self.instead or app
        await app(scope, receive, send)

    def close(self):
        self._server.should_exit = True
        self._thread.join()


if __name__ == "__main__":
    print("kit is starting", file=sys.stderr)
    build().run()
