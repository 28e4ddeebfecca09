"""The journal: what a run has said and done, in a form from which any backend can go on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from orchestrator.core.secrets import Redactor

UNKNOWN = (
    "Outcome unknown: the session was interrupted while this call was running. It may have taken effect "
    "in part, in full or not at all. Check before you repeat it."
)
NOT_RUN = "Not run: the session was interrupted before this call started."


class ToolCall(Struct, frozen=True, omit_defaults=True):
    id: str  # unique within the run
    name: str
    arguments: str  # as the model wrote them, which may not be JSON
    echo: dict[str, Any] = {}


class Entry(Struct, kw_only=True, omit_defaults=True, tag_field="entry"):
    attempt: int = 0
    at: float = 0.0  # seconds into the attempt


class Briefing(Entry, tag="briefing"):
    """The run has passed `only_if`, and this is its prompt. Later attempts neither ask nor fill it in again."""

    prompt: str


class Reply(Entry, tag="reply"):
    """One turn of the model. `echo` holds what only this backend wants back, such as signed reasoning."""

    backend: str
    text: str
    calls: list[ToolCall] = []
    echo: dict[str, Any] = {}

    def redacted(self, redact: Redactor) -> "Reply":
        """What is signed cannot be changed, so a turn with a secret in it passes for another backend's."""
        written = json.encode(self)
        if redact.in_bytes(written) == written and all(redact(call.arguments) == call.arguments for call in self.calls):
            return self
        calls = [ToolCall(call.id, redact(call.name), redact(call.arguments)) for call in self.calls]
        return replace(self, backend=f"{self.backend} (redacted)", text=redact(self.text), calls=calls, echo={})


class ToolStart(Entry, tag="tool_start"):
    call: str
    name: str


class ToolEnd(Entry, tag="tool_end"):
    call: str
    output: str
    failed: bool = False
    overran: bool = False


AnyEntry = Briefing | Reply | ToolStart | ToolEnd


def exchanges(journal: Sequence[AnyEntry]) -> Iterator[tuple[Reply, list[str]]]:
    """Each reply that called tools, with what the model is to be told about each call."""
    results = {entry.call: UNKNOWN for entry in journal if isinstance(entry, ToolStart)}
    results |= {entry.call: entry.output for entry in journal if isinstance(entry, ToolEnd)}
    for entry in journal:
        if isinstance(entry, Reply) and entry.calls:
            yield entry, [results.get(call.id, NOT_RUN) for call in entry.calls]


def call_ids(journal: Sequence[AnyEntry]) -> set[str]:
    return {call.id for entry in journal if isinstance(entry, Reply) for call in entry.calls}


class Repeats:
    """How often an attempt's latest call has given the same result, with nothing new in between.

    Going round several calls counts too. Running one test again after each new edit does not.
    """

    def __init__(self) -> None:
        self._asked: dict[str, tuple[str, str]] = {}
        self._seen: set[object] = set()
        self._streak = Counter[object]()

    def after(self, entry: AnyEntry) -> int:
        if isinstance(entry, Reply):
            self._asked |= {call.id: (call.name, "".join(call.arguments.split())) for call in entry.calls}
        if not isinstance(entry, ToolEnd):
            return 0
        if (exchange := (self._asked.get(entry.call), entry.output)) not in self._seen:
            self._seen.add(exchange)
            self._streak.clear()
        self._streak[exchange] += 1
        return self._streak[exchange]
