"""A jobs file in the making: its tables, and everything that its reader must be told."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.config.durations import show_duration
from orchestrator.config.schedule import clean_timezone
from orchestrator.importers.source import Options, Source

UNLIMITED = 7 * 86400  # for a job that had no time limit: `hard` cannot be turned off
_LONGEST_NAME = 48


@dataclass
class JobDraft:
    name: str
    origin: str
    keys: dict[str, Any] = field(default_factory=dict)
    comments: list[str] = field(default_factory=list)  # the user's own words
    notes: list[str] = field(default_factory=list)  # what is different now
    decisions: list[str] = field(default_factory=list)  # what must be settled before the job may run
    was_enabled: bool = True

    @property
    def enabled(self) -> bool:
        return self.was_enabled and not self.decisions


class Draft:
    """Each job carries all of its own settings, so that the files of several hosts can be joined with `cat`."""

    def __init__(self, source: Source, options: Options) -> None:
        self.source = source
        self.options = options
        self.jobs: list[JobDraft] = []
        self.backends: dict[str, dict[str, Any]] = {}
        self.notify: dict[str, dict[str, Any]] = {}
        self.notes: dict[str, None] = {}  # a set that keeps its order
        self.closing_comments: list[str] = []
        self._job_names = Names()

    def note(self, *texts: str) -> None:
        """Says things about the whole file, each only once."""
        self.notes |= dict.fromkeys(texts)

    def name_for(self, title: str) -> str:
        words = re.findall(r"\w+", title.lower())
        name = "-".join(words)[:_LONGEST_NAME].strip("-") or "job"
        return f"{self.options.host}-{name}" if self.options.host else name

    def add_job(self, title: str, origin: str) -> JobDraft:
        job = JobDraft(self._job_names.unique(self.name_for(title)), origin)
        if host := self.options.host:
            job.keys["queue"] = host
            self.note(f"These jobs wait for a worker on {host}: run `headway worker --queues {host}` there.")
        self.jobs.append(job)
        return job

    def set_timezone(self, job: JobDraft, written: str | None) -> None:
        """`written` is the job's own zone. Without one, the job followed its host's clock."""
        if zone := written or self.options.timezone:
            try:
                job.keys["timezone"] = clean_timezone(zone)
            except ValueError as error:
                job.decisions.append(f"Set timezone: {error}.")
        else:
            self.note(
                "A job without timezone follows the jobs file's, or else this machine's. "
                "If the old host's differs, import with --timezone."
            )


class Names:
    """Hands out each name once, and numbers the repeats."""

    def __init__(self, separator: str = "-") -> None:
        self._separator = separator
        self._uses: dict[str, int] = {}

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}{self._separator}{self._uses[wanted]}"
        self._uses[name] = 1
        return name


def duration(seconds: float) -> str:
    """As `show_duration`, but exact."""
    millis = max(round(seconds * 1000), 1)
    return f"{millis}ms" if millis % 1000 else show_duration(millis / 1000)


def with_input(argv: Sequence[str], text: str) -> str:
    """A shell line that runs the program with this text as its standard input."""
    return f"printf %s {shlex.quote(text)} | {shlex.join(argv)}"
