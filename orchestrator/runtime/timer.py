"""Enforces a watchdog's deadline on the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from orchestrator.core.watchdog import Deadline, Watchdog

CATCH_UP = 0.1


class Timer:
    def __init__(self, watch: Watchdog, longest_sleep: float) -> None:
        self.moves = 0  # how often the deadline has moved for another cause than progress
        self._watch = watch
        self._longest_sleep = longest_sleep
        self._loop = asyncio.get_running_loop()
        self._handle: asyncio.Handle | None = None
        self._scope: asyncio.Timeout | None = None
        self._bounds: dict[str, tuple[asyncio.Timeout, str]] = {}

    @asynccontextmanager
    async def running(
        self, on_set: Callable[[], None], on_passed: Callable[[Deadline, str | None], None]
    ) -> AsyncIterator[None]:
        """`on_passed` is given the `action` of the bounded work that overran, or None if the attempt's time is up."""
        self._on_set, self._on_passed, self._watch.on_change = on_set, on_passed, self._moved
        try:
            async with asyncio.timeout(None) as self._scope:
                self._check()
                yield
        finally:
            self._halt()
            del self._on_set, self._on_passed
            self._watch.on_change = lambda: None

    def interrupt(self) -> None:
        """End what is `running`, with TimeoutError."""
        if self._scope:
            self._scope.reschedule(0)
        self._halt()

    @asynccontextmanager
    async def bounded(self, call: str, name: str, action: str, bound: float | None = None) -> AsyncIterator[None]:
        """Work that Headway does itself, on a tool's clock. At the bound it alone is ended, with TimeoutError."""
        try:
            async with asyncio.timeout(None) as scope:
                self._bounds[call] = scope, action
                self._watch.tool_started(call, name, bound=bound)
                yield
        finally:
            self._bounds.pop(call, None)
            self._watch.tool_ended(call)

    def _halt(self) -> None:
        self._scope = None
        self._set()

    def _moved(self) -> None:
        self.moves += 1
        self._set()

    def _set(self) -> None:
        if self._handle:
            self._handle.cancel()
        if self._scope:
            self._on_set()
            soon = min(self._watch.deadline().at, self._loop.time() + self._longest_sleep)
            self._handle = self._loop.call_at(soon, self._woken, soon)

    def _woken(self, planned: float) -> None:
        # If this process was paused, the backend's bytes are waiting unread, and it is not to blame.
        if self._loop.time() - planned > CATCH_UP:
            self._handle = self._loop.call_later(CATCH_UP, self._check)
        else:
            self._check()

    def _check(self) -> None:
        deadline = self._watch.deadline()
        if deadline.at > self._loop.time():
            self._set()
        elif deadline.call in self._bounds:
            scope, action = self._bounds.pop(deadline.call)
            self._on_passed(deadline, action)
            scope.reschedule(0)
            self._watch.tool_ended(deadline.call)
        else:
            self._on_passed(deadline, None)
