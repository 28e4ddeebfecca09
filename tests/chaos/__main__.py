"""Runs Headway under load and faults, and checks what it did. Needs Linux, bash 5 and redis-server."""

import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from tests.chaos import evidence, scenario
from tests.chaos.checker import Checker

SHOWN = 10  # of each kind of violation


def _tally(label, names):
    counts = Counter(names)
    parts = ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))
    click.echo(f"{label}: {counts.total()}" + (f" ({parts})" if parts else ""))


def report(checker, violations):
    found = checker.evidence
    _tally("runs", (run.state for run in found.runs if run.attempts))
    _tally("slots", (run.state for run in found.runs for _ in range(run.slots)))
    _tally("attempts", (attempt.reason or "succeeded" for attempt in checker.attempts))
    _tally("hedges", (outcome for run in found.runs for outcome in run.hedges))
    _tally("programs", (program.kind for program in found.programs))
    _tally("provider failures", (request.way for request in found.requests if request.earns))
    _tally("faults", (fault.kind for fault in found.faults))
    peaks = (f"{lane} {peak}/{found.lanes[lane]}" for lane, peak in checker.peaks().items())
    click.echo(f"lane peaks: {', '.join(peaks)}")
    overhangs = [seconds for _, _, seconds in checker.overhangs()]
    click.echo(f"programs alive after a verdict: {len(overhangs)}, for {max(overhangs, default=0):.1f} s at most")
    _tally("violations", (violation.kind for violation in violations))
    shown = Counter()
    for kind, detail in violations:
        shown[kind] += 1
        if shown[kind] <= SHOWN:
            click.echo(f"  {kind}: {detail}")


@click.command(help=__doc__)
@click.option("--seed", default=1, show_default=True, help="Fixes the faults' plan and the provider's replies.")
@click.option("--runs", type=click.IntRange(1, 100_000), default=2000, show_default=True, help="At least so many.")
@click.option("--faults", type=click.IntRange(0), default=44, show_default=True)
@click.option("--without-fencing", is_flag=True, help="Run a copy of Headway that checks no token. It should fail.")
@click.option("--keep", is_flag=True, help="Keep the evidence and the logs even if all is well.")
def main(seed, runs, faults, without_fencing, keep):
    folder, began = Path(tempfile.mkdtemp(prefix="chaos-")).resolve(), time.monotonic()
    click.echo(f"seed {seed}, in {folder}")
    scenario.perform(folder, seed, runs, faults, fencing=not without_fencing)
    checker = Checker(evidence.read(folder))
    report(checker, violations := checker.violations())
    click.echo(f"took {time.monotonic() - began:.0f} s")
    if sum(bool(run.attempts) for run in checker.evidence.runs) < runs:
        sys.exit(f"error: fewer than {runs} runs were made; see the logs in {folder}")
    if violations:
        sys.exit(1)
    if not keep:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
