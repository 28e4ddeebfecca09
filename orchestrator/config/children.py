"""Jobs that list other jobs as tools."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from orchestrator.config.job import Job
from orchestrator.config.problems import Problem
from orchestrator.config.queues import DEFAULT_QUEUE
from orchestrator.config.results import check_prices
from orchestrator.config.schema import SHELL
from orchestrator.errors import suggest

LARGEST_FAMILY = 100  # a run carries a copy of each job that it can reach

Names = Mapping[str, Sequence[str]]


def by_table(jobs: Iterable[str]) -> Names:
    """The names of the jobs that each `[jobs.NAME]` table stands for."""
    members = defaultdict(list)
    for name in jobs:
        members[name.partition("/")[0]].append(name)
    return members


def adopt(name: str, jobs: Mapping[str, Job], members: Names, listed: Names) -> Job:
    """The job, with its children and theirs inside it. Raises Problem."""
    size = 0

    def with_children(job: Job, ancestors: tuple[str, ...]) -> Job:
        nonlocal size
        line = (*ancestors, job.name)
        if job.name in ancestors:
            raise Problem("tools", f"jobs call each other in a circle, {' -> '.join(line)}; remove one of these")
        if (size := size + 1) > LARGEST_FAMILY:
            raise Problem("tools", f"reaches more than {LARGEST_FAMILY} jobs, which is the most that one may")
        if job.queue != jobs[name].queue and job.queue != DEFAULT_QUEUE:
            raise Problem(
                "tools",
                f'"{job.name}" is pinned to the queue {job.queue}, but a child runs on '
                "its parent's worker; use one queue for both",
            )
        check_prices(job.backends, *(jobs[ancestor].budget for ancestor in ancestors))
        children: dict[str, Job] = {}
        for wanted in listed.get(job.name, ()):
            for child in _named(wanted, jobs, members):
                called = re.sub(r"[^A-Za-z0-9_-]", "_", child.name)[:48]
                if called in (SHELL, *job.tools, *job.mcp, *children):
                    raise Problem("tools", f'two tools would be called "{called}"; rename one')
                children[called] = with_children(child, line)
        lanes = {job.lane, *(lane for child in children.values() for lane in child.lanes.split(","))}
        return job.model_copy(update={"children": children, "lanes": ",".join(sorted(lanes))})

    return with_children(jobs[name], ())


def _named(name: str, jobs: Mapping[str, Job], members: Names) -> list[Job]:
    """The job of that name, or all the jobs that `for_each` made of it."""
    if name in jobs:
        return [jobs[name]]
    if found := [jobs[job] for job in members.get(name.partition("/")[0], ()) if job.startswith(f"{name}/")]:
        return found
    raise Problem("tools", f'"{name}" is not a job; {suggest(name, jobs)}')
