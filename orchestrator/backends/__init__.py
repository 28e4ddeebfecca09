"""One file per kind of backend. A backend turns a stream or a program into events, and knows no deadline.

Each has `async def run(context) -> str`, which returns the answer or raises Failure.
"""

from collections.abc import Awaitable, Callable
from importlib import import_module

from orchestrator.backends.context import Context


def runner(kind: str) -> Callable[[Context], Awaitable[str]]:
    run: Callable[[Context], Awaitable[str]] = import_module(f"{__name__}.{kind.replace('-', '_')}").run
    return run
