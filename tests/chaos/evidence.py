"""What a chaos run leaves on disk. Times are seconds since the epoch, all on this host's clock."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from math import inf

from tests.support.waiting import lines


@dataclass
class Program:
    """One start of a command or tool, as it and its descendants noted it themselves."""

    id: str
    job: str
    worker: str
    step: int
    kind: str
    at: float
    last_alive: float
    finished: bool = False


@dataclass
class Request:
    """One request, as the provider noted it."""

    id: str
    job: str
    worker: str
    at: float
    way: str
    earns: str | None = None  # the reason with which this reply should end its attempt
    told: list[tuple[str, str]] = field(default_factory=list)  # earlier calls: the tool, and its result


@dataclass
class Fault:
    kind: str
    target: str
    at: float
    until: float = inf


@dataclass
class Attempt:
    run: str
    number: int
    worker: str
    at: float
    over: float  # when the store had moved on: to the next attempt, or to the run's end
    reason: str | None = None
    detected_by: str | None = None

    def __str__(self):
        return f"{self.run}.{self.number} on {self.worker}"


@dataclass
class Run:
    id: str
    job: str
    lane: str | None
    state: str
    due: float
    last_due: float
    slots: int = 1
    output: str = ""
    attempts: list[Attempt] = field(default_factory=list)
    hedges: list[str] = field(default_factory=list)  # their outcomes


@dataclass
class Evidence:
    periods: dict[str, float]  # by job
    lanes: dict[str, int]
    lease: float
    began: float  # the schedules were live from here
    stopped: float  # to here
    runs: list[Run]
    programs: list[Program]
    requests: list[Request]
    faults: list[Fault]
    filled: dict[str, int]  # how many runs each lane held at once, when it was filled at the end
    survivors: list[str]


def read(folder):
    def rows(name):
        return [json.loads(line) for line in lines(folder / name)]

    setup = json.loads((folder / "setup.json").read_text())
    records = json.loads((folder / "runs.json").read_text())
    filled = lines(folder / "filled.log")
    return Evidence(
        **setup,
        runs=[_run(record) for record in records if record["trigger"] == "schedule"],
        programs=_programs(lines(folder / "effects.log")),
        requests=[Request(**row) for row in rows("provider.log")],
        faults=[Fault(**row) for row in rows("faults.log")],
        filled={lane: filled.count(lane) for lane in setup["lanes"]},
    )


def _programs(notes):
    found = {}
    for note in notes:
        at, name, worker, job, step, kind, event = note.split()
        at = float(at.replace(",", "."))
        program = found.setdefault(name, Program(name, job, worker, int(step), kind, at, at))
        program.last_alive = max(program.last_alive, at)
        program.finished |= event == "end"
    return list(found.values())


def _time(text):
    return datetime.fromisoformat(text).timestamp() if text else inf


def _run(record):
    tried = record["attempts"]
    times = [_time(attempt["started_at"]) for attempt in tried] + [_time(record["ended_at"])]
    attempts = [
        Attempt(record["id"], a["number"], a["worker"].partition("@")[0], at, over, a["reason"], a["detected_by"])
        for a, at, over in zip(tried, times, times[1:], strict=False)
    ]
    due, last_due = _time(record["due_at"]), _time(record["last_due_at"] or record["due_at"])
    same = {key: record[key] for key in ("id", "job", "lane", "state", "slots")}
    same["hedges"] = [hedge["outcome"] for attempt in tried for hedge in attempt["pulse"]["hedges"]]
    return Run(**same, due=due, last_due=last_due, output=record["output"] or "", attempts=attempts)
