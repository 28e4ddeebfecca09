"""Posting to a model server and reading the answer as it comes."""

import ipaddress
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
import msgspec

from orchestrator.backends.context import Context
from orchestrator.backends.faults import classify
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.watchdog import Event

_CONNECT_TIMEOUT = 30.0
_LONGEST_ERROR = 2**16


def new_client() -> aiohttp.ClientSession:
    """Only the watchdog times a request. No connection is reused: a stale one would look like a fault."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_TIMEOUT),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def is_local(url: str) -> bool:
    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return host == "localhost" or host.endswith((".local", ".localhost"))


def proxy_for(url: str, variables: Mapping[str, str]) -> str | None:
    """By the usual variables. A local endpoint is always reached directly."""
    parts = urlsplit(url)
    proxy, exempt = (
        variables.get(name) or variables.get(name.upper(), "") for name in (f"{parts.scheme}_proxy", "no_proxy")
    )
    if not proxy or is_local(url) or proxy_bypass_environment(parts.netloc.rpartition("@")[2], {"no": exempt}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@asynccontextmanager
async def post(
    context: Context, url: str, headers: Mapping[str, str], body: object
) -> AsyncIterator[aiohttp.ClientResponse]:
    """A successful response. Anything else, now or while it is read, becomes a Failure."""
    headers = {"Content-Type": "application/json", "Accept-Encoding": "identity", **headers}
    try:
        request = context.http.post(
            url,
            data=msgspec.json.encode(body),
            headers=headers,
            proxy=proxy_for(url, context.environment.variables),
            allow_redirects=False,  # a redirect could carry the prompt to another host
        )
        async with request as response:
            context.watch.saw(Event.KEEPALIVE)
            if response.status >= 300:
                raise classify(response.status, await _error_text(response), response.headers)
            yield response
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
        raise Failure(Reason.SETUP, "base_url, or the proxy, is not an http:// or https:// URL") from None
    except aiohttp.ClientHttpProxyError as error:  # its own text has the proxy's password
        raise Failure(Reason.NETWORK, f"the proxy answered HTTP {error.status}") from None
    except (aiohttp.ClientError, OSError) as error:
        raise Failure(Reason.NETWORK, str(error) or type(error).__name__) from None
    except ValueError as error:
        raise Failure(Reason.SETUP, f"cannot make the request: {error}") from None


async def _error_text(response: aiohttp.ClientResponse) -> str:
    text = b""
    async for data in response.content.iter_any():
        if len(text := text + data) >= _LONGEST_ERROR:
            break
    return text[:_LONGEST_ERROR].decode(errors="replace")
