"""One reading of HEADWAY_REDIS_URL, so that the store and the broker reach the same server the same way."""

import ssl
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from orchestrator.errors import suggest

_SOCKET_SCHEMES = ("unix", "redis+socket")
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_OPTIONS = {
    "redis": ("db",),
    "rediss": ("db", *_TLS_FILES),
    "sentinel": ("db", "master_name", "sentinel_password"),
    "unix": ("db", "password"),
    "redis+socket": ("virtual_host",),
}


@dataclass(frozen=True)
class RedisAddress:
    socket: str | None
    hosts: list[tuple[str, int]]  # the server, or the sentinels
    db: int
    username: str | None
    password: str | None = field(repr=False)
    tls: dict[str, Any]
    master_name: str | None
    sentinel_password: str | None = field(repr=False)

    def __str__(self) -> str:
        return self.socket or ", ".join(f"{host}:{port}" for host, port in self.hosts)


def parse_redis_url(text: str) -> RedisAddress:
    """Raises ValueError, with a message that never repeats the URL: it may hold a password."""
    text = text.strip()
    scheme = text.partition("://")[0].lower()
    if scheme not in _OPTIONS:
        raise ValueError("must start with redis://, rediss://, unix:// or sentinel://")
    try:
        urls = [urlsplit(part) for part in (text.split(";") if scheme == "sentinel" else [text])]
        options = dict(pair for url in urls for pair in parse_qsl(url.query))
        socket = unquote(urls[0].path) if scheme in _SOCKET_SCHEMES else None
        default_port = 26379 if scheme == "sentinel" else 6379
        hosts = [] if socket else [(url.hostname or "localhost", url.port or default_port) for url in urls]
        in_path = "" if socket else urls[-1].path.strip("/")
        db = int(options.get("db") or options.get("virtual_host") or in_path or 0)
    except ValueError:
        raise ValueError(
            "its port or database is not a number; percent-encode any / ? # or @ in the password"
        ) from None
    for option in options.keys() - set(_OPTIONS[scheme]):
        raise ValueError(f"has an unknown option; {suggest(option, _OPTIONS[scheme])}")
    if scheme == "sentinel" and "master_name" not in options:
        raise ValueError("must name the master: end it with ?master_name=NAME")
    verified = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
    return RedisAddress(
        socket=socket,
        hosts=hosts,
        db=db,
        username=unquote(urls[0].username or "") or None,
        password=unquote(urls[0].password or "") or options.get("password"),
        tls=verified | {k: options[k] for k in _TLS_FILES if k in options} if scheme == "rediss" else {},
        master_name=options.get("master_name"),
        sentinel_password=options.get("sentinel_password"),
    )
