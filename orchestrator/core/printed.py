"""What an attempt prints: redacted as it comes, kept within a bound, and handed out in pieces for `logs -f`."""

import re

from orchestrator.core.secrets import Redactor
from orchestrator.core.text import Clip

KEPT = 64 * 2**10
LARGEST_PIECE = 16 * 2**10
# Half of a CRLF, or the first bytes of a UTF-8 character.
_UNFINISHED = re.compile(rb"(\r|[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z")


class Printed:
    def __init__(self, redactor: Redactor, kept: int = KEPT) -> None:
        self._redactor = redactor
        self._whole = Clip(kept)
        self._piece: Clip | None = None
        self._held = b""  # a pipe cuts anywhere: in a secret, in a character, or in a line's end

    def add(self, data: bytes) -> None:
        data, undecided = self._redactor.in_stream(self._held + data)
        unfinished = _UNFINISHED.search(data[-3:])
        cut = len(data) - (len(unfinished[0]) if unfinished else 0)
        self._held = data[cut:] + undecided
        self._keep(data[:cut])

    def _keep(self, data: bytes) -> None:
        if data:
            self._whole.add(data)
            self._piece = self._piece or Clip(LARGEST_PIECE)
            self._piece.add(data)

    def take_piece(self) -> str | None:
        """What has come since the last piece was taken."""
        piece, self._piece = self._piece, None
        return piece.text() if piece else None

    def finish(self) -> str:
        """All of it, once nothing more will come."""
        self._keep(self._redactor.in_bytes(self._held))
        self._held = b""
        return self._whole.text()
