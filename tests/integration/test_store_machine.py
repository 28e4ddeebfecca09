"""The store's transitions in any order, on a real Redis, against a model of the rules in docs/lanes.md."""

import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from orchestrator.config.loader import load_fleet
from orchestrator.core.failover import Decision
from orchestrator.core.journal import ToolStart
from orchestrator.core.reasons import Reason
from orchestrator.core.records import Pulse, Report, State, new_id
from orchestrator.core.slots import plan
from orchestrator.store import attempts, client, jobs, runs, slots
from orchestrator.store.attempts import Worker
from tests.support.outbox import Tapped

# Put before each script, this makes Redis's clock a key, which the machine moves on by whole seconds.
OWN_CLOCK = """
local server = redis
local redis = setmetatable({ call = function(name, ...)
  if name == 'TIME' then return { server.call('GET', 'clock'), 0 } end
  return server.call(name, ...)
end }, { __index = server })
"""
LEASE, GRACE = 1, 2
JOBS, SCHEDULED, PARENTS = "abc", "ab", "bc"
LANES, CHILD_LANE, QUEUES = ("cron", "cron/x", "cron/x/deep", "cron/y"), "cron/y", ("default", "gpu")
PHASES = ("delayed", "claimed", "ready", "waiting", "behind", "ended")
INDEXES = {"used", "active", "waiting", "contended", "held-up", "ready", "delayed", "deadlines", "held", "halts"}
DECISIONS = {
    "retry": Decision(State.RUNNING, "", "first", delay=1),
    "succeed": Decision(State.SUCCEEDED, ""),
    "fail": Decision(State.FAILED, ""),
    "fail over": Decision(State.RUNNING, "", "second"),
}


class Spec(NamedTuple):
    lane: str
    overlap: str
    queue: str


def jobs_file(specs, limits):
    lines = ["[lanes]", *(f'"{lane}" = {limit}' for lane, limit in limits.items())]
    lines += [f'[backends.{name}]\nkind = "claude-cli"' for name in ("first", "second")]
    lines += ['[defaults]\nprompt = "Check."\nbackends = ["first", "second"]', f'[jobs.kid]\nlane = "{CHILD_LANE}"']
    for job, spec in specs.items():
        lines += [f"[jobs.{job}]", *(f'{key} = "{value}"' for key, value in spec._asdict().items())]
        lines += ['every = "1s"'] * (job in SCHEDULED) + ['tools = ["kid"]'] * (job in PARENTS)
    return "\n".join(lines)


@dataclass(eq=False)
class Run:
    id: str
    job: str
    spec: Spec | None
    queue: str
    scheduled: bool = False
    parent: "Run | None" = None
    phase: str = "behind"
    state: str = "queued"
    attempt: int = 1
    backend: str = "first"
    entries: int = 0
    claim: attempts.Claim | None = field(default=None, repr=False)
    finished_by: str | None = None
    deadline: int = 0
    cancelling: bool = False

    @property
    def lanes(self):
        """A child works in its parent's slots."""
        own = [] if self.parent else [self.spec.lane, *[CHILD_LANE] * (self.job in PARENTS)]
        return {lane for lane in LANES for inner in own if f"{inner}/".startswith(f"{lane}/")}

    @property
    def unstarted_slot(self):
        return self.scheduled and self.state == "queued"


class Model:
    """Keeps the runs in order of arrival, and no index or counter: all else is worked out afresh."""

    def __init__(self):
        self.runs, self.specs, self.limits, self.paused = [], {}, {}, set()

    def within(self, *phases):
        return [run for run in self.runs if run.phase in phases]

    def unended(self, job):
        return [run for run in self.runs if run.job == job and run.phase != "ended"]

    def children(self, parent):
        return [run for run in self.unended("kid") if run.parent is parent]

    def used(self):
        return Counter(lane for run in self.within("ready", "claimed", "delayed") for lane in run.lanes)

    def admit(self):
        for run in self.within("behind", "waiting"):
            if run.spec.overlap == "allow" or run is self.unended(run.job)[0]:
                run.phase = "waiting"
            used = self.used()
            if run.phase == "waiting" and all(used[lane] < self.limits[lane] for lane in run.lanes):
                run.phase = "ready"

    def open(self, id, job, scheduled=False):
        spec, earlier = self.specs[job], self.unended(job)
        self.runs.append(run := Run(id, job, spec, spec.queue, scheduled))
        if earlier and spec.overlap == "skip":
            self.end(run, "skipped")
        for replaced in earlier if spec.overlap == "replace" else ():
            self.cancel(replaced)

    def fire(self, id, job):
        """A slot that no worker took makes way for the next."""
        for last in self.unended(job)[-1:]:
            if last.unstarted_slot and last.phase == "ready":
                if last.spec == self.specs[job]:
                    assert id == last.id
                    return
                self.end(last, "missed")
        self.open(id, job, scheduled=True)

    def end(self, run, state):
        run.phase, run.state = "ended", state

    def cancel(self, run):
        if run.phase == "claimed":
            run.cancelling = True
        elif run.phase != "ended":
            self.end(run, "cancelled")

    def withdraw(self, job):
        for run in self.unended(job):
            if run.unstarted_slot:
                self.end(run, "skipped")

    def finish(self, run, decision):
        run.claim = None
        for child in self.children(run):
            self.cancel(child)
        if decision.backend:
            run.attempt, run.backend = run.attempt + 1, decision.backend
            run.phase = "delayed" if decision.delay else "ready"
        else:
            self.end(run, decision.state)
        self.admit()


