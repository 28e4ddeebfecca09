"""Why a job is or is not running, in sentences."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice

from orchestrator.cli import pace_view
from orchestrator.cli.render import Line, clock, line, state
from orchestrator.cli.run_view import note
from orchestrator.cli.status_view import cool_downs, relative, troubles
from orchestrator.config.durations import show_duration
from orchestrator.config.job import Job
from orchestrator.core.reasons import Reason
from orchestrator.core.records import Run, State
from orchestrator.core.text import counted, one_line
from orchestrator.store.overview import JobStatus, Overview, lane_and_ancestors

MOST_ACTIVE, MOST_SPELLS, HISTORY_READ = 5, 5, 200


def why(
    job: Job,
    status: JobStatus,
    fleet: Overview,
    active: Sequence[Run],
    history: Sequence[Run],
    calls: Mapping[str, str],
) -> list[Line]:
    """`active` is oldest first, and `history` newest first. `calls` are the job's histories of model calls."""
    parts = [line((job.name, "bold"), f" {_standing(status, fleet)}")]
    parts += [line((trouble, "red")) for trouble in troubles(fleet, job.queue)]
    parts += cool_downs(fleet, [backend.name for backend in job.backends])
    parts += [line(f"Run {run.id} {_held_up(run, fleet)}.") for run in active[:MOST_ACTIVE]]
    if len(active) > MOST_ACTIVE:
        parts.append(line("More runs wait behind those."))
    ended = [run for run in history if run.ended]
    spells = [list(same) for _, same in groupby(ended, lambda run: (run.state, run.reason))]
    parts += [line(), line("Lately:" if spells else "No run has ended yet.")]
    for spell in _telling(spells):
        newest, slots = spell[0], sum(run.slots for run in spell)
        what = f" {counted(slots, 'slot' if newest.trigger == 'schedule' else 'run')} from" if slots > 1 else ""
        parts.append(line("  ", state(newest.state), f"{what} {clock(spell[-1].due_at)}{_cause(newest, job)}"))
    if pace := [line("  ", sentence) for sentence in pace_view.sentences(job, calls, ended)]:
        parts += [line(), line("Pace:"), *pace]
    return parts


def _telling(spells: list[list[Run]]) -> Iterator[list[Run]]:
    """The newest spell, and the newest of those in which something went wrong."""
    yield from spells[:1]
    yield from islice((spell for spell in spells[1:] if spell[0].state is not State.SUCCEEDED), MOST_SPELLS)


def _standing(job: JobStatus, fleet: Overview) -> str:
    if not job.enabled:
        return "is disabled: the jobs file has enabled = false."
    if job.paused:
        return f"is paused; `headway resume {job.name}` restarts its schedule."
    if job.schedule is None:
        return f"has no schedule; it runs only by `headway run {job.name}`."
    if job.next_due_at is None:
        return f"was due {job.schedule}, and has no further slot."
    slot = f"{clock(job.next_due_at)}, {relative(fleet, job.next_due_at)}"
    return f"runs on the schedule {job.schedule}. Its next slot is {slot}."


def _held_up(run: Run, fleet: Overview) -> str:
    match run.waiting_for:
        case "previous run":
            return "waits for the job's previous run to end"
        case "lane":
            chain = lane_and_ancestors(run.lane or "")
            full = [lane for lane in fleet.lanes if lane.name in chain and lane.slots and lane.used >= lane.slots]
            return "waits for a slot" + "".join(
                f"; lane {lane.name} is full at {lane.slots}{_holders(lane.name, fleet)}" for lane in full
            )
        case "worker":
            workers = fleet.serving(run.queue or "")
            busy = workers and all(worker.busy >= worker.concurrency for worker in workers)
            return f"waits for a worker of the queue {run.queue}" + (", whose threads are all busy" if busy else "")
        case "retry":
            return f"waits to retry, after {run.attempts[-1].reason}"
    return f"is running: {note(run)}"


def _holders(lane: str, fleet: Overview) -> str:
    lanes = {job.name: job.lane for job in fleet.jobs}
    holders = {f"{s.job} (running)" for s in fleet.sessions if lane in lane_and_ancestors(lanes.get(s.job, ""))}
    holders |= {
        f"{waiter.job} (waiting for a {waiter.waiting_for})"
        for waiter in fleet.waiting
        if waiter.waiting_for != "lane" and lane in lane_and_ancestors(waiter.lane)
    }
    return f", held by {', '.join(sorted(holders)[:5])}{' and more' if len(holders) > 5 else ''}" if holders else ""


def _cause(run: Run, job: Job) -> str:
    catch_up = f"only the newest slot runs after an outage, and only within catch_up ({show_duration(job.catch_up)})"
    match run.reason:
        case Reason.OVERLAP if run.state is State.SKIPPED:
            return f": {run.detail}" + (', and overlap is "skip".' if job.overlap == "skip" else ".")
        case Reason.OVERLAP:
            return ': a newer run came, and overlap is "replace".'
        case Reason.SCHEDULER_DOWN:
            return f": no beat was running; {catch_up}."
        case Reason.NO_WORKER:
            return f": no worker of the queue {job.queue} took it in time; {catch_up}."
        case Reason.ONLY_IF:
            return f": there was nothing to do, as {one_line(run.detail or '', 300)}."
        case Reason.PAUSED:
            return ": the job was paused."
        case Reason.REMOVED:
            return ": the job was disabled or removed before this slot started."
    return f": {said}. See `headway show {run.id}`." if (said := note(run)) else ""
