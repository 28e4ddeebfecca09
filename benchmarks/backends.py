"""Headway's own time for each kind of backend, on small and on large inputs.

Each figure is the CPU time of the event loop's thread over one whole run without Redis, as `headway try` makes it.
The provider, the CLIs and the tools are stand-ins in other threads and processes, so their time is left out.
Arguments choose the cases whose names contain them.
"""

import json
import os
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.common import report
from orchestrator.config.loader import load_fleet
from orchestrator.runtime.local import perform
from tests.support import claude, codex, mcp_server, messages, provider

REPEATS = 3
CHUNKS, CHUNK = 50_000, "0123456789" * 8  # 4 MB
RESULT = "a line of a tool's output\n" * 40  # 1 kB
FLOOD = "yes 'a line of output from a build, as long as such lines usually are' | head -c 100000000"


def agent(backend, tool="shell"):
    job = f'[jobs.j]\nprompt = "Check."\nbackends = ["m"]\ntools = ["{tool}"]\nlimits.turns = 1000\n'
    return backend + job


def command(line):
    return f"[jobs.j]\ncommand = {json.dumps(line)}\n"


def streamed(event):
    """The steps that send the event CHUNKS times, ten to a write."""
    return [event * 10] * (CHUNKS // 10)


def http_cases(kind, server, words, long_reply):
    yield f"{kind}: a short reply", agent(server.model("m", words.says("up")))
    yield f"{kind}: 4 MB in {CHUNKS:,} chunks", agent(server.model("m", long_reply))
    for turns in (50, 500):
        calls = [words.calls("shell", command=f"seq {turn} {turn + 250}") for turn in range(turns)]
        yield f"{kind}: {turns} shell calls", agent(server.model("m", *calls, words.says("up")))


def claude_cases(folder):
    answer = claude.result("up")
    yield "claude-cli: a short reply", agent(claude.backend(folder, answer, name="m"))
    deltas = [claude.stream("content_block_delta", delta={"type": "text_delta", "text": CHUNK})] * CHUNKS
    long_reply = claude.backend(folder, *deltas, claude.result(CHUNK * CHUNKS), name="m")
    yield f"claude-cli: 4 MB in {CHUNKS:,} chunks", agent(long_reply)
    for turns in (50, 500):
        steps = []
        for turn in map(str, range(turns)):
            steps += [claude.tool_use(turn, f"echo {turn}", message=turn), {"gate": turn}]
            steps += [claude.tool_result(turn, RESULT)]
        yield f"claude-cli: {turns} shell calls", agent(claude.backend(folder, *steps, answer, name="m"))


def codex_cases(folder):
    def saying(text, *before):
        return agent(codex.backend(folder, *before, codex.message(text), codex.completed(), name="m"))

    yield "codex-cli: a short reply", saying("up")
    yield "codex-cli: 4 MB in one message", saying(CHUNK * CHUNKS)  # Codex does not stream
    for turns in (50, 500):
        steps = []
        for turn in map(str, range(turns)):
            steps += [codex.command_started(turn, f"echo {turn}"), codex.command_ended(turn, RESULT)]
        yield f"codex-cli: {turns} shell calls", saying("up", *steps)


def mcp_cases(server):
    program = f"command = {json.dumps([sys.executable, mcp_server.__file__])}"
    with closing(mcp_server.Hosted()) as hosted:
        for kind, table in (("program", program), ("URL", f'url = "{hosted.url}"')):
            for turns in (1, 50):
                calls = [provider.calls("kit__add", a=turn, b=1) for turn in range(turns)]
                job = agent(server.model("m", *calls, provider.says("up")), "kit")
                yield f"openai with an MCP {kind}: {turns} call{'s' * (turns > 1)}", f"{job}[mcp.kit]\n{table}"


def cases(folder, chat, anthropic):
    """Each is a name and a jobs file. Its stand-in holds only until the next case is drawn."""
    chunks = streamed(provider.chunk(content=CHUNK))
    yield from http_cases("openai", chat, provider, [*chunks, *provider.says("up")])
    deltas = streamed(messages.delta(0, "text", text=CHUNK))
    yield from http_cases("anthropic", anthropic, messages, messages.reply(messages.text("up", meanwhile=deltas)))
    yield from claude_cases(folder)
    yield from codex_cases(folder)
    yield from mcp_cases(chat)
    yield "command: true", command(["true"])
    yield "command: 100 MB of output", command(FLOOD)


class LenientMessages(provider.Provider):
    """Checking each request of a long conversation would take longer than the rest of the benchmark."""

    kind, path = messages.Messages.kind, messages.Messages.path


def cpu_time(job, servers):
    for server in servers:
        server.requests.clear()  # which starts each script again
    began = time.thread_time()
    local = perform(job, lambda *_: None)
    spent = time.thread_time() - began
    assert local.run.state == "succeeded", local.run
    assert not any(getattr(entry, "failed", False) for entry in local.journal), local.journal
    return spent


def main():
    os.environ.update({f"SERVICE_{n}_KEY": os.urandom(24).hex() for n in range(5)})  # all output is searched for these
    with (
        tempfile.TemporaryDirectory() as name,
        closing(provider.Provider()) as chat,
        closing(LenientMessages()) as other,
    ):
        folder = Path(name)
        for case, text in cases(folder, chat, other):
            if all(word in case for word in sys.argv[1:]):
                (folder / "jobs.toml").write_text(text)
                job = load_fleet(folder / "jobs.toml").jobs["j"]
                report(case, [cpu_time(job, (chat, other)) for _ in range(REPEATS)])


if __name__ == "__main__":
    main()
