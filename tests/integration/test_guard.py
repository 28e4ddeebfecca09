import asyncio
import time

from orchestrator.config.limits import resolve
from orchestrator.core.watchdog import Watchdog
from orchestrator.runtime.services import open_services
from orchestrator.tools.process import Processes, Program
from tests.support.waiting import lines


def test_a_program_whose_leave_has_run_out_does_not_start_until_it_is_renewed(tmp_path):
    asked = []

    async def leave(again):
        asked.append((again, lines(tmp_path / "ran")))
        return time.monotonic() + (60 if again else -1)

    async def run():
        async with open_services(lease=60) as services:
            processes = Processes(services.guards, Watchdog(resolve({}), time.monotonic), lambda: 60, leave)
            return await processes.run(Program(["/bin/sh", "-c", "echo x >> ran"], str(tmp_path), {}), print)

    assert asyncio.run(run()) == 0
    assert (asked, lines(tmp_path / "ran")) == ([(False, []), (True, [])], ["x"])
