"""The deployment under test, and the faults that can be done to it."""

import itertools
import json
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from math import inf

import redis

from tests.chaos.relay import Relay
from tests.support.deployment import Deployment

LEASE = 3.0
PLACES = {"worker": 3, "beat": 2, "monitor": 1}
RELAYED = ("worker", 0)
QUEUES = ["headway:celery:default"]
MESSAGES_A_FAULT = 8
# How long each kind may last, in seconds: on both sides of the lease, and of the 5 s that a client waits for Redis.
KINDS = {
    "kill_worker": [0],
    "kill_beat": [0, 2],
    "kill_monitor": [0, 1],
    "freeze_worker": [5, 1, 6, 2.5],
    "freeze_beat": [5, 2],
    "freeze_monitor": [4, 1],
    "restart_redis": [0, 1, 0.3, 3.5],
    "freeze_redis": [1, 5.5, 0.5, 2],
    "cut_off_worker": [4.5, 7, 1.5],
    "drop_messages": [0],
    "double_messages": [0],
}


class Fleet(Deployment):
    def __init__(self, folder, **env):
        super().__init__(
            folder, HEADWAY_LEASE=f"{LEASE}s", HEADWAY_MONITOR_INTERVAL="250ms", HEADWAY_COOL_DOWN="1s", **env
        )
        self._spawning, self._noting = threading.Lock(), threading.Lock()
        self._busy = defaultdict(threading.Lock)
        self._numbers = itertools.count(1)
        self._members = {}
        self.settings.private_home()
        self.relay = Relay(folder / "relay.sock", self.settings.embedded_socket())

    def spawn(self, *words, **env):
        with self._spawning:
            return super().spawn(*words, **env)

    def staff(self):
        for process in [self._start((role, n)) for role, count in PLACES.items() for n in range(count)]:
            process.logged(" ready")

    def dead(self):
        """The members that have ended by themselves."""
        return [name for name, process in self._members.values() if process.poll() is not None]

    def close(self):
        super().close()
        self.relay.close()

    def inject(self, kind, seconds, dice):
        """Returns when the fault is over. A place has one fault at a time, but faults in different places overlap."""
        action, _, role = kind.rpartition("_")
        place = RELAYED if action == "cut_off" else (role, dice.randrange(PLACES.get(role, 1)))
        with self._busy[place]:
            name, process = self._members.get(place) or (role, self.redis)
            if role == "messages":
                with self._noted(kind, name):
                    self._intercept(copies=0 if action == "drop" else 2)
            elif action == "freeze":
                with self._noted(kind, name):
                    process.freeze()
                    time.sleep(seconds)
                    process.thaw()
            elif action == "cut_off":
                with self._noted(kind, name), dice.choice([self.relay.silent, self.relay.refusing])():
                    time.sleep(seconds)
            elif action == "restart":
                with self._noted(kind, name):
                    process.crash()
                    time.sleep(seconds)
                    self.start_redis()
            else:
                with self._noted(kind, name, for_good=True):
                    process.crash()
                time.sleep(seconds)
                self._start(place).logged(" ready")

    def _start(self, place):
        role = place[0]
        name = f"{role[0]}{next(self._numbers)}"  # short, or Headway would hide it in the output as a secret
        env = {"HEADWAY_REDIS_URL": self.relay.url} if place == RELAYED else {}
        process = self.start(role, *(["--name", name] if role == "worker" else []), WORKER=name, **env)
        self._members[place] = name, process
        return process

    @contextmanager
    def _noted(self, kind, target, for_good=False):
        at = time.time()
        yield
        row = {"kind": kind, "target": target, "at": at, "until": inf if for_good else time.time()}
        with self._noting, (self.folder / "faults.log").open("a") as log:
            print(json.dumps(row), file=log)

    def _intercept(self, copies):
        """Waits at the workers' queue as one of them, and puts back so many copies of each message that it gets."""
        client, seen, patience = self.store.client, set(), time.monotonic() + 30
        while len(seen) < MESSAGES_A_FAULT and time.monotonic() < patience:
            with suppress(redis.RedisError):
                if found := client.brpop(QUEUES, 1):
                    queue, message = found
                    if times := 1 if message in seen else copies:
                        client.rpush(queue, *[message] * times)
                    seen.add(message)
            time.sleep(0.02)
        assert seen, "no message came by"
