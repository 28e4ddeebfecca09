"""From the jobs file to a fleet: all of it, or an error that names each mistake."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from orchestrator.config.assemble import MOST_JOBS, assemble
from orchestrator.config.children import adopt, by_table
from orchestrator.config.job import Job
from orchestrator.config.problems import Place, Problem, describe, explain
from orchestrator.config.reading import read_text, read_toml
from orchestrator.config.schema import DEFAULT_LANE, SHELL, FileTable
from orchestrator.errors import BadInput, suggest

DEFAULT_SLOTS = 64
LARGEST_FILE = 16 * 2**20
LARGEST_FLEET = 128 * 2**20
LARGEST_PROMPT = 2**20
MOST_PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class Fleet:
    jobs: dict[str, Job]
    lanes: dict[str, int]
    blank: bool = False  # the file holds no key at all, as after an export that failed

    def job(self, name: str) -> Job:
        if name not in self.jobs:
            raise no_such_job(name, self.jobs)
        return self.jobs[name]


def no_such_job(name: str, known: Iterable[str]) -> BadInput:
    known = sorted(known)
    if members := [job for job in known if job.startswith(f"{name}/")]:
        return BadInput(f'"{name}" stands for several jobs; {suggest("", members)}')
    return BadInput(f'there is no job "{name}"; {suggest(name, known)}')


def load_fleet(path: Path, opening: Callable[[Path], object] = lambda path: None) -> Fleet:
    """Raises BadInput. `opening` hears of each file just before it is read."""
    opening(path)
    if not path.exists():
        raise BadInput(f"{path} does not exist; write one with `headway init`, or set HEADWAY_CONFIG")
    document = read_toml(path, LARGEST_FILE)
    try:
        file = FileTable.model_validate(document)
    except ValidationError as error:
        raise _refusal(path, list(explain(error))) from None

    @cache
    def read_prompt(prompt_file: Path) -> str:
        opening(prompt_file)
        try:
            return read_text(prompt_file, LARGEST_PROMPT)
        except ValueError as error:
            raise Problem("prompt_file", f"{prompt_file} {error}") from None

    nested = [slots for lane, slots in file.lanes.items() if lane.startswith(f"{DEFAULT_LANE}/")]
    lanes = {DEFAULT_LANE: max([DEFAULT_SLOTS, *nested])} | file.lanes
    return Fleet(_jobs(path, file, read_prompt), lanes, blank=not document)


def _jobs(path: Path, file: FileTable, read_prompt: Callable[[Path], str]) -> dict[str, Job]:
    size = 0

    def counted(job: Job) -> Job:
        nonlocal size
        if (size := size + _text_size(job)) > LARGEST_FLEET:
            limit = f"the limit of {LARGEST_FLEET // 2**20} MiB"
            raise BadInput(
                f"{path}: at {job.name}, the jobs' text passes {limit}; each for_each or child job has a copy"
            )
        return job

    jobs: dict[str, Job] = {}
    problems, folder = list(_tool_name_problems(file)), path.parent
    listed: dict[str, list[str]] = {}
    for name in file.jobs:
        try:
            for job, children in assemble(name, file, folder, read_prompt):
                if jobs.setdefault(job.name, counted(job)) is not job:
                    raise Problem("for_each", f'makes "{job.name}" twice; remove the repeated value')
                if len(jobs) > MOST_JOBS:
                    raise BadInput(f"{path} holds more than the limit of {MOST_JOBS:,} jobs")
                if children:
                    listed[job.name] = children
        except Problem as problem:
            problems.append((_origin(problem.place, name, file), str(problem)))
    members = by_table(jobs)
    for parent in [] if problems else listed:
        try:
            jobs[parent] = counted(adopt(parent, jobs, members, listed))
        except Problem as problem:
            problems.append((_origin(problem.place, parent.partition("/")[0], file), str(problem)))
    if problems:
        raise _refusal(path, problems)
    return jobs


def _text_size(job: Job) -> int:
    own = (job.prompt, *job.command, *job.only_if, *job.expect_command, *job.texts_with_variables())
    return sum(map(len, own)) + sum(map(_text_size, job.children.values()))


def _tool_name_problems(file: FileTable) -> Iterator[tuple[Place, str]]:
    for section, names, taken in (("tools", file.tools, {SHELL}), ("mcp", file.mcp, {SHELL, *file.tools})):
        yield from (((section, name), "another tool has this name; choose another") for name in names if name in taken)
    for name in file.mcp:
        if "__" in f"{name}_":
            yield ("mcp", name), "its tools are named SERVER__TOOL, so leave out __ and a final _"


def _origin(place: Place, job: str, file: FileTable) -> Place:
    """Where the faulty key was written: in the job, or in [defaults]."""
    inherited = file.defaults.model_fields_set - file.jobs[job].model_fields_set
    return ("defaults", *place) if place and place[0] in inherited else ("jobs", job, *place)


def _refusal(path: Path, problems: list[tuple[Place, str]]) -> BadInput:
    lines = list(dict.fromkeys(f"{path}: {describe(place, message)}" for place, message in problems))
    if len(lines) > MOST_PROBLEMS_SHOWN:
        lines[MOST_PROBLEMS_SHOWN:] = [f"… and {len(lines) - MOST_PROBLEMS_SHOWN} more"]
    return BadInput("\n".join(lines))
