"""Runs on a virtual clock. Sessions, failover and the store's scripts are real; time and the provider are not."""

import asyncio
import json
import selectors
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import replace
from math import inf
from types import SimpleNamespace

from orchestrator.core.records import new_id
from orchestrator.runtime.driver import Driver
from orchestrator.runtime.outcome import conclude
from orchestrator.runtime.services import open_services
from orchestrator.store import runs, slots
from orchestrator.store.attempts import Worker
from orchestrator.store.client import Store
from tests.support.provider import Status

EPOCH = 1_800_000_000
REDIS_CLOCK, OUR_CLOCK = "call('TIME')", "call('HMGET', 'virtual-clock', 'seconds', 'micros')"


class _Jumping(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout + 1e-6  # never short of a timer, whatever the rounding
        return []


class _VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(selector := _Jumping())
        self.time = lambda: selector.now


class _VirtualStore(Store):
    def __init__(self, client, clock):
        def register_script(source):
            assert REDIS_CLOCK in source
            return client.register_script(source.replace(REDIS_CLOCK, OUR_CLOCK))

        super().__init__(SimpleNamespace(register_script=register_script), "the simulation")
        self._real, self._clock = client, clock

    def call(self, script, /, **arguments):
        seconds, micros = divmod(round(self._clock() * 1e6), 10**6)
        self._real.hset("virtual-clock", mapping={"seconds": EPOCH + seconds, "micros": micros})
        return super().call(script, **arguments)


class SimulatedRun(Driver):
    """It is its own ledger and its own provider. `script(model, nth)` gives what the run's nth request there gets."""

    def __init__(self, services, worker, job, script):
        super().__init__(replace(services, http=self), self, None)
        self.requests = Counter()
        self._worker, self._script = worker, script
        self._id = runs.start(worker.store, job).id

    async def claim(self, number):
        return self._worker.claim(self._id, number, new_id())

    async def conclude(self, claim, outcome):
        return conclude(self._worker.store, claim, outcome)

    async def _wait(self, seconds):
        await asyncio.sleep(seconds + 0.002)
        slots.tick(self._worker.store, monitor_interval=1)

    async def result(self):
        return runs.get(self._worker.store, self._id)

    def hurry(self):
        asyncio.get_running_loop().call_soon(self._report)

    def _report(self):
        self._worker.report([(self.session.claim, self.session.report())])

    async def look_again(self, claim):
        return self._worker.look_again(claim)

    async def permit_hedge(self, slow, spares):
        return self._worker.permit_hedge(slow, spares)

    @asynccontextmanager
    async def post(self, url, data, **_):
        model = json.loads(data)["model"]
        script = self._script(model, self.requests[model])
        self.requests[model] += 1
        head, steps = (script, []) if isinstance(script, Status) else (Status(200, None), script)
        content = SimpleNamespace(iter_any=lambda: _play(steps))
        yield SimpleNamespace(status=head.code, headers=head.headers, content_type="text/event-stream", content=content)


async def _play(steps):
    for step in steps:
        if isinstance(step, bytes):
            yield step
        else:
            await asyncio.sleep(step)


def backends(*names):
    table = '[backends.{0}]\nkind = "openai"\nbase_url = "https://llm.example.com/v1"\nmodel = "{0}"\n'
    return "".join(table.format(name) for name in names)


def simulate(site, plan):
    """`plan` lists each run's start, job and script. Gives, for each, its record, its requests and its length."""

    async def one(services, worker, start, job, script):
        await asyncio.sleep(start)
        simulated = SimulatedRun(services, worker, job, script)
        run = await simulated.complete()
        return SimpleNamespace(run=run, requests=simulated.requests, took=loop.time() - start)

    async def all_of_them():
        worker = Worker(_VirtualStore(site.store.client, loop.time), "simulation", lease=10**6)
        async with open_services(lease=inf) as services:
            return await asyncio.gather(*(one(services, worker, *planned) for planned in plan))

    loop = _VirtualLoop()
    try:
        return loop.run_until_complete(all_of_them())
    finally:
        loop.close()
