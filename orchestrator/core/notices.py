"""What a notice says, and how long its delivery is tried."""

from msgspec import Struct

from orchestrator.core.text import clip, printable

KEEP_TRYING = 24 * 3600.0
LONGEST_PAUSE = 900.0
LONGEST_ASKED_PAUSE = 3600.0
WEBHOOK_FIELDS = (
    "id",
    "event",
    "job",
    "run",
    "state",
    "reason",
    "detail",
    "output",
    "failures",
    "title",
    "text",
    "due_at",
)
_NOTHING = frozenset({"", "NOTHING_TO_REPORT", "NO_REPLY", "HEARTBEAT_OK"})  # the last two come with OpenClaw prompts


def nothing_to_report(output: str) -> bool:
    """Models like to dress a single word in quotes, code marks or a full stop."""
    return len(output) < 100 and output.strip().strip("\"'`*.").upper().replace(" ", "_") in _NOTHING


class Notice(Struct, kw_only=True):
    id: str  # the same on every try
    event: str  # result, failure, missed, reminder or recovery
    job: str
    run: str
    to: str
    state: str
    reason: str | None = None
    detail: str | None = None
    output: str | None = None
    failures: int = 0  # failed runs and missed slots in a row
    due_at: int
    created_at: int
    tries: int
    config: str  # the job's `[notify]` tables and folder, as JSON

    @property
    def title(self) -> str:
        streak = f"{self.failures} failure{'s' * (self.failures != 1)}"
        return {
            "result": self.job,
            "failure": f"{self.job} failed: {self.reason}",
            "missed": f"{self.job} missed its schedule: {self.reason}",
            "reminder": f"{self.job} is still failing, after {streak}: {self.reason}",
            "recovery": f"{self.job} has recovered, after {streak}",
        }[self.event]

    @property
    def text(self) -> str:
        if self.event == "result":
            return printable(self.output or "")
        said = clip(self.output or "", 2000).strip() if self.event != "recovery" else ""
        return printable("\n".join(filter(None, [self.title, self.detail, said, f"See `headway show {self.run}`."])))


def next_try(tries: int, age: float, asked: float | None) -> float | None:
    """The seconds until a notice that could not be delivered is tried again, or None to give it up."""
    if age >= KEEP_TRYING:
        return None
    doubled = 2.0 ** min(tries - 1, 20)
    return max(min(doubled, LONGEST_PAUSE), min(asked or 0, LONGEST_ASKED_PAUSE))
