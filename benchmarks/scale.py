"""Ten thousand jobs: how soon a due one is started, and how soon a thousand that are due at once."""

import time
from datetime import UTC, datetime, timedelta

from benchmarks.common import report, report_tail, running
from orchestrator.store import runs
from tests.support.provider import says
from tests.support.waiting import until

JOBS, SAMPLES, BURST = 10_000, 1500, 1000


def steady(site, provider):
    """Each job is due every two minutes, so about 83 are each second."""
    job = 'every = "2m"\nspread = "2m"\nprompt = "{n}"\nbackends = ["m"]'
    site.apply(provider.model("m", says("up")) + f"[jobs.steady]\n{job}\nfor_each.n = {list(range(JOBS))}")
    time.sleep(3)  # slots that came due during the apply say nothing of the scheduler
    before = len(provider.requests["m"])
    until(lambda: len(provider.requests["m"]) >= before + SAMPLES, timeout=60)
    late = []
    for request in provider.requests["m"][before : before + SAMPLES]:
        run = site.ended(site.first_run(f"steady/{request.body['messages'][0]['content']}"))
        assert run.state == "succeeded"
        late.append(request.at - run.due_at.timestamp())
    report_tail(f"Due time to request, with {JOBS:,} jobs", late)


def burst(site, name, work, backends):
    """All are due in one instant, in the default lane of 64. Returns that instant, and the runs."""
    due, names = datetime.now(UTC) + timedelta(seconds=3), [f"{name}/{n}" for n in range(BURST)]
    site.apply(f"{backends}[jobs.{name}]\nat = {due.isoformat()}\n{work}\nfor_each.n = {list(range(BURST))}")
    assert datetime.now(UTC) < due
    site.first_run(names[0])
    until(lambda: not site.store.client.exists("headway:used"), timeout=60)
    ended = runs.newest(site.store, BURST, names)
    assert [run.state for run in ended] == ["succeeded"] * BURST
    return due, ended


def bursts(site, provider):
    due, _ = burst(site, "agent", 'prompt = "x"\nbackends = ["b"]', provider.model("b", says("up")))
    late = [request.at - due.timestamp() for request in provider.requests["b"]]
    report(f"{BURST:,} agent jobs due at once: due time to request", late)
    due, ended = burst(site, "command", 'command = ["true"]', "")
    report(f"{BURST:,} commands due at once: due time to end", [(run.ended_at - due).total_seconds() for run in ended])


def main():
    with running("worker", "monitor", "beat") as (site, provider):
        bursts(site, provider)
        steady(site, provider)


if __name__ == "__main__":
    main()
