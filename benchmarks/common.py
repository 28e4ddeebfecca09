import io
import statistics
import tempfile
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path

from tests.support.deployment import Deployment
from tests.support.provider import Provider


@contextmanager
def running(*roles):
    with tempfile.TemporaryDirectory() as folder, closing(Provider()) as provider:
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
