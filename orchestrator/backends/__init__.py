"""One file per kind of backend. A backend turns a stream or a program into events, and knows no deadline.

A program's file has `async def run(context) -> str`, which returns the answer or raises Failure. A model
server's has an `API`, and Headway runs the tool loop.
"""

from collections.abc import Awaitable, Callable
from importlib import import_module
from types import ModuleType

from orchestrator.backends.context import Context
from orchestrator.backends.model_call import Api


def runner(kind: str) -> Callable[[Context], Awaitable[str]]:
    run: Callable[[Context], Awaitable[str]] = _file(kind).run
    return run


def api(kind: str) -> Api:
    found: Api = _file(kind).API
    return found


def _file(kind: str) -> ModuleType:
    return import_module(f"{__name__}.{kind.replace('-', '_')}")
