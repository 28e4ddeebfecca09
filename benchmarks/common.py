import io
import statistics
import tempfile
from contextlib import closing, contextmanager, redirect_stdout, suppress
from pathlib import Path

import psutil

from tests.support.deployment import Deployment
from tests.support.provider import Provider


@contextmanager
def running(*roles, server=Provider):
    with tempfile.TemporaryDirectory() as folder, closing(server()) as provider:
        site = Deployment(Path(folder))
        try:
            site.start_redis()
            site.start_all(*roles)
            yield site, provider
        finally:
            with redirect_stdout(io.StringIO()):
                site.close()


def report(name, seconds):
    median, worst = statistics.median(seconds) * 1000, max(seconds) * 1000
    print(f"{name:<58} median {median:>7,.0f} ms   worst {worst:>7,.0f} ms   n={len(seconds)}", flush=True)


def report_tail(name, seconds):
    cuts = statistics.quantiles([value * 1000 for value in seconds], n=100, method="inclusive")
    figures = f"median {cuts[49]:>7,.0f} ms   p99 {cuts[98]:>5,.0f} ms   worst {max(seconds) * 1000:>5,.0f} ms"
    print(f"{name:<58} {figures}   n={len(seconds)}", flush=True)


def spread(values, digits=0):
    """The median, and the range."""
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def total(processes, measure):
    """The sum of a measure over processes and their descendants."""
    found = 0
    for process in processes:
        for member in (parent := psutil.Process(process.pid), *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                found += measure(member)
    return found


def cpu_seconds(process):
    """In user and system mode, with those of the children that it has reaped, such as guards."""
    return sum(process.cpu_times()[:4])


def cpu(*processes):
    return total(processes, cpu_seconds)
