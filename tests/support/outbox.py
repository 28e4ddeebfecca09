"""A store with no workers, whose Celery messages a test reads instead."""

import json
from typing import NamedTuple

from orchestrator.store.client import BROKER_PREFIX, Store


class Wakeup(NamedTuple):
    run: str
    attempt: int
    queue: str


class Tapped(Store):
    """After each call, moves the messages that wait in the given queues to `sent`."""

    def __init__(self, client, sent, queues=("default",)):
        super().__init__(client, "the test's")
        self._sent, self._queues = sent, queues

    def call(self, script, /, **arguments):
        result = super().call(script, **arguments)
        for queue in self._queues:
            while message := self.client.rpop(BROKER_PREFIX + queue):
                self._sent.append(Wakeup(*json.loads(json.loads(message)["body"])[0], queue))
        return result
