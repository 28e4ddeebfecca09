"""The jobs of the chaos run."""

import json
from pathlib import Path
from typing import NamedTuple

WORK = str(Path(__file__).with_name("work.sh"))
LANES = {"cron": 24, "cron/agents": 16, "cron/agents/slow": 4, "cron/commands": 10}
PROGRESS = 3
AGENT_LIMITS = f"idle = 2, progress = {PROGRESS}, tool = 8, tools = {{ run_hang = 1 }}"


class Family(NamedTuple):
    """Jobs that differ only in name. The name says what the command, or the first backend, does."""

    name: str
    jobs: int
    period: int
    lane: str
    limits: str
    overlap: str = "queue"
    spread: bool = True
    hedge: str = "true"

    @property
    def names(self):
        return [f"{self.name}/{number}" for number in range(self.jobs)]


FAMILIES = [
    Family("quick", 48, 4, "cron/commands", "hard = 60"),
    Family("quick-burst", 16, 4, "cron/commands", "hard = 60", "skip", spread=False),
    Family("daemon", 4, 4, "cron/commands", "hard = 60"),
    Family("steady", 2, 8, "cron/commands", f"progress = {PROGRESS}, soft = {PROGRESS}"),
    Family("hang", 1, 5, "cron/commands", "hard = 2", "skip"),
    Family("deaf", 1, 8, "cron", "hard = 2", "skip"),
    Family("agent", 18, 4, "cron/agents", AGENT_LIMITS),
    Family("hedged", 12, 4, "cron/agents", AGENT_LIMITS, hedge="1"),
    Family("racing", 2, 4, "cron/agents", AGENT_LIMITS, hedge='"1ms"'),  # both calls answer, nearly at once
    Family("agent-burst", 12, 4, "cron/agents", AGENT_LIMITS, "skip", spread=False),
    Family("slow", 5, 8, "cron/agents/slow", AGENT_LIMITS, "skip", spread=False),
    Family("endless", 1, 7, "cron/agents", "hard = 2", "skip"),
    Family("dawdling", 1, 7, "cron/agents", "soft = 2", "skip"),
    Family("circling", 1, 7, "cron/agents", "repeats = 3", "skip"),
]
PERIODS = {name: family.period for family in FAMILIES for name in family.names}
SLOTS_A_SECOND = sum(1 / period for period in PERIODS.values())
TOOLS = ["quick", "daemon", "quiet", "hang"]


def jobs_file(backends, *, scheduled):
    """Without `scheduled`, no more slots fall due, but the runs that wait still have to be done."""
    tables = ['[defaults]\nenv = { WORKER = "${WORKER}" }', backends, "[lanes]"]
    tables += [f'"{lane}" = {slots}' for lane, slots in LANES.items()]
    for tool in TOOLS:
        tables.append(
            f'[tools.run_{tool}]\ndescription = "Work"\ncommand = {_work(tool, "{job}", "{step}")}\n'
            'parameters = { job = { type = "string" }, step = { type = "integer" } }'
        )
    for number, lane in enumerate(LANES):
        tables.append(f'[jobs.fill{number}]\nlane = "{lane}"\noverlap = "allow"')
        tables.append(f"command = {_work('fill', lane, '0')}")
    for family in FAMILIES:
        job = f"{family.name}/{{n}}"
        tables += [
            f"[jobs.{family.name}]\nfor_each = {{ n = {json.dumps([str(n) for n in range(family.jobs)])} }}",
            f'lane = "{family.lane}"\noverlap = "{family.overlap}"\nlimits = {{ {family.limits} }}',
            f"hedge = {family.hedge}",
            f"every = {family.period}\nspread = {family.period * family.spread}"
            if scheduled
            else "at = 2200-01-01T00:00:00Z",
            f'prompt = "{job}"\nbackends = ["first", "second"]\ntools = {json.dumps([f"run_{t}" for t in TOOLS])}'
            if family.lane.startswith("cron/agents")
            else f"command = {_work(family.name.removesuffix('-burst'), job, '0')}",
        ]
    return "\n".join(tables)


def _work(*words):
    return json.dumps(["bash", WORK, *words])
