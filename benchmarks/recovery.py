"""How soon Headway acts, with real Redis, beat, monitor and worker processes and a loopback provider."""

import time
from datetime import UTC, datetime, timedelta

from benchmarks.common import report, running
from orchestrator.core.reasons import STALLS
from tests.support import claude
from tests.support.provider import calls, keepalives, says


def failing_over(site, provider, name, primary, limits, *, count, apart, beside=""):
    """Pairs of a scheduled run that stalled, and the moment when its fallback was asked.

    `primary(backend)` gives a stalling backend's table. Each run has its own, so that none is in a cool-down.
    """
    first, jobs, fleet = datetime.now(UTC) + timedelta(seconds=2), [f"{name}-{n}" for n in range(count)], beside
    for n, job in enumerate(jobs):
        fleet += primary(job) + provider.model(f"{job}-spare", says("up"))
        fleet += f'[jobs.{job}]\nat = {(first + n * timedelta(seconds=apart)).isoformat()}\nprompt = "x"\n'
        fleet += f'backends = ["{job}", "{job}-spare"]\nhedge = false\nlimits = {{ {limits} }}\n'
    site.apply(fleet)
    asked = [provider.asked(f"{job}-spare").at for job in jobs]
    runs = [site.ended(site.first_run(job)) for job in jobs]
    assert all(run.state == "succeeded" and run.attempts[0].reason in STALLS for run in runs)
    return list(zip(runs, asked, strict=True))


def keepalive_stalls(site, provider, **options):
    """Seconds from each deadline to the fallback's request. A deadline is counted from the claim, so a little early."""

    def stalling(name):
        return provider.model(name, keepalives())

    pairs = failing_over(site, provider, "stall", stalling, "progress = 1", **options)
    return [at - run.started_at.timestamp() - 1 for run, at in pairs]


def hung_tools(site, provider):
    def hanging(name):
        steps = claude.tool_use("t", "ssh"), {"spawn": "sleep 600"}, {"for_ever": [claude.heartbeat("t")]}
        return claude.backend(site.folder, *steps, name=name)

    pairs = failing_over(site, provider, "hung", hanging, "tool = 1", count=10, apart=0.7)
    return [at - run.started_at.timestamp() - site.journal(run.id)[1].at - 1 for run, at in pairs]


def lost_worker(site, provider, harm, holder):
    provider.requests.clear()
    model = provider.model("m", calls("shell", command="true"), keepalives(), says("done"))
    site.apply(model + '[jobs.k]\nprompt = "x"\nbackends = ["m"]\ntools = ["shell"]')
    run = site.begin("k")
    provider.asked("m", 2)
    (other,) = site.start_all("worker")
    harmed = time.time()
    getattr(holder, harm)()
    ended = site.ended(run)
    assert ended.state == "succeeded"
    holder.crash()
    return ended.ended_at.timestamp() - harmed, other


def main():
    with running("monitor", "beat") as (site, provider):
        (worker,) = site.start_all("worker")
        report("Keepalive stall: deadline to fallback request", keepalive_stalls(site, provider, count=30, apart=0.3))
        report("Hung CLI tool: 1 s bound to fallback request", hung_tools(site, provider))
        for harm, name in (("crash", "killed"), ("freeze", "frozen")):
            times = []
            for _ in range(3):
                took, worker = lost_worker(site, provider, harm, worker)
                times.append(took)
            report(f"Worker {name}: until another has finished the run", times)


if __name__ == "__main__":
    main()
