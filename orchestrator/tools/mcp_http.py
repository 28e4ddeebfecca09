"""An MCP server at a URL: the SDK's streamable HTTP, with bounds on what it reads."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache

import httpx2
from mcp.client.streamable_http import streamable_http_client

from orchestrator.core.reasons import Failure, Reason
from orchestrator.tools.mcp_link import LONGEST_MESSAGE, TOO_LONG, Incoming, Link, Send

_trust = lru_cache(8)(ssl.create_default_context)


class _Refused(httpx2.RequestError):
    """The SDK fails only the one request for an error of this family."""


class _Capped(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for data in self._body:
            if (size := size + len(data)) > LONGEST_MESSAGE:
                raise _Refused(TOO_LONG)
            yield data

    async def aclose(self) -> None:
        await self._body.aclose()


class Http(Link):
    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        proxy: str | None,
        variables: Mapping[str, str],
        redact: Callable[[str], str],
    ) -> None:
        super().__init__(redact)
        self._url = url
        self._headers = {name: value.strip() for name, value in headers.items()}
        self._proxy = proxy
        self._certificates = {"cafile": variables.get("SSL_CERT_FILE"), "capath": variables.get("SSL_CERT_DIR")}
        self._status = 0  # of the latest POST, which the SDK's errors leave out

    @asynccontextmanager
    async def open(self) -> AsyncIterator[tuple[Incoming, Send]]:
        async with (
            await asyncio.to_thread(self._client) as client,
            streamable_http_client(
                self._url, http_client=client, max_sse_event_size=LONGEST_MESSAGE, keep_open_on_network_error=True
            ) as (incoming, outgoing),
        ):
            yield incoming, outgoing.send

    def _client(self) -> httpx2.AsyncClient:
        """Slow the first time: it reads certificates and imports its transport. No error quotes a value."""
        for name, value in self._headers.items():
            if not (value.isascii() and value.isprintable()):
                raise Failure(Reason.SETUP, f"cannot be sent the header {name}: its value must be one line of ASCII")
        try:
            trust = _trust(**self._certificates)
        except OSError as error:
            raise Failure(Reason.SETUP, f"cannot be verified: SSL_CERT_FILE is not usable: {error}") from None
        try:
            if (url := httpx2.URL(self._url)).scheme not in ("http", "https") or not url.host:
                raise ValueError
            return httpx2.AsyncClient(
                headers={"Accept-Encoding": "identity", **self._headers},
                verify=trust,
                proxy=self._proxy,
                trust_env=False,
                timeout=None,  # only the watchdog times a request
                limits=httpx2.Limits(max_keepalive_connections=0),  # a stale connection would look like a fault
                event_hooks={"response": [self._inspect]},
            )
        except (httpx2.InvalidURL, ValueError, ImportError):
            raise Failure(Reason.SETUP, "has a url, or a proxy, that is not an http:// or https:// URL") from None

    async def _inspect(self, response: httpx2.Response) -> None:
        method = response.request.method
        if method == "POST":
            self._status = response.status_code
        if response.headers.get("content-encoding", "identity") != "identity":
            raise _Refused("sent a compressed answer, though it was asked not to")
        events = response.headers.get("content-type", "").startswith("text/event-stream")
        if not (events and response.is_success and method != "DELETE"):  # the SDK bounds each event, but no body
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Capped(response.stream)

    async def end(self, patience: float) -> None:
        """Leaving `open` has ended the session."""

    def explain(self, error: BaseException) -> Failure:
        cause, status = error.__cause__, self._status
        if isinstance(cause, _Refused):
            return Failure(Reason.SETUP, str(cause))
        if isinstance(cause, httpx2.RequestError):  # the text of other errors can quote a header
            text = self._quote(cause, 300) if isinstance(cause, httpx2.ConnectError) else ""
            return Failure(Reason.NETWORK, f"cannot be reached: {text or type(cause).__name__}")
        if isinstance(error, Failure) or status < 400:
            return super().explain(error)
        if status in (401, 403):
            return Failure(Reason.AUTH, f"answered HTTP {status}; check the key in its headers")
        reason = Reason.SERVER_ERROR if status >= 500 or status == 429 else Reason.SETUP
        hint = "; its url must be that of a streamable HTTP endpoint" if status in (404, 405) else ""
        return Failure(reason, f"answered HTTP {status}: {self._quote(error)}{hint}")
