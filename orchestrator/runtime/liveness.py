"""Whether a process on this host still turns, told by a file and without Redis.

A process locks its file for as long as it exists, and touches it for as long as it works.
"""

import fcntl
import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from orchestrator.config.durations import show_duration
from orchestrator.config.settings import Settings
from orchestrator.errors import HeadwayError
from orchestrator.runtime import log

TOUCH_EVERY = 1.0


def keep(settings: Settings, role: str, working: Callable[[], bool]) -> None:
    def touch() -> None:
        try:
            folder = settings.private_home() / "alive"
            folder.mkdir(exist_ok=True)
            _living(folder, role)
            path = folder / f"{role}-{os.getpid()}"
            while True:  # again, if the file was tidied away before it was locked
                with path.open("w") as file, suppress(FileNotFoundError):
                    fcntl.flock(file, fcntl.LOCK_EX)
                    while True:
                        if working():
                            os.utime(path)
                        time.sleep(TOUCH_EVERY)
        except OSError as error:
            log.event("no_liveness_file", logging.WARNING, detail=error, action="`health --live` will fail")

    threading.Thread(target=touch, name="headway-liveness", daemon=True).start()


def _living(folder: Path, role: str) -> dict[str, float]:
    """How long ago each living process of the role touched its file. The files of dead ones are removed."""
    ages = {}
    for path in folder.glob(f"{role}-*"):
        with suppress(FileNotFoundError), path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                path.unlink()
            except BlockingIOError:
                ages[path.name] = time.time() - path.stat().st_mtime
    return ages


def check(settings: Settings, role: str) -> str:
    """Says which processes are alive. Raises HeadwayError if there is none, or if one is stuck."""
    ages = _living(settings.home / "alive", role)
    if not ages:
        raise HeadwayError(f"no {role} is running with {settings.home}")
    for name, age in ages.items():
        if age > max(settings.lease, 3 * TOUCH_EVERY):
            raise HeadwayError(f"{name} has been stuck for {show_duration(age)}")
    return f"alive: {', '.join(ages)}"
