"""Posting to a model server and reading the answer as it comes."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from os.path import expanduser
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp
import msgspec

from orchestrator.backends.context import Context
from orchestrator.backends.faults import classify
from orchestrator.config.backend import Backend, map_texts
from orchestrator.config.watch import stamp
from orchestrator.core.addresses import proxy_for, with_scheme
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.text import one_line

_CONNECT_TIMEOUT = 30.0
_LONGEST_ERROR = 2**16


class Request(NamedTuple):
    """What an API asks for. The backend's `base_url`, `headers` and `extra` complete it."""

    path: str
    headers: dict[str, str]
    body: dict[str, Any]


def new_client() -> aiohttp.ClientSession:
    """Only the watchdog times a request. No connection is reused: a stale one would look like a fault."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_TIMEOUT),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def endpoint(base_url: str, path: str) -> str:
    """`base_url` may already end with the path, or with the /v1 that it begins with."""
    address, mark, query = base_url.strip().partition("?")
    address, version = address.rstrip("/"), "/v1" if path.startswith("/v1/") else ""
    root = address.removesuffix(path) if address.endswith(path) else address.removesuffix(version)
    return f"{root}{path}{mark}{query}"


@asynccontextmanager
async def post(context: Context, backend: Backend, request: Request) -> AsyncIterator[aiohttp.ClientResponse]:
    """A successful response. Anything else, now or while it is read, becomes a Failure."""
    url = endpoint(context.environment.expand(backend.base_url or ""), request.path)
    try:
        sending = context.http.post(
            url,
            data=msgspec.json.encode(_body(context, backend, request.body)),
            headers=_headers(context, backend, request.headers),
            proxy=_proxy(context, backend, url),
            ssl=await _trust(context, backend),
            allow_redirects=False,  # a redirect could carry the prompt to another host
        )
        async with sending as response:
            if response.status >= 300:
                raise classify(response.status, await _error_text(response), response.headers)
            yield response
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
        raise Failure(Reason.SETUP, "base_url, or the proxy, is not an http:// or https:// URL") from None
    except aiohttp.ClientHttpProxyError as error:  # the text of these two has the URL, with its password
        reason = Reason.AUTH if error.status == 407 else Reason.NETWORK
        raise Failure(reason, f"the proxy answered HTTP {error.status}") from None
    except aiohttp.ClientResponseError as error:
        raise Failure(Reason.NETWORK, f"the answer is not HTTP: {one_line(error.message, 200)}") from None
    except aiohttp.ClientConnectorCertificateError as error:
        raise Failure(Reason.NETWORK, f"{error}; if a private CA signed it, set ca_file") from None
    except (aiohttp.ClientError, OSError) as error:
        raise Failure(Reason.NETWORK, str(error) or type(error).__name__) from None
    except ValueError as error:
        raise Failure(Reason.SETUP, f"cannot make the request: {error}") from None


def _body(context: Context, backend: Backend, ours: dict[str, Any]) -> dict[str, Any]:
    """An `extra` field replaces ours, but a list adds to ours, and `false` takes a table of ours away."""
    body = dict(ours)
    for key, value in map_texts(context.environment.expand, backend.extra).items():
        if isinstance(ours.get(key), list) and isinstance(value, list):
            body[key] = ours[key] + value
        elif isinstance(ours.get(key), dict) and value is False:
            del body[key]
        else:
            body[key] = value
    return body


def _headers(context: Context, backend: Backend, ours: dict[str, str]) -> dict[str, str]:
    theirs = {name: context.environment.expand(value).strip() for name, value in backend.headers.items()}
    headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"} | ours
    replaced = {name.lower() for name in theirs}
    return {name: value for name, value in headers.items() if name.lower() not in replaced} | theirs


def _proxy(context: Context, backend: Backend, url: str) -> str | None:
    if (written := backend.proxy) is None:
        proxy = proxy_for(url, context.environment.variables)
    else:
        address = context.environment.expand(written or "").strip()
        proxy = with_scheme(address) if address else None
    if proxy and urlsplit(proxy).scheme not in ("http", "https"):
        raise aiohttp.NonHttpUrlClientError
    return proxy


async def _trust(context: Context, backend: Backend) -> ssl.SSLContext | bool:
    if not (written := backend.ca_file):
        return True
    return await asyncio.to_thread(_read_ca, context.job.folder, context.environment.expand(written))


def _read_ca(folder: str, written: str) -> ssl.SSLContext:
    path = Path(folder, expanduser(written))
    try:
        return _trusting(path, stamp(path))
    except OSError as error:
        cause = "it holds no certificate in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
        raise Failure(Reason.SETUP, f"cannot use the ca_file {path}: {cause}") from None


@lru_cache(maxsize=16)
def _trusting(path: Path, _saved: object) -> ssl.SSLContext:
    """The system's authorities and those in the file, as it was saved."""
    trust = ssl.create_default_context()
    trust.load_verify_locations(path)
    return trust


async def _error_text(response: aiohttp.ClientResponse) -> str:
    text = b""
    async for data in response.content.iter_any():
        if len(text := text + data) >= _LONGEST_ERROR:
            break
    return text[:_LONGEST_ERROR].decode(errors="replace")
