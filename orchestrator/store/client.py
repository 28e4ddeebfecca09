"""The connection to Redis, and the calling of scripts."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from orchestrator.config.redis_url import RedisAddress
from orchestrator.errors import HeadwayError

BROKER_PREFIX = "headway:celery:"
WAKE_CHANNEL = "headway:wake"
SOCKET_TIMEOUT = 5.0
_PASSING = re.compile(r"OutOfMemory|OOM|ReadOnly|READONLY|MISCONF|BUSY|MasterDown|NOREPLICAS|NoScript|TryAgain")
_LIBRARY = ("base", "outbox", "lanes", "presence", "spending", "notices", "health", "pace", "runs")


class Unavailable(HeadwayError):
    """Redis did not answer, or cannot take writes now. The call may have taken effect all the same."""


class NotUp(Unavailable):
    """The embedded server has not been started."""


def connect(address: RedisAddress) -> redis.Redis:
    timeouts: dict[str, Any] = {"socket_timeout": SOCKET_TIMEOUT, "socket_connect_timeout": SOCKET_TIMEOUT}
    options: dict[str, Any] = timeouts | {
        "db": address.db,
        "username": address.username,
        "password": address.password,
        "decode_responses": True,
        "protocol": 2,
        "max_connections": 2**20,  # one for each of a worker's threads, at worst
        "retry": Retry(NoBackoff(), 1, (redis.ConnectionError,)),  # a pooled connection may predate a restart
    }
    if address.socket:
        return redis.Redis(unix_socket_path=address.socket, **options)
    if address.master_name:
        asking = timeouts | {"password": address.sentinel_password, "retry": Retry(NoBackoff(), 0)}
        sentinel = redis.Sentinel(address.hosts, sentinel_kwargs=asking)
        master: redis.Redis = sentinel.master_for(address.master_name, **options)
        return master
    host, port = address.hosts[0]
    return redis.Redis(host, port, ssl=bool(address.tls), **address.tls, **options)


@cache
def _source(name: str) -> str:
    folder = files(__package__) / "lua"
    library = "".join((folder / "lib" / f"{part}.lua").read_text("utf-8") for part in _LIBRARY)
    return library + (folder / f"{name}.lua").read_text("utf-8")


class Store:
    """Runs scripts. Safe to share among threads."""

    def __init__(self, client: redis.Redis, where: str, remedy: str = "") -> None:
        self.client = client
        self.where = where
        self._remedy = remedy
        self._script = cache(lambda name: client.register_script(_source(name)))

    def call(self, script: str, /, **arguments: object) -> Any:
        given = {name: value for name, value in arguments.items() if value is not None}
        with self.reaching():
            return self._script(script)(args=[msgspec.json.encode(given)])

    def ping(self) -> None:
        with self.reaching():
            self.client.ping()

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            if "HEADWAYFORMAT" in str(error):
                raise HeadwayError(
                    f"Redis at {self.where} holds data of a newer Headway (store format "
                    f"{str(error).split()[-1]}); upgrade Headway here"
                ) from None
            if isinstance(error, redis.ResponseError) and not _PASSING.search(f"{type(error).__name__} {error}"):
                raise HeadwayError(f"Redis at {self.where} refused a call: {error}") from error
            if self._remedy and isinstance(error.__context__, FileNotFoundError | ConnectionRefusedError):
                raise NotUp(self._remedy) from error
            raise Unavailable(f"cannot use Redis at {self.where}: {error}") from error


def pairs(flat: Sequence[str]) -> dict[str, str]:
    """A hash, from the flat list in which a script returns it."""
    return dict(zip(flat[::2], flat[1::2], strict=True))


def millis(seconds: float) -> int:
    return round(seconds * 1000)
