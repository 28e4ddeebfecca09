"""`status --watch`."""

import sys
import time
from collections.abc import Iterator

from orchestrator.cli import common, render, status_view, terminal
from orchestrator.errors import HeadwayError
from orchestrator.store import overview
from orchestrator.store.client import Store

Reading = overview.Overview | HeadwayError


def keep_showing(store: Store, as_json: bool) -> None:
    readings = _each_second(store, first=overview.read(store))
    if as_json:
        for reading in readings:
            common.print_json({"error": str(reading)} if isinstance(reading, HeadwayError) else reading, indent=0)
    elif sys.stdout.isatty():
        with terminal.redrawing(whole_screen=True) as draw:
            for reading in readings:
                draw(_view(reading))
    else:
        for reading in readings:
            render.show(*_view(reading), render.line())


def _each_second(store: Store, first: Reading) -> Iterator[Reading]:
    """Once it has begun, a watch outlasts a restart of Redis."""
    yield first
    while True:
        time.sleep(1)
        try:
            yield overview.read(store)
        except HeadwayError as error:
            yield error


def _view(reading: Reading) -> list[render.Line]:
    return [render.line((str(reading), "red"))] if isinstance(reading, HeadwayError) else status_view.status(reading)
