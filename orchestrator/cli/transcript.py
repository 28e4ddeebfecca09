"""A run's output and transcript, as `logs` prints them."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress

from orchestrator.core.journal import AnyEntry, Briefing, Reply, ToolEnd
from orchestrator.core.records import Attempt, Run
from orchestrator.core.text import one_line, printable
from orchestrator.store import runs
from orchestrator.store.client import Store, Unavailable

POLL = 0.2


def print_logs(store: Store, run: Run, *, follow: bool) -> None:
    reader = _Reader(store, run)
    while True:
        with suppress(*([Unavailable] if follow else [])):
            for text in reader.news():
                sys.stdout.write(printable(text))
            sys.stdout.flush()
            if reader.run.ended or not follow:
                return
        time.sleep(POLL)


class _Reader:
    """Each call of `news` goes on where the last left off."""

    def __init__(self, store: Store, run: Run) -> None:
        self.run = run
        self._store = store
        self._entries = self._verdicts = 0
        self._position = (0, 0)
        self._shown: set[int] = set()  # the attempts whose output has been printed
        self._live = not run.ended  # an ended run has its whole output, and the pieces are only the last of it

    def news(self) -> Iterator[str]:
        run = runs.get(self._store, self.run.id)  # first: whatever it shows as ended is complete below
        entries = runs.journal(self._store, run.id, self._entries)
        pieces = runs.printed(self._store, run.id, self._position) if self._live else []
        self.run, self._entries = run, self._entries + len(entries)
        texts = [(entry.attempt, self._entry(entry)) for entry in entries]
        for self._position, text in pieces:
            self._shown.add(self._position[0])
            texts.append((self._position[0], text))
        for attempt in run.attempts[self._verdicts :]:
            if attempt.ended_at:
                self._verdicts += 1
                output = run.output if run.ended and attempt is run.attempts[-1] else None
                if attempt.number not in self._shown:
                    texts.append((attempt.number, attempt.output or output or ""))
                texts.append((attempt.number, _verdict(attempt) if attempt.reason else ""))
        if run.ended and not run.attempts:
            texts.append((0, f"[{run.state} before it started: {run.reason}]\n"))
        yield from (text for _, text in sorted(texts, key=lambda item: item[0]))

    def _entry(self, entry: AnyEntry) -> str:
        if isinstance(entry, Reply):
            if not entry.calls:
                self._shown.add(entry.attempt)
            said = f"{entry.text.rstrip()}\n" if entry.text.strip() else ""
            return said + "".join(f"> {call.name} {call.arguments}\n" for call in entry.calls)
        if isinstance(entry, Briefing) and entry.prompt:
            return f"[prompt]\n{entry.prompt.rstrip()}\n[/prompt]\n"
        if isinstance(entry, ToolEnd):
            return "".join(f"  {text}\n" for text in entry.output.rstrip("\n").split("\n"))
        return ""


def _verdict(attempt: Attempt) -> str:
    cause = f"{attempt.reason}: {one_line(attempt.detail or '', 600)}"
    return f"\n[attempt {attempt.number} on {attempt.backend} ended: {cause}; {attempt.action}]\n"
