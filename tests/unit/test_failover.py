import pytest

from orchestrator.config.loader import load_fleet
from orchestrator.core.failover import decide
from orchestrator.core.reasons import Reason
from orchestrator.core.records import Attempt


@pytest.fixture
def after(tmp_path):
    def next_step(*ended, more="", retry_after=None):
        work = 'command = "true"' if ended[0].startswith("command") else 'prompt = "p"\nbackends = ["a", "b"]'
        backends = 'backends = { a.kind = "claude-cli", b.kind = "claude-cli" }'
        (tmp_path / "f.toml").write_text(f"{backends}\n[jobs.j]\n{work}\n{more}")
        attempts = [Attempt(number=1, backend=text.split()[0], reason=Reason(text.split()[1])) for text in ended]
        return decide(load_fleet(tmp_path / "f.toml").jobs["j"], attempts, retry_after)

    return next_step


@pytest.mark.parametrize(
    ("ended", "more", "backend"),
    [
        (["a rate_limit"], "", "b"),
        (["a rate_limit", "b model_idle"], "", "b"),
        (["a rate_limit", "b model_idle", "b network"], "", None),
        (["a rate_limit"], "retries = 1", "a"),
        (["a billing"], "retries = 1", "b"),
        (["a auth", "b context_overflow"], "", None),
        (["b auth"], "", "a"),
        (["b auth", "a network"], "", "a"),
        (["b auth", "a network", "a network"], "", None),
        (["a hard_deadline"], "", None),
        (["a worker_shutdown"] * 5, "retries = 0", "a"),
        (["a worker_shutdown", "a network"], "retries = 1", "a"),
        (["command worker_lost"], "", None),
        (["command worker_shutdown"], "", None),
        (["command worker_shutdown"], "retries = 1", "command"),
    ],
)
def test_who_is_asked_next(after, ended, more, backend):
    decision = after(*ended, more=more)
    assert (decision.backend, decision.state) == (backend, "running" if backend else "failed")


def test_the_next_backend_starts_at_once_and_retries_back_off(after):
    assert after("a overloaded", retry_after=30).delay == 0
    for faults, least in [(1, 1), (2, 2), (4, 8), (50, 60)]:
        assert least <= after(*["a network"] * faults, more="retries = 99").delay <= least * 1.25


def test_retry_after_is_kept_to_unless_it_would_hold_the_lane_too_long(after):
    assert after("b rate_limit", retry_after=45).delay == 45
    assert after("a auth", "b rate_limit", retry_after=86400).action == "give up: b asks for a wait of 1d"
