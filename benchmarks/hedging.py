"""Hedges and cool-downs on default settings, beside fixed limits alone, with seeded provider latencies.

The first part runs on a virtual clock. The last confirms it in real time, with real workers and sockets.
"""

import itertools
import logging
import statistics
import sys
import time
from random import Random

from benchmarks.common import running
from tests.support.provider import DONE, KEEPALIVES, Status, chunk, keepalives, says, used
from tests.support.simulation import backends, simulate
from tests.support.waiting import until

JOBS_OF_A_KIND, RUNS_OF_A_JOB, EVERY = 4, 250, 600
STALL_SHARE, WARM_UP = 0.03, 30

# Seconds to the first token.
MODELS = {
    "fast": lambda draw: 0.7 * draw.lognormvariate(0, 0.7),
    "fast-pareto": lambda draw: 0.4 * draw.paretovariate(1.5),
    "mixed": lambda draw: (60 if draw.random() < 0.15 else 1) * draw.lognormvariate(0, 0.6),
    "reasoning": lambda draw: 45 * draw.lognormvariate(0, 0.8),
}
WORD, ENDING = chunk(content="word "), chunk("stop") + used(100, 5) + DONE


def quiet(seconds):
    """A silence with keepalives in it."""
    return [*[10, KEEPALIVES[0]] * int(seconds // 10), seconds % 10]


def healthy(draw, model):
    first = min(MODELS[model](draw), 3000)
    return [*quiet(first), *(step for _ in range(5) for step in (WORD, 0.15 * draw.lognormvariate(0, 0.8))), ENDING]


def stall(draw):
    """It begins as the request arrives: in silence, behind keepalives, or after a first word."""
    return draw.choice([[9999], quiet(3000), [WORD, 9999]])


def script(seed, model, stalls=False, spare_faults=0.0):
    """The same run draws the same latencies, whether or not it is hedged."""

    def steps(asked, nth):
        draw = Random(f"{seed} {asked} {nth}")
        if asked != "spare":
            return stall(draw) if stalls and nth == 0 else healthy(draw, model)
        if draw.random() < spare_faults:
            return draw.choice([Status(500, {}), [WORD, 9999], [WORD]])
        return healthy(draw, "fast")

    return steps


def fresh(site, jobs, hedge=True):
    site.store.client.flushall()
    tables = [f'[jobs.{job}]\nbackends = ["{model}", "spare"]\n' for job, model in jobs.items()]
    defaults = f'lanes.cron = 1000\n[defaults]\nprompt = "x"\noverlap = "allow"\nhedge = {str(hedge).lower()}\n'
    site.apply(defaults + backends(*MODELS, "spare") + "".join(tables))


def fleet(site, seed, hedge, stall_share=0.0, spare_faults=0.0, every=EVERY):
    """By model: each run's outcome, and whether it met a stall. No job has any history at first."""
    jobs = {f"{model}-{n}": model for model in MODELS for n in range(JOBS_OF_A_KIND)}
    fresh(site, jobs, hedge)
    draw, plan, about = Random(seed), [], []
    for (job, model), n in itertools.product(jobs.items(), range(RUNS_OF_A_JOB)):
        stalls = draw.random() < stall_share
        plan.append((every * (n + draw.random()), job, script(f"{seed} {job} {n}", model, stalls, spare_faults)))
        about.append((model, stalls))
    found = {model: [] for model in MODELS}
    for (model, stalls), outcome in zip(about, simulate(site, plan), strict=True):
        found[model].append((outcome, stalls))
    return found


def side_by_side(site, seed, **faults):
    hedged, fixed = (fleet(site, seed, hedge, **faults) for hedge in (True, False))
    return [(model, hedged[model], fixed[model]) for model in MODELS]


def lost(hedged, fixed):
    pairs = zip(hedged, fixed, strict=True)
    return sum(theirs.run.state == "succeeded" != ours.run.state for (ours, _), (theirs, _) in pairs)


def nothing_wrong(site, seed):
    for every in (EVERY, 2):
        print(f"Nothing is wrong, and each job runs every {every} s: requests beyond those that fixed limits make")
        for model, *both in side_by_side(site, seed, every=every):
            ours, theirs = (sum(run.requests.total() for run, _ in runs) for runs in both)
            spared = sum(ours.run.attempts[0].passed_over != [] for ours, _ in both[0]) / len(both[0])
            print(
                f"  {model:<12} {ours / theirs - 1:>6.1%}   runs that met a cool-down {spared:>5.1%}   "
                f"runs lost to hedging {lost(*both)}"
            )


def poor_fallback(site, seed):
    print("Half of the fallback's calls fail or stall, some after a first word")
    for model, *both in side_by_side(site, seed, spare_faults=0.5):
        won = sum(any(attempt.outrun for attempt in outcome.run.attempts) for outcome, _ in both[0])
        print(f"  {model:<12} hedges that won {won:>3}   runs lost to hedging {lost(*both)}")


def stalls(site, seed):
    print(f"{STALL_SHARE:.0%} of calls stall: stall to answer")
    for model, *both in side_by_side(site, seed, stall_share=STALL_SHARE):
        ours, theirs = (sorted(run.took for run, stalled in runs if stalled) for runs in both)
        print(
            f"  {model:<12} median {statistics.median(ours):>5.1f} s   90th {ours[len(ours) * 9 // 10]:>5.1f} s   "
            f"n={len(ours)}   fixed limits {statistics.median(theirs):>5.1f} s   runs lost to hedging {lost(*both)}"
        )


def outage(site, seed):
    print("The primary is down: how many of 200 runs ask it, by the seconds between runs")
    for name, model, down, history in (
        ("a fast model hangs", "fast", quiet(3000), 200),
        ("a reasoning model hangs", "reasoning", quiet(3000), 200),
        ("it hangs, with no history", "fast", quiet(3000), 0),
        ("it answers 401", "fast", Status(401, {}), 0),
    ):
        counts = []
        for gap in (1, 3, 10):
            fresh(site, {"j": model})
            draw = Random(seed)
            plan = [(EVERY * n, "j", script(f"{seed} {n}", model, draw.random() < STALL_SHARE)) for n in range(history)]
            for n in range(200):
                spare = script(f"{seed} down {n}", model)
                start = EVERY * (history + 1) + gap * n
                plan.append((start, "j", lambda m, i, d=down, s=spare: s(m, i) if m == "spare" else d))
            outcomes = simulate(site, plan)[history:]
            assert all(outcome.run.state == "succeeded" for outcome in outcomes)
            counts.append(f"{gap} s: {sum(outcome.requests[model] > 0 for outcome in outcomes):>3}")
        print(f"  {name:<26}", "   ".join(counts))


def in_real_time(seed):
    with running("worker", "monitor", "beat") as (site, provider):
        draw = Random(seed)
        names = [f"m{n}" for n in range(5)]
        tables = provider.model("spare", lambda _: healthy(draw, "fast"))
        for name in names:
            tables += provider.model(name, *(healthy(draw, "fast") for _ in range(WARM_UP)), keepalives())
            tables += f'[jobs.{name}]\nprompt = "x"\noverlap = "allow"\nbackends = ["{name}", "spare"]\n'
        site.apply('defaults.limits.idle = "2m"\n' + tables)  # the default for any but a local endpoint
        for run in [site.begin(name) for name in names for _ in range(WARM_UP)]:
            site.ended(run)
        took = [site.ended(run) for run in [site.begin(name) for name in names]]
        took = [(run.ended_at - run.started_at).total_seconds() for run in took]
        print(f"In real time: stall to answer, median {statistics.median(took):.1f} s, worst {max(took):.1f} s, n=5")

        before, started = len(provider.requests["m0"]), []
        provider.model("m0", says("up"))
        site.run("m0")
        provider.model("m0", keepalives())
        for _ in range(200):
            started.append(site.begin("m0"))
            time.sleep(0.5)
        until(lambda: all(site.get(run).state == "succeeded" for run in started), timeout=300)
        print(f"In real time: {len(provider.requests['m0']) - before - 1} of 200 runs, 0.5 s apart, ask a hung primary")


def main(seed="1"):
    logging.disable()
    with running() as (site, _):
        site.store.client.config_set("appendonly", "no")
        for scenario in (nothing_wrong, stalls, poor_fallback, outage):
            scenario(site, seed)
    in_real_time(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