def choices(options):
    return st.sampled_from(list(options))


SPECS = st.builds(Spec, choices(LANES), choices(["allow", "queue", "replace", "skip"]), choices(QUEUES))
LIMITS = st.fixed_dictionaries({lane: st.integers(1, 4 if lane == "cron" else 2) for lane in LANES})
PICKS = st.integers(0, 11)


def pick(among, number):
    """Low numbers, which are drawn most, are the newest."""
    return among[-1 - number % len(among)]


class Machine(RuleBasedStateMachine):
    def __init__(self, store, sent, path):
        super().__init__()
        self.store, self.redis, self.sent, self.path = store, store.client, sent, path
        self.redis.flushdb()
        self.sent.clear()
        self.model, self.tokens, self.claims, self.last_used, self.at_end = Model(), count(), [], {}, {}
        self.workers = {worker.name: worker for worker in (Worker(store, node, LEASE) for node in "vw")}
        self.now, self.leases = int(time.time()), {}
        self.redis.set("clock", self.now)
        self.renew(self.workers.values())

    def renew(self, workers):
        for worker in workers:
            worker.renew(QUEUES)
            self.leases[worker.name] = self.now + LEASE

    def run_of(self, id):
        return next(run for run in self.model.runs if run.id == id)

    def record(self, id):
        return self.redis.hgetall(f"headway:run:{id}"), self.redis.llen(f"headway:journal:{id}")

    # What users do

    @initialize(specs=st.fixed_dictionaries(dict.fromkeys(JOBS, SPECS)), limits=LIMITS)
    def apply(self, specs, limits):
        self.path.write_text(jobs_file(specs, limits))
        self.fleet = load_fleet(self.path)
        jobs.apply(self.store, self.fleet)
        for job in self.model.specs:
            if job not in specs:
                self.model.withdraw(job)
        for run in self.model.runs:
            if run.job in specs and not run.parent and run.phase != "ended":
                run.queue = specs[run.job].queue
        self.model.specs, self.model.limits = specs, limits
        self.model.admit()

    @rule(limits=LIMITS)
    def change_lanes(self, limits):
        self.apply(self.model.specs, limits)

    @rule(job=choices(JOBS), spec=st.one_of(SPECS, SPECS, st.none()))
    def change_or_remove_job(self, job, spec):
        self.apply({name: its for name, its in (self.model.specs | {job: spec}).items() if its}, self.model.limits)

    @rule(queue=choices(QUEUES))
    def move_jobs_to(self, queue):
        self.apply({job: spec._replace(queue=queue) for job, spec in self.model.specs.items()}, self.model.limits)

    @rule(names=st.lists(choices(JOBS), min_size=1, max_size=3))
    def start(self, names):
        for job in names:
            started = runs.start(self.store, job)
            assert bool(started) == (job in self.model.specs)
            if started:
                self.model.open(started.id, job)
                self.model.admit()

    @precondition(lambda self: self.model.runs)
    @rule(phases=st.permutations(PHASES), number=PICKS)
    def cancel(self, phases, number):
        run = pick(next(filter(None, map(self.model.within, phases))), number)
        runs.cancel(self.store, run.id)
        self.model.cancel(run)
        self.model.admit()

    @rule(job=choices(SCHEDULED), paused=st.booleans())
    def pause_or_resume(self, job, paused):
        jobs.set_paused(self.store, [job], paused)
        if paused:
            self.model.paused.add(job)
            self.model.withdraw(job)
            self.model.admit()
        else:
            self.model.paused.discard(job)
            self.beat()  # the slots of the pause go on record, and none of them runs

    # What beat and the monitor do

    def beat(self):
        seen = slots.tick(self.store, 1)
        plans = {
            due: plan(self.fleet.jobs[due.job].schedule, due.slot, seen.now, 300, resumed=due.resumed)
            for due in seen.due
        }
        fired = slots.fire(self.store, seen, plans)
        assert slots.fire(self.store, seen, plans) == [], "a second beat fired the same slots"
        return fired

    @rule(awake=st.integers(1, 2))
    def second_passes(self, awake):
        self.now = self.redis.incr("clock")
        self.renew(list(self.workers.values())[:awake])
        due = [job for job in SCHEDULED if job in self.model.specs and job not in self.model.paused]
        assert self.beat() == due
        for run in self.model.within("delayed"):
            run.phase = "delayed" if run.parent else "ready"  # its parent's worker times a child's delay
        for job in due:
            self.model.fire(runs.newest(self.store, 1, [job])[0].id, job)
        self.model.admit()

    def verdict(self, run):
        if self.leases[run.claim.attempt.worker] <= self.now:
            return "lost"
        return "stalled" if run.deadline + GRACE <= self.now else None

    @precondition(lambda self: self.model.within("claimed"))
    @rule(seconds=st.integers(0, 3), awake=st.integers(1, 2), then=choices(["fail", "retry", "fail over"]))
    def sweep(self, seconds, awake, then):
        for _ in range(seconds):
            self.second_passes(awake)
        overdue, unreadable = attempts.sweep(self.store)
        found = {one.claim.run.id: "lost" if one.lost else "stalled" for one in overdue}
        claimed = self.model.within("claimed")
        assert (found, unreadable) == ({run.id: self.verdict(run) for run in claimed if self.verdict(run)}, [])
        theirs = {one.claim.run.id: one.claim for one in overdue}
        for run in claimed:  # it must fail to end those that are not overdue
            self.conclude(theirs.get(run.id, run.claim), DECISIONS[then], "monitor")

    # What workers do

    def take(self, run, attempt, worker, queues):
        worker, token = list(self.workers.values())[worker], f"token-{next(self.tokens)}"
        claim = worker.claim(run.id, attempt, token, queues)
        claimable = run.phase in ("ready", "delayed") if run.parent else run.phase == "ready" and run.queue in queues
        assert bool(claim) == (claimable and attempt == run.attempt), run
        if claim:
            assert (claim.attempt.backend, len(claim.journal)) == (run.backend, run.entries)
            assert worker.claim(run.id, attempt, token, queues).token == token
            run.phase, run.state, run.claim = "claimed", "running", claim
            run.deadline = self.leases[worker.name] = self.now + LEASE
            self.claims.append(claim)

    @precondition(lambda self: self.model.within("ready"))
    @rule(workers=st.lists(st.integers(0, 1), min_size=1, max_size=3), number=PICKS)
    def claim(self, workers, number):
        for worker in workers[: len(self.model.within("ready"))]:
            run = pick(self.model.within("ready"), number)
            self.take(run, run.attempt, worker, QUEUES)

    @precondition(lambda self: self.sent)
    @rule(number=PICKS, worker=st.integers(0, 1))
    def deliver_any_message_again(self, number, worker):
        arrival = {run.id: place for place, run in enumerate(self.model.runs)}
        message = pick(sorted(self.sent, key=lambda one: (arrival[one.run], one.attempt, one.queue)), number)
        self.take(self.run_of(message.run), message.attempt, worker, [message.queue])

    @precondition(lambda self: self.claims)
    @rule(number=PICKS, due_in=choices([0, 60]))
    def report(self, number, due_in):
        claim = pick(self.claims, number)
        run = self.run_of(claim.run.id)
        before = self.record(run.id)
        claim.journal.append(ToolStart("call", "shell"))
        halts = self.workers[claim.attempt.worker].report([(claim, Report(due_in, Reason.HARD_DEADLINE, "", Pulse()))])
        if run.claim is claim:
            run.entries, run.deadline = run.entries + 1, self.now + due_in
            assert halts.get(claim.session) == ("cancelled" if run.cancelling else None)
        else:
            assert (halts.get(claim.session), self.record(run.id)) == ("fenced", before)

    def conclude(self, claim, decision, by="worker"):
        run = self.run_of(claim.run.id)
        claim.attempt.reason = None if decision.state == "succeeded" else Reason.NETWORK
        holds = run.claim and run.claim.token == claim.token and (by == "worker" or self.verdict(run))
        before = self.record(run.id)
        answer = attempts.finish(self.store, claim, decision, "output", by)
        if not holds:
            repeated = by == "worker" and run.finished_by == claim.token
            assert (answer, self.record(run.id)) == ("recorded" if repeated else "fenced", before)
        elif run.cancelling and decision.state not in ("succeeded", "cancelled"):
            assert (answer, self.record(run.id)) == ("cancelled", before)
            self.conclude(claim, Decision(State.CANCELLED, ""), by)
        else:
            assert answer == "recorded"
            run.finished_by = claim.token if by == "worker" else run.finished_by
            self.model.finish(run, decision)

    @precondition(lambda self: self.model.within("claimed"))
    @rule(number=PICKS, then=choices(DECISIONS))
    def finish(self, number, then):
        self.conclude(pick(self.model.within("claimed"), number).claim, DECISIONS[then])

    @precondition(lambda self: self.claims)
    @rule(number=PICKS, then=choices(DECISIONS))
    def finish_with_any_token(self, number, then):
        self.conclude(pick(self.claims, number), DECISIONS[then])

    def free_parents(self):
        return [c for c in self.claims if c.job.children and not self.model.children(self.run_of(c.run.id))]

    @precondition(free_parents)
    @rule(number=PICKS, tries=st.lists(choices(DECISIONS), max_size=2), parent_ends=st.booleans())
    def call_child(self, number, tries, parent_ends):
        claim, id = pick(self.free_parents(), number), new_id()
        for _ in range(2):
            self.workers[claim.attempt.worker].open_child(claim, id, claim.job.children["kid"], "")
        parent = self.run_of(claim.run.id)
        wanted = parent.claim is claim and not parent.cancelling
        child = Run(id, "kid", None, parent.queue if parent.claim is claim else "default", parent=parent, phase="ready")
        self.model.runs.append(child)
        if not wanted:
            self.model.end(child, "cancelled")
        worker = list(self.workers).index(claim.attempt.worker)
        for then in tries:
            if child.claim:
                self.conclude(child.claim, DECISIONS[then])
                self.store_agrees_with_model()
            self.take(child, child.attempt, worker, [])
        if parent_ends:
            self.conclude(claim, DECISIONS["fail over"])

    # What always holds

    @invariant()
    def store_agrees_with_model(self):
        """The model starts every waiter that can start, earliest first, and keeps to each overlap policy."""
        watched = [run for run in self.model.runs if run.id not in self.at_end]
        for run in watched:
            fields, entries = record = self.record(run.id)
            assert (fields["phase"], fields["state"], entries) == (run.phase, run.state, run.entries), run
            if run.phase == "ended":
                self.at_end[run.id] = record
            else:
                assert (int(fields["attempt"]), fields["queue"]) == (run.attempt, run.queue), run

        used = {lane: int(number) for lane, number in self.redis.hgetall("headway:used").items()}
        assert used == self.model.used()
        for lane, number in used.items():  # above its limit only if the limit was lowered
            assert number <= max(self.model.limits[lane], self.last_used.get(lane, 0))
        self.last_used = used

        called = {(message.run, message.attempt, message.queue) for message in self.sent}
        assert {(run.id, run.attempt, run.queue) for run in self.model.within("ready") if not run.parent} <= called

    def teardown(self):
        """All work can be done, leaves nothing behind, and changes no run that had ended."""
        if sys.exception():  # a step has failed, or the example was given up
            return
        for job in SCHEDULED:
            self.pause_or_resume(job, paused=True)
        self.second_passes(awake=2)
        while under_way := self.model.within("ready", "claimed"):
            if (run := under_way[0]).phase == "ready":
                self.take(run, run.attempt, 0, QUEUES)
            self.conclude(run.claim, DECISIONS["succeed"])
        for claim in self.claims:  # fenced workers come back
            self.conclude(claim, DECISIONS["retry"])
        self.store_agrees_with_model()
        assert {run.id: self.record(run.id) for run in self.model.runs} == self.at_end
        assert [key for key in self.redis.keys("headway:*") if key.split(":")[1] in INDEXES] == []


def test_the_store_follows_the_model_through_any_order_of_transitions(deploy, monkeypatch, tmp_path):
    redis, sent, source = deploy().store.client, [], client._source
    redis.config_set("appendonly", "no")
    monkeypatch.setattr(client, "_source", lambda name: OWN_CLOCK + source(name))
    store = Tapped(redis, sent, QUEUES)

    run_state_machine_as_test(  # shrinking a failure would outlast the time limit of a test
        lambda: Machine(store, sent, tmp_path / "jobs.toml"),
        settings=settings(
            max_examples=70, stateful_step_count=50, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
        ),
    )
