"""One thread that makes a small call for each running attempt, over and over.

Thousands of threads that each woke to do it would spend the worker's time on contending for the interpreter.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

INTERVAL = 1.0
SHORTEST_PAUSE = 0.005  # beyond 200 attempts the interval grows instead of the load


class Rota:
    def __init__(self) -> None:
        self._due: OrderedDict[Callable[[], None], float] = OrderedDict()  # earliest first
        self._lock = threading.Lock()

    @contextmanager
    def including(self, chore: Callable[[], None]) -> Iterator[None]:
        """The chore must not raise. Once this is left, it is not running and never will be."""
        with self._lock:
            self._due[chore] = time.monotonic() + INTERVAL
        try:
            yield
        finally:
            with self._lock:
                del self._due[chore]

    def run(self) -> None:
        while True:
            time.sleep(max(self._take_turn(), SHORTEST_PAUSE))

    def _take_turn(self) -> float:
        """Returns the seconds until another chore may be due."""
        with self._lock:
            now = time.monotonic()
            chore, due = next(iter(self._due.items()), (None, now + INTERVAL))
            if chore and due <= now:
                self._due[chore] = now + INTERVAL
                self._due.move_to_end(chore)
                chore()
            return due - now
