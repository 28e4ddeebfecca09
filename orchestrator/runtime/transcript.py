"""An attempt's journal and output as they grow, redacted on their way to the store."""

import msgspec

from orchestrator.core.journal import AnyEntry, Repeats, Reply, ToolEnd, ToolStart
from orchestrator.core.printed import Printed
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.secrets import Redactor
from orchestrator.store.attempts import Claim

LONGEST_TRANSCRIPT = 32 * 2**20


class Transcript:
    def __init__(self, claim: Claim, redact: Redactor) -> None:
        self.journal = list(claim.journal)
        self.printed = Printed(redact)
        self.used_tools = False
        self._claim = claim
        self._redact = redact
        self._size = len(msgspec.json.encode(claim.journal))
        self._repeats = Repeats()
        self._pieces = 0

    def add(self, entry: AnyEntry, most_repeats: int) -> Failure | None:
        """Returns why the attempt must end with this entry, if it must."""
        if isinstance(entry, ToolEnd):
            entry.output = self._redact(entry.output)
        # The model gets its own turns back as it wrote them, and its calls run so. Only the stored copy is redacted.
        self.journal.append(entry)
        self._claim.journal.append(entry.redacted(self._redact) if isinstance(entry, Reply) else entry)
        self.used_tools |= isinstance(entry, ToolStart | ToolEnd)
        self._size += len(msgspec.json.encode(entry))
        if self._size > LONGEST_TRANSCRIPT:
            return Failure(Reason.TRANSCRIPT_LIMIT, f"the transcript grew past {LONGEST_TRANSCRIPT // 2**20} MiB")
        if self._repeats.after(entry) >= most_repeats:
            return Failure(Reason.TOOL_LOOP, f"the same call gave the same result {most_repeats} times")
        return None

    def release_printed(self) -> None:
        """Let the next report take what has been printed since the last, for `logs -f`."""
        if piece := self.printed.take_piece():
            self._pieces += 1
            self._claim.printed.append((self._pieces, piece))

    def close(self) -> None:
        if self._pieces:  # someone may be following the output
            self.release_printed()
