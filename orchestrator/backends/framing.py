"""Lines and server-sent events from bytes that arrive cut anywhere, in bounded memory."""

import json
import re
from itertools import islice
from typing import TypeVar

import msgspec

from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.text import clip

LONGEST_LINE = 16 * 2**20
MOST_VALUES = 500_000
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[{\[,]', re.DOTALL)

T = TypeVar("T")


def _too_long(data: bytes | bytearray) -> Failure:
    sample = clip(bytes(data[:200] + data[-200:]), 400)
    return Failure(Reason.SERVER_ERROR, f"one message is longer than {LONGEST_LINE // 2**20} MiB: {sample}")


def decode(decoder: msgspec.json.Decoder[T], data: bytes) -> T:
    """Raises ValueError or RecursionError. Half a character, as JavaScript leaves when it cuts a string, is "?"."""
    # Each value costs many times its bytes once it is decoded.
    if len(data) > MOST_VALUES and next(islice(_TOKEN.finditer(data), MOST_VALUES, None), None):
        raise Failure(Reason.SERVER_ERROR, f"one message has more than {MOST_VALUES:,} parts")
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except ValueError:
        mended = json.dumps(json.loads(data.decode(errors="replace")), ensure_ascii=False)
        return decoder.decode(mended.encode(errors="replace"))


class Lines:
    def __init__(self) -> None:
        self._partial = bytearray()
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that `data` completes. A line ends with LF, CRLF or CR."""
        if self._after_cr:
            data = data.removeprefix(b"\n")
        self._after_cr = data.endswith(b"\r")
        lines = data.splitlines()
        rest = b"" if not lines or data.endswith((b"\n", b"\r")) else lines.pop()
        if lines and self._partial:
            lines[0] = bytes(self._partial + lines[0])
            self._partial.clear()
        self._partial += rest
        if len(self._partial) > LONGEST_LINE:
            raise _too_long(self._partial)
        return lines


class ServerSentEvents:
    """Yields each event's data. Comments and empty events yield nothing: the caller has seen their bytes."""

    END = b"\n\n\n"  # feed this at the end of the stream, since some servers leave the last event open

    def __init__(self) -> None:
        self._lines = Lines()
        self._data = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        events = []
        for line in self._lines.feed(data):
            if not line:
                if event := self._data.strip():
                    events.append(bytes(event))
                self._data.clear()
            elif line.startswith((b"data:", b"\xef\xbb\xbfdata:")):
                self._data += line.partition(b":")[2]
                self._data += b"\n"
                if len(self._data) > LONGEST_LINE:
                    raise _too_long(self._data)
        return events
