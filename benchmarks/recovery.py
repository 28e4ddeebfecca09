"""How soon Headway acts, with real Redis, beat, monitor and worker processes and a loopback provider."""

import time

from benchmarks.common import report, running
from tests.support import claude
from tests.support.provider import calls, keepalives, says
from tests.support.waiting import until


def scheduled(site, provider, primary, limits, count):
    """Pairs of a scheduled run and the moment when its fallback was asked."""
    provider.requests.clear()
    job = f'[jobs.j]\nevery = "1500ms"\nprompt = "x"\nbackends = ["a", "b"]\nlimits = {{ {limits} }}'
    before = len(site.history("j"))
    site.apply(primary + provider.model("b", says("up")) + job)
    until(lambda: len(provider.requests["b"]) >= count, timeout=count * 5)
    site.apply("[jobs]")
    runs = [site.ended(run.id) for run in site.history("j")[before:]]
    runs = [run for run in runs if run.attempts]
    assert all(run.state == "succeeded" for run in runs)
    return [(run, request.at) for run, request in zip(runs, provider.requests["b"], strict=True)]


def stalls(site, provider):
    pairs = scheduled(site, provider, provider.model("a", keepalives()), "idle = 0.5", 30)
    due = [request.at - run.due_at.timestamp() for (run, _), request in zip(pairs, provider.requests["a"], strict=True)]
    report("Due time to first request", due)
    report("Keepalive stall: deadline to fallback request", [at - run.started_at.timestamp() - 1 for run, at in pairs])

    steps = claude.tool_use("t", "ssh"), {"spawn": "sleep 600"}, {"for_ever": [claude.heartbeat("t")]}
    pairs = scheduled(site, provider, claude.backend(site.folder, *steps, name="a"), "tool = 1", 10)
    late = [at - run.started_at.timestamp() - site.journal(run.id)[1].at - 1 for run, at in pairs]
    report("Hung CLI tool: 1 s bound to fallback request", late)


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
        stalls(site, provider)
        for harm, name in (("crash", "killed"), ("freeze", "frozen")):
            times = []
            for _ in range(3):
                took, worker = lost_worker(site, provider, harm, worker)
                times.append(took)
            report(f"Worker {name}: until another has finished the run", times)


if __name__ == "__main__":
    main()
