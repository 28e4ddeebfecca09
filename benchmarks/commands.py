"""Each command's wall time, as a user runs it: on a small fleet, with a long history, and on a large fleet."""

import json
import os
import pty
import subprocess
import termios
import time
from contextlib import suppress
from datetime import UTC, datetime

from benchmarks.common import report, running
from orchestrator.store import runs
from tests.support.deployment import BIN
from tests.support.provider import Status, calls, says

REPEATS = 3
TOOL_CALLS = 40  # of 32 KiB each, in the large transcript

# Gives each job copies of a real run, filed in every index as the store files a run that has ended.
COPY_RUN = """
local source, copies = ARGV[1], tonumber(ARGV[2])
local original = redis.call('HMGET', 'headway:run:' .. source, 'job', 'due_at', 'ended_at')
for index = 3, #ARGV do
  local job = ARGV[index]
  for _ = 1, copies do
    local id = redis.sha1hex(redis.call('INCR', 'headway:seq')):sub(1, 16)
    redis.call('COPY', 'headway:run:' .. source, 'headway:run:' .. id)
    redis.call('COPY', 'headway:journal:' .. source, 'headway:journal:' .. id)
    redis.call('HSET', 'headway:run:' .. id, 'id', id, 'job', job)
    redis.call('ZADD', 'headway:runs', original[2], id)
    redis.call('ZADD', 'headway:runs:' .. job, original[2], id)
    redis.call('ZADD', 'headway:ids', 0, id)
    redis.call('ZADD', 'headway:ended', original[3], id)
    redis.call('RPUSH', 'headway:kept-runs:' .. job, id)
  end
  for _, tally in ipairs({ 'headway:last', 'headway:succeeded' }) do
    redis.call('HSET', tally, job, redis.call('HGET', tally, original[1]))
  end
end
"""


def cron(n):
    """A schedule of its own for each job, and months away."""
    return f"{n % 60} {n // 60 % 24} {n // 1440 + 1} {(datetime.now(UTC).month + 5) % 12 + 1} *"


def jobs_file(provider, count, word="up"):
    """Commands and agents in turn, and two more jobs: one with a large transcript, and one to cancel."""
    outputs = [calls("shell", command=f"seq {n} 10000") for n in range(TOOL_CALLS)]
    tables = [
        provider.model("refusing", Status(401, {})),
        provider.model("brief", says("All is well.")),
        provider.model("wordy", lambda request: [*outputs, says("Done.")][len(request.tool_results)]),
        '[jobs.wordy]\nprompt = "Count."\nbackends = ["wordy"]\ntools = ["shell"]\n',
        '[jobs.sleeper]\ncommand = ["sleep", "60"]\n',
    ]
    for n in range(count - 2):
        agent = f'prompt = "Is host {n} {word}?"\nbackends = ["refusing", "brief"]\ntools = ["shell"]'
        work = agent if n % 2 else f'command = "echo {word} {n}"'
        tables.append(f'[jobs.job-{n}]\ncron = "{cron(n)}"\n{work}\nlimits = {{ hard = "1m" }}\n')
    return "".join(tables)


def write_imports(folder, count):
    (folder / "crontab").write_text("".join(f"{cron(n)} /usr/bin/check-host {n}\n" for n in range(count)))
    exported = [
        {
            "name": f"Check {n}",
            "schedule": {"kind": "cron", "expr": cron(n), "tz": "UTC"},
            "payload": {"kind": "agentTurn", "message": f"Is host {n} up?", "model": "anthropic/sonnet"},
            "delivery": {"mode": "none"},
        }
        for n in range(count)
    ]
    (folder / "openclaw.json").write_text(json.dumps({"version": 1, "jobs": exported}))


def copy_run(site, run, numbers, copies):
    for start in range(0, len(numbers), batch := 1000 // copies):
        site.store.client.eval(COPY_RUN, 0, run, copies, *(f"job-{n}" for n in numbers[start : start + batch]))


def in_pipe(site, words):
    site.cli(*words)


def on_terminal(site, words):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, 120))
    env = site.env | {"TERM": "xterm-256color"}
    with subprocess.Popen([BIN / "headway", *words], cwd=site.folder, env=env, stdout=theirs, stderr=theirs) as command:
        os.close(theirs)
        with suppress(OSError):  # Linux's word for the end of a terminal's output
            while os.read(ours, 2**16):
                pass
    os.close(ours)
    assert command.returncode == 0


class Stopwatch:
    def __init__(self, site, size, **run_ids):
        self.site, self.size, self.run_ids = site, size, run_ids

    def time(self, *commands, via=in_pipe, prepare=lambda turn: None, note=""):
        """`prepare` runs untimed before each turn. A word in `run_ids` stands for that run."""
        for command in commands:
            seconds = []
            for turn in range(REPEATS):
                prepare(turn)
                words = [self.run_ids.get(word, word) for word in command.split()]
                began = time.perf_counter()
                via(self.site, words)
                seconds.append(time.perf_counter() - began)
            report(f"{self.size}: {command}{note}", seconds)

    def history_commands(self):
        self.time("status", "runs", "show RUN", "status --json", "runs --json", "show RUN --json")
        self.time("status", "runs", "show RUN", via=on_terminal, note=", terminal")
        self.time("runs job-1 --limit 1000", "why job-1")

    def fleet_commands(self):
        def start_sleeper(turn):
            self.run_ids["SLEEPER"] = self.site.when(self.site.begin("sleeper"), lambda run: run.attempts).id

        self.time("run job-0 --wait", "pause job-0", "resume job-0")
        self.time("cancel SLEEPER", prepare=start_sleeper)
        self.time("health", "doctor", "check", "next job-0", "try job-0")
        self.time("import crontab crontab", "import openclaw openclaw.json")

    def apply(self, provider, count):
        def change_all(turn):
            self.site.write(jobs_file(provider, count, f"up {turn}"))

        def remove_all(turn):
            self.site.apply("[jobs]")
            change_all(turn)

        self.time("apply", prepare=remove_all, note=", all new")
        self.time("apply", prepare=change_all, note=", all changed")


def main():
    with running("worker", "monitor", "beat") as (site, provider):
        watch = Stopwatch(site, "40 jobs")
        watch.time("--help", "completion bash", "health --live worker")
        watch.time("init", prepare=lambda turn: (site.folder / "headway.toml").unlink(missing_ok=True))
        watch.apply(provider, 40)
        command, agent, wordy = (site.run(job) for job in ("job-0", "job-1", "wordy"))
        assert {command.state, agent.state, wordy.state} == {"succeeded"}
        watch.run_ids |= {"RUN": agent.id[:8], "LARGE": wordy.id}
        write_imports(site.folder, 40)
        watch.history_commands()
        watch.fleet_commands()
        watch.time("logs RUN", "logs LARGE", "show LARGE", "try job-1")

        watch.size = "102 jobs, 100,000 runs"
        site.apply(jobs_file(provider, 102))
        copy_run(site, command.id, range(0, 100, 2), 1000)
        copy_run(site, agent.id, range(1, 100, 2), 1000)
        watch.history_commands()

        watch.size = "10,000 jobs, 110,000 runs"
        watch.apply(provider, 10_000)
        copy_run(site, command.id, range(100, 9998, 2), 1)
        copy_run(site, agent.id, range(101, 9998, 2), 1)
        write_imports(site.folder, 5000)  # the most that one import takes
        watch.history_commands()
        watch.fleet_commands()
        assert site.store.client.zcard("headway:runs") > 109_000
        assert len(runs.newest(site.store, 1000, ["job-99"])) == 1000


if __name__ == "__main__":
    main()
