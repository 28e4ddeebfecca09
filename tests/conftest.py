import os
from contextlib import ExitStack, closing

import pytest
from hypothesis import settings

from orchestrator.store import runs
from tests.support.deployment import Deployment
from tests.support.provider import Provider
from tests.support.webhook import Webhook

settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    """No test may reach the Headway of whoever runs the suite."""
    for name in [name for name in os.environ if name.startswith("HEADWAY_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def provider():
    with closing(Provider()) as server:
        yield server


@pytest.fixture
def webhook():
    with closing(Webhook()) as server:
        yield server


@pytest.fixture
def deploy(tmp_path):
    """Makes a deployment with Redis running, and nothing else yet."""
    with ExitStack() as stack:

        def make(redis=True, folder=tmp_path, **env):
            site = stack.enter_context(closing(Deployment(folder, **env)))
            if redis:
                site.start_redis()
            return site

        yield make


@pytest.fixture(scope="session")
def shared_site(tmp_path_factory):
    with closing(Deployment(tmp_path_factory.mktemp("site"), TEST_KEY="sk-test-0123456789")) as site:
        site.start_redis()
        site.worker, site.monitor, site.beat = site.start_all("worker", "monitor", "beat")
        yield site


@pytest.fixture
def site(shared_site, tmp_path):
    """Redis, a worker, the monitor and beat, for tests that harm none of them. Jobs work in `tmp_path`."""
    shared_site.folder = tmp_path
    (tmp_path / ".env").write_text(f"HEADWAY_HOME={shared_site.settings.home}\n")
    yield shared_site
    shared_site.apply("[jobs]")
    left = [run.id for run in runs.newest(shared_site.store, 1000) if not run.ended]
    for run in left:
        runs.cancel(shared_site.store, run)
    for run in left:
        shared_site.ended(run)
    assert shared_site.store.client.hgetall("headway:used") == {}, "a lane slot has leaked"
    client = shared_site.store.client
    history = "runs* kept-* ended gap failures previous delivered streak:* spent:* line:* notices-*"
    history += " health answered pace:* hedge-debt"
    for key in [key for pattern in history.split() for key in client.keys(f"headway:{pattern}")]:
        client.delete(key)
