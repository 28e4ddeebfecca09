"""What a session needs of the store. A worker's reporter provides it, and so does `try`, which has no store."""

from typing import TYPE_CHECKING, Protocol

from orchestrator.config.job import Job
from orchestrator.core.records import Run
from orchestrator.store.attempts import Claim

if TYPE_CHECKING:
    from orchestrator.runtime.session import Session


class Ledger(Protocol):
    async def confirm(self, session: "Session") -> None:
        """Store the session's journal, however long that takes. Stops the session if its claim is gone."""

    def hurry(self) -> None:
        """A session has news that should not wait for the next round of reports."""

    async def look_again(self, claim: Claim) -> bool:
        """Bring in what the job's other runs have learned since the claim. Returns whether the backend is down."""

    async def permit_hedge(self, slow: str, spares: list[str]) -> str | None:
        """The backend on which a call to `slow` may be hedged now, if any."""

    async def run_child(self, parent: "Session", job: Job, input: str) -> Run:
        """Run a job inside the parent's attempt, to its end."""
