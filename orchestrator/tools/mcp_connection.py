"""One connection to an MCP server, which any task may use, cancel or close.

The SDK's client holds anyio cancel scopes, which must be left by the task that entered them. So the
client lives in a task of its own, as does each request, and no caller is ever inside such a scope.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any, TypeVar

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import Client
from mcp.shared.exceptions import MCPError, SessionNotFoundError
from mcp.shared.message import SessionMessage
from mcp.types import Implementation, JSONRPCRequest

from orchestrator.core.reasons import Failure, Reason
from orchestrator.tools.mcp_link import FAREWELL, Incoming, Link, Send

_MOST_REQUESTS = 2000  # from a server; the SDK keeps a task for each until its answer is taken
_HEADWAY = Implementation(name="headway", version=version("headway"))

T = TypeVar("T")

# These log a traceback for each odd message, and quote URLs and headers. What matters becomes a Failure.
for _name in ("mcp", "client", "httpx2", "httpcore2"):
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)


class SessionLost(Failure):
    """The server no longer knows the session, so it did not act on the request."""


class HandshakeRefused(Failure):
    """The server answered `initialize` with an error. It may speak only a later protocol, which has none."""


class Connection:
    def __init__(self, link: Link, *, probe: bool) -> None:
        """With `probe`, the server is asked for its protocol versions first. Without, it is sent `initialize`."""
        self._mode = "auto" if probe else "legacy"
        self.link = link
        self.ending: asyncio.Task[Failure] | None = None
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._scope = anyio.CancelScope()
        self._requests: set[asyncio.Task[Any]] = set()
        self._holder = asyncio.create_task(self._hold())

    @property
    def ready(self) -> bool:
        return self._client.done()

    async def ask(self, question: Callable[[Client], Awaitable[T]]) -> T:
        """Raises Failure. If this is cancelled, the server is told so in the background."""

        async def request() -> T | Exception:
            try:
                return await question(await asyncio.shield(self._client))
            except Exception as error:
                return error

        self._requests.add(asking := asyncio.create_task(request()))
        asking.add_done_callback(self._requests.discard)
        try:
            await asyncio.wait([asking, self._holder], return_when=asyncio.FIRST_COMPLETED)
        finally:
            unanswered = asking.cancel()
        if not unanswered:
            if not isinstance(answer := asking.result(), Exception):
                return answer
            if isinstance(answer, SessionNotFoundError):
                self.end(lost := SessionLost(Reason.SERVER_ERROR, "has forgotten the session"))
                raise lost
            if not self.ending:
                raise self.link.explain(answer)
        assert self.ending is not None
        cause = await asyncio.shield(self.ending)  # by then its last words are in
        raise type(cause)(cause.reason, cause.detail + self.link.last_words())

    def end(self, cause: Failure, patience: float = 0.0) -> asyncio.Task[Failure]:
        """Requests that are still open fail with the first cause. When the task is done, nothing is left."""
        if self.ending is None:
            self.ending = asyncio.create_task(self._end(cause, patience))
        return self.ending

    async def _end(self, cause: Failure, patience: float) -> Failure:
        if patience and self._requests:  # cancelled ones, which have yet to tell the server
            await asyncio.wait(self._requests, timeout=patience / 4)
        self._scope.cancel()
        await asyncio.wait([self._holder], timeout=FAREWELL)
        while self._holder.cancel():  # unlike a scope, this cuts short the SDK's shielded goodbye
            await asyncio.wait([self._holder], timeout=0.1)
        await self.link.end(patience)
        return cause

    async def _hold(self) -> None:
        try:
            with self._scope:
                # No checks against output schemas: their patterns would run on the event loop, without a bound.
                client = Client(
                    self._transport(), mode=self._mode, client_info=_HEADWAY, cache=None, validate_tool_results=False
                )
                async with client:
                    self._client.set_result(client)
                    await anyio.sleep_forever()
        except Exception as error:
            self._fail(error)
        finally:
            self.end(Failure(Reason.NETWORK, "closed the connection"))

    def _fail(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = self.link.explain(error)
        refused = isinstance(error, MCPError) and self._mode == "legacy" and not self.ready
        self.end(HandshakeRefused(cause.reason, cause.detail) if refused else cause)

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[tuple[Any, Any]]:
        inward, received = anyio.create_memory_object_stream[SessionMessage | Exception]()
        to_send, outward = anyio.create_memory_object_stream[SessionMessage]()
        with inward, received, to_send, outward:
            async with self.link.open() as (incoming, send), anyio.create_task_group() as relays:
                relays.start_soon(self._receive, incoming, inward)
                relays.start_soon(_forward, outward, send)
                yield received, to_send
                relays.cancel_scope.cancel()

    async def _receive(self, incoming: Incoming, inward: ObjectSendStream[SessionMessage | Exception]) -> None:
        requests = 0
        try:
            async for item in incoming:
                requests += isinstance(item, SessionMessage) and isinstance(item.message, JSONRPCRequest)
                if requests > _MOST_REQUESTS:
                    raise Failure(Reason.SETUP, f"made more than {_MOST_REQUESTS} requests of its own")
                await inward.send(item)
            raise Failure(Reason.NETWORK, "closed the connection")
        except Failure as failure:
            self._fail(failure)
        except anyio.BrokenResourceError:
            pass  # the client is leaving, and has its own reason


async def _forward(outward: ObjectReceiveStream[SessionMessage], send: Send) -> None:
    async for message in outward:
        await send(message)
