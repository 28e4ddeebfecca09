"""What the two ways to reach an MCP server have in common."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Awaitable, Callable
from contextlib import AbstractAsyncContextManager

from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.text import one_line

LONGEST_MESSAGE = 16 * 2**20
TOO_LONG = f"sent a message of more than {LONGEST_MESSAGE // 2**20} MiB"
FAREWELL = 1.0  # how long a server gets to wind down by itself

Incoming = AsyncIterable[SessionMessage | Exception]
Send = Callable[[SessionMessage], Awaitable[None]]


class Link(ABC):
    """Carries the messages of one connection. Details of failures go on from "MCP server NAME"."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[tuple[Incoming, Send]]: ...

    @abstractmethod
    async def end(self, patience: float) -> None:
        """Called once, after `open` was left. When this returns, nothing of the server runs on this host."""

    def explain(self, error: BaseException) -> Failure:
        """What an error from the SDK means."""
        if isinstance(error, Failure):
            return error
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            return Failure(Reason.SETUP, self._quote(f"sent an answer that is not MCP: {place}: {first['msg']}", 500))
        return Failure(Reason.SETUP, f"failed: {self._quote(error) or type(error).__name__}")

    def _quote(self, said: object, width: int = 2000) -> str:
        """A server can echo its key, and half of one would no longer be known for a secret."""
        return one_line(self._redact(str(said)), width)

    def last_words(self) -> str:
        """What to add to the detail of a failure."""
        return ""
