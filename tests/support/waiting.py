import time
from contextlib import suppress

import psutil


def until(condition, what="the condition", timeout=30):
    """The condition's first true value. The timeout only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def pids(path, count):
    """The process ids that a test's programs wrote to a file, once all have."""
    until(lambda: len(lines(path)) >= count, f"{count} process ids in {path.name}")
    return [int(line) for line in lines(path)]
