"""Reading the jobs file: all of it, or an error that names each mistake."""

import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from io import BytesIO, TextIOWrapper
from pathlib import Path

from pydantic import ValidationError

from orchestrator.config.assemble import MOST_JOBS, assemble
from orchestrator.config.children import adopt
from orchestrator.config.job import Job
from orchestrator.config.problems import Place, Problem, describe, explain
from orchestrator.config.schema import DEFAULT_LANE, SHELL, FileTable
from orchestrator.config.settings import ENCODING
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


def read_text(path: Path, largest: int) -> str:
    """Raises ValueError, with a message that continues the file's name."""
    try:
        with path.open("rb") as file:
            data = file.read(largest + 1)
        if len(data) > largest:
            raise ValueError(f"is larger than the limit of {largest // 2**20} MiB")
        return TextIOWrapper(BytesIO(data), encoding=ENCODING).read()
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text; save it as UTF-8") from None


def _text_size(job: Job) -> int:
    own = (job.prompt, *job.command, *job.only_if, *job.expect_command, *job.texts_with_variables())
    return sum(map(len, own)) + sum(map(_text_size, job.children.values()))


def load_fleet(path: Path, opening: Callable[[Path], object] = lambda path: None) -> Fleet:
    """Raises BadInput. `opening` hears of each file just before it is read."""
    opening(path)
    if not path.exists():
        raise BadInput(f"{path} does not exist; write one with `headway init`, or set HEADWAY_CONFIG")
    try:
        document = tomllib.loads(text := read_text(path, LARGEST_FILE))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path}: not valid TOML: {error}{_odd_character(text, str(error))}") from None
    except ValueError as error:
        raise BadInput(f"{path} {error}") from None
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
    problems: list[tuple[Place, str]] = []
    for section, names, taken in (("tools", file.tools, {SHELL}), ("mcp", file.mcp, {SHELL, *file.tools})):
        problems += [((section, name), "another tool has this name; choose another") for name in names if name in taken]
    odd = [name for name in file.mcp if "__" in f"{name}_"]
    problems += [(("mcp", name), "its tools are named SERVER__TOOL, so leave out __ and a final _") for name in odd]
    listed: dict[str, list[str]] = {}
    for name in file.jobs:
        try:
            for job, children in assemble(name, file, path.parent, read_prompt):
                if jobs.setdefault(job.name, counted(job)) is not job:
                    raise Problem("for_each", f'makes "{job.name}" twice; remove the repeated value')
                if len(jobs) > MOST_JOBS:
                    raise BadInput(f"{path} holds more than the limit of {MOST_JOBS:,} jobs")
                if children:
                    listed[job.name] = children
        except Problem as problem:
            problems.append((_origin(problem.place, name, file), str(problem)))
    for parent in [] if problems else listed:
        try:
            jobs[parent] = counted(adopt(parent, jobs, listed))
        except Problem as problem:
            problems.append((_origin(problem.place, parent.partition("/")[0], file), str(problem)))
    if problems:
        raise _refusal(path, problems)
    nested = [slots for lane, slots in file.lanes.items() if lane.startswith(f"{DEFAULT_LANE}/")]
    return Fleet(jobs, {DEFAULT_LANE: max([DEFAULT_SLOTS, *nested])} | file.lanes, blank=not document)


def _odd_character(text: str, message: str) -> str:
    """Curly quotes and no-break spaces come with text from web pages, and look like the right thing."""
    if place := re.search(r"line (\d+), column (\d+)", message):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not found.isascii():
            return f"; there is a {unicodedata.name(found, 'strange character').lower()} there, so retype it"
    return ""


def _origin(place: Place, job: str, file: FileTable) -> Place:
    """Where the faulty key was written: in the job, or in [defaults]."""
    inherited = file.defaults.model_fields_set - file.jobs[job].model_fields_set
    return ("defaults", *place) if place and place[0] in inherited else ("jobs", job, *place)


def _refusal(path: Path, problems: list[tuple[Place, str]]) -> BadInput:
    lines = list(dict.fromkeys(f"{path}: {describe(place, message)}" for place, message in problems))
    if len(lines) > MOST_PROBLEMS_SHOWN:
        lines[MOST_PROBLEMS_SHOWN:] = [f"… and {len(lines) - MOST_PROBLEMS_SHOWN} more"]
    return BadInput("\n".join(lines))
