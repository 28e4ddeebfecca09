"""Judges the evidence. It shares no code with Headway, and takes no record's word for what was done.

A job has one run under way at a time, so a program or a request belongs to the latest attempt that
its job had begun on its worker.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from tests.chaos.evidence import Program, Request

ROUNDING = 0.002  # records hold whole milliseconds
TERM_GRACE = 3.0
SOCKET_TIMEOUT = 5.0
SCHEDULING = 1.0  # for a busy host to deliver a signal
STALLS = {"model_idle", "active_work_without_progress", "blocked_tool_call", "soft_deadline", "hard_deadline"}
HANGING = {"hang", "deaf"}


class Violation(NamedTuple):
    kind: str
    detail: str


class Checker:
    def __init__(self, evidence):
        self.evidence = evidence
        self.attempts = [attempt for run in evidence.runs for attempt in run.attempts]
        self.strays = []
        self._deeds = defaultdict(list)
        begun = defaultdict(list)
        for run in evidence.runs:
            for attempt in run.attempts:
                begun[run.job, attempt.worker].append(attempt)
        for deed in [*evidence.programs, *evidence.requests]:
            if earlier := [attempt for attempt in begun[deed.job, deed.worker] if attempt.at <= deed.at + ROUNDING]:
                # Records round down, so an attempt that had surely begun comes before one that only may have.
                owner = max(earlier, key=lambda attempt, at=deed.at: (attempt.at <= at, attempt.at))
                self._deeds[owner.run, owner.number].append(deed)
            else:
                self.strays.append(deed)

    def violations(self):
        checks = {
            "slot": self._slots,
            "outcome": self._outcomes,
            "lane": self._lanes,
            "twice": self._repeats,
            "false_stall": self._verdicts,
            "late_start": self._late_starts,
            "outlived": self._lifetimes,
            "leak": self._leaks,
        }
        return [Violation(kind, detail) for kind, check in checks.items() for detail in check()]

    def deeds(self, attempts, kind=Program | Request):
        return [deed for a in attempts for deed in self._deeds[a.run, a.number] if isinstance(deed, kind)]

    def harm(self, attempt):
        """The faults that hit this attempt's own worker while the attempt was open. No other fault excuses it."""
        return [
            fault
            for fault in self.evidence.faults
            if fault.target == attempt.worker and fault.at <= attempt.over and attempt.at <= fault.until
        ]

    def _slots(self):
        """Each slot that fell due is in exactly one record, and no record holds a time that is no slot."""
        began, stopped = round(self.evidence.began * 1000), round(self.evidence.stopped * 1000)
        for job, seconds in self.evidence.periods.items():
            period, recorded = round(seconds * 1000), Counter()
            for run in (run for run in self.evidence.runs if run.job == job):
                covered = range(round(run.due * 1000), round(run.last_due * 1000) + 1, period)
                recorded.update(covered)
                if len(covered) != run.slots:
                    yield f"{job}: {run.id} counts {run.slots} slots, but spans {len(covered)}"
            offset = min(recorded, default=stopped - 1) % period
            due = range(began + (offset - began) % period, stopped, period)
            for slot in sorted({*due, *recorded}):
                if slot % period != offset:
                    yield f"{job}: {slot / 1000} is on record, but is no slot"
                elif recorded[slot] != 1:
                    yield f"{job}: the slot at {slot / 1000} has {recorded[slot]} records"

    def _outcomes(self):
        """Each run has ended, each success was really earned, and nothing was done off the record."""
        for deed in self.strays:
            yield f"{deed.job}: {deed.id} on {deed.worker} belongs to no attempt"
        for run in self.evidence.runs:
            last = run.attempts[-1:]
            if run.state in ("queued", "running"):
                yield f"{run.job}: {run.id} is still {run.state}"
            elif run.state == "succeeded":
                answers = [r.id for r in self.deeds(last, Request) if not r.earns]
                ends = [p.id for p in self.deeds(last, Program) if p.finished]
                if not set(run.output.split()) & {*answers, *ends}:
                    yield f"{run.job}: {run.id} succeeded with {run.output!r}, which its last attempt did not produce"
            elif run.state in ("skipped", "missed"):
                if last:
                    yield f"{run.job}: {run.id} is {run.state}, but was started"
            elif run.state != "failed" or not (last and last[0].reason):
                yield f"{run.job}: {run.id} is {run.state} without a cause"

    def peaks(self):
        """The most runs at once in each lane and those below it, by the records or by what was done."""
        recorded, seen = [], []
        for run in (run for run in self.evidence.runs if run.attempts):
            recorded.append((run.lane, run.attempts[0].at, run.attempts[-1].over))
            times = []
            for attempt in run.attempts:
                signs = [deed.at for deed in self.deeds([attempt])]
                signs += [program.last_alive for program in self.deeds([attempt], Program)]
                # What a harmed worker does after the verdict holds no slot. `_lifetimes` bounds it.
                times += [at for at in signs if at < attempt.over or not self.harm(attempt)]
            if times:
                seen.append((run.lane, min(times), max(times)))
        return {lane: max(_most_at_once(recorded, lane), _most_at_once(seen, lane)) for lane in self.evidence.lanes}

    def _lanes(self):
        for lane, peak in self.peaks().items():
            if peak > self.evidence.lanes[lane]:
                yield f"{lane} held {peak} runs at once, over its limit of {self.evidence.lanes[lane]}"

    def _repeats(self):
        """No command has retries and the model never asks for a step again, so none may even start twice."""
        for run in self.evidence.runs:
            for step, starts in Counter(program.step for program in self.deeds(run.attempts, Program)).items():
                if starts > 1:
                    yield f"{run.job}: {run.id} started step {step} {starts} times"

    def _verdicts(self):
        """An attempt fails only for what its provider or command really did, or for harm to its worker."""
        for run in self.evidence.runs:
            for attempt in run.attempts:
                requests = self.deeds([attempt], Request)
                earned = {None, *(request.earns for request in requests)}
                if not requests and any(program.kind in HANGING for program in self.deeds([attempt], Program)):
                    earned.add("hard_deadline")
                if self.harm(attempt):
                    earned |= STALLS | {"worker_lost"}
                if attempt.reason not in earned:
                    yield f"{run.job}: {attempt} ended as {attempt.reason}, by the {attempt.detected_by}, for no cause"
            told = {(tool, result) for request in self.deeds(run.attempts, Request) for tool, result in request.told}
            for tool, result in told:
                if "timed out" in result and tool not in HANGING and not any(map(self.harm, run.attempts)):
                    yield f"{run.job}: {run.id} had its healthy tool {tool} cut off"

    def _late_starts(self):
        """No program starts for an attempt that is over, whatever happened to its worker."""
        for attempt in self.attempts:
            for program in self.deeds([attempt], Program):
                if (late := program.at - attempt.over) > ROUNDING:
                    harm = ", ".join(fault.kind for fault in self.harm(attempt)) or "no fault"
                    yield f"{program.job}: {attempt} started step {program.step} {late:.3f} s after its end ({harm})"

    def overhangs(self):
        """For each program that was alive after its attempt: the attempt, the program, and for how long."""
        for attempt in self.attempts:
            for program in self.deeds([attempt], Program):
                if program.at <= attempt.over + ROUNDING < program.last_alive:
                    yield attempt, program, program.last_alive - attempt.over

    def _lifetimes(self):
        """A program is gone when its attempt is over. Only harm to its worker gives it a bounded time more."""
        for attempt, program, overhang in self.overhangs():
            if not any(program.last_alive <= self._gone_by(fault) for fault in self.harm(attempt)):
                yield f"{program.job}: {program.id} outlived {attempt} by {overhang:.3f} s"
        for survivor in self.evidence.survivors:
            yield f"still alive at the end: {survivor}"

    def _gone_by(self, fault):
        told_to_end = {
            "kill_worker": fault.at,
            "freeze_worker": fault.at + self.evidence.lease,
            "cut_off_worker": fault.until + SOCKET_TIMEOUT,  # it takes the cut for an outage, and works on
        }
        return told_to_end[fault.kind] + TERM_GRACE + SCHEDULING

    def _leaks(self):
        """After the run, each lane takes as many runs at once as its limit."""
        for lane, limit in self.evidence.lanes.items():
            if self.evidence.filled[lane] != limit:
                yield f"{lane} has {limit} slots, but took {self.evidence.filled[lane]} runs at the end"


def _most_at_once(spans, lane):
    inside = [(start, end) for name, start, end in spans if f"{name}/".startswith(f"{lane}/")]
    held = most = 0
    for _, change in sorted([(start, 1) for start, _ in inside] + [(end, -1) for _, end in inside]):
        most = max(most, held := held + change)
    return most
