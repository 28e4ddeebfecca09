"""The provider's part: a model that calls two tools and answers, or else fails in one of the known ways."""

import itertools
import json
import random
from collections import Counter

from tests.chaos.load import PROGRESS
from tests.support.provider import DONE, Prefill, Status, calls, chunk, keepalives, says, silence, steadily

STEPS = 2
LONGER_THAN_PROGRESS = PROGRESS + 0.5
_OPEN_CALL = {"index": 0, "id": "call_0", "type": "function", "function": {"name": "run_quick", "arguments": "{"}}

# Each way to fail, with the reason that it earns and its script.
FAILURES = {
    "keepalives": ("active_work_without_progress", keepalives),
    "keepalives_mid_answer": ("active_work_without_progress", lambda: [chunk(content="So"), *keepalives()]),
    "no_headers": ("model_idle", lambda: Prefill(3600, [])),
    "headers_only": ("model_idle", silence),
    "silent_mid_answer": ("model_idle", lambda: [chunk(content="So"), *silence()]),
    "silent_mid_call": ("model_idle", lambda: [chunk(tool_calls=[_OPEN_CALL]), *silence()]),
    "line_without_end": ("active_work_without_progress", lambda: [b"data: ", itertools.cycle([b"x" * 100, 0.1])]),
    "cut_short": ("network", lambda: [chunk(content="So")]),
    "empty_answer": ("empty_answer", lambda: [chunk(role="assistant"), chunk("stop"), DONE]),
    "http_401": ("auth", lambda: Status(401, {})),
    "http_429": ("rate_limit", lambda: Status(429, {}, {"retry-after": "1"})),
    "http_500": ("server_error", lambda: Status(500, {})),
    "http_529": ("overloaded", lambda: Status(529, {})),
}
# These need limits of their own, so each has a family of jobs, whose first backend always does it.
HABITS = {
    "endless": ("hard_deadline", lambda: [itertools.cycle([chunk(content="on "), 0.1])]),
    "dawdling": ("soft_deadline", keepalives),
    "circling": ("tool_loop", lambda: calls("no_such_tool")),
}
CALLS = ["quick"] * 28 + ["daemon", "hang"]
SLOW_CALLS = ["long_reasoning", "long_call", "quiet"]  # healthy, though each takes longer than `progress`
FAILING = {"first": 0.07, "second": 0.02}  # the share of each backend's requests


class Model:
    def __init__(self, provider, seed, log):
        self._seed, self._log = seed, log
        self._asked = Counter()
        # A worker sends its name as its key, which tells the log who asked.
        self.backends = "".join(provider.model(name, self._reply) + 'api_key_env = "WORKER"\n' for name in FAILING)

    def _reply(self, request):
        messages = request.body["messages"]
        job = messages[0]["content"]
        self._asked[job] += 1
        name = f"{job}#{self._asked[job]}"
        way, earns, script = self._choose(job, name, request.body["model"], len(request.tool_results))
        tools = [call["function"]["name"].removeprefix("run_") for m in messages for call in m.get("tool_calls", [])]
        worker = request.headers["Authorization"].split()[-1]
        told = list(zip(tools, request.tool_results, strict=True))
        row = {"id": name, "job": job, "worker": worker, "at": request.at, "way": way, "earns": earns, "told": told}
        print(json.dumps(row), file=self._log, flush=True)
        return script

    def _choose(self, job, name, backend, step):
        """The step follows from the history alone, so a call that Headway forgets is asked for, and run, again."""
        dice, family = random.Random(f"{self._seed} {name}"), job.partition("/")[0]
        if family in HABITS:
            earns, script = HABITS[family]
            return (family, earns, script()) if backend == "first" else ("answer", None, says(name))
        if dice.random() < FAILING[backend]:
            earns, script = FAILURES[way := dice.choice(list(FAILURES))]
            return way, earns, script()
        if step >= STEPS:
            return "answer", None, says(name, after=0.05)
        way = dice.choice(SLOW_CALLS if family == "slow" and not step else CALLS)
        head, *rest = calls(f"run_{'quick' if way.startswith('long_') else way}", job=job, step=step)
        if way == "long_reasoning":
            return way, None, [*steadily(chunk(reasoning_content="hm"), LONGER_THAN_PROGRESS), head, *rest]
        if way == "long_call":
            fragment = chunk(tool_calls=[{"index": 0, "function": {"arguments": " "}}])
            return way, None, [head, *steadily(fragment, LONGER_THAN_PROGRESS), *rest]
        return f"{way}_tool", None, [head, *rest]
