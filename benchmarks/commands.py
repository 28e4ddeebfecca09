"""Each command's wall time, as a user runs it, on a small and on a large fleet."""

import time
from datetime import UTC, datetime, timedelta

from benchmarks.common import report, running
from orchestrator.store import runs
from tests.support.waiting import until


def fleet(count, word="up"):
    return "".join(
        f'[jobs.job-{n}]\ncron = "{n % 60} {n % 24} 1 1 *"\ncommand = "echo {word} {n}"\nlimits = {{ hard = "1m" }}\n'
        for n in range(count)
    )


def timed(site, *words):
    began = time.perf_counter()
    site.cli(*words)
    return time.perf_counter() - began


def main():
    with running("worker", "monitor", "beat") as (site, _):
        for count in (40, 10_000):
            applies = []
            for word in ("one", "two", "three"):
                site.write(fleet(count, word))
                applies.append(timed(site, "apply"))
            report(f"{count:,} jobs: apply, every job changed", applies)
            run = site.run("job-1").id
            commands = f"--help, check, next job-1, try job-1, run job-1 --wait, runs, show {run[:8]}, logs {run[:8]}"
            for command in f"{commands}, status, why job-1, health, health --live worker, doctor".split(", "):
                report(
                    f"{count:,} jobs: {command.replace(run[:8], 'RUN')}",
                    [timed(site, *command.split()) for _ in range(3)],
                )

        due = datetime.now(UTC) + timedelta(seconds=3)
        site.apply(f'[jobs.burst]\nat = {due.isoformat()}\ncommand = ["true"]\nfor_each.n = {list(range(1000))}')
        until(
            lambda: datetime.now(UTC) > due + timedelta(seconds=0.5) and not site.store.client.exists("headway:used"),
            timeout=120,
        )
        burst = [run for run in runs.newest(site.store, 1000) if run.job.startswith("burst")]
        assert [run.state for run in burst] == ["succeeded"] * 1000
        report(
            "1,000 commands due at once: due time to start", [(run.started_at - due).total_seconds() for run in burst]
        )


if __name__ == "__main__":
    main()
