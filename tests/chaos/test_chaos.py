"""A short seed of the chaos run, by the command that the docs give."""

import subprocess
import sys
from pathlib import Path

from tests.chaos.fleet import KINDS


def test_a_short_seed_with_every_kind_of_fault_shows_no_violation():
    command = [sys.executable, "-m", "tests.chaos", "--seed", "1", "--runs", "200", "--faults", str(len(KINDS))]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "violations: 0\n" in done.stdout
    assert [kind for kind in KINDS if f"{kind} 1" not in done.stdout] == []
