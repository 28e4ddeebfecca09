"""Text that came from a model or a program: bounded in size, and safe to print."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class Clip:
    """Takes any amount of bytes, and keeps the first and the last `size / 2` of them."""

    def __init__(self, size: int) -> None:
        self._half = size // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0

    def add(self, data: bytes) -> None:
        self._total += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[max(room, len(data) - self._half) :]
        del self._tail[: -self._half]

    def text(self) -> str:
        cut = self._total - len(self._head) - len(self._tail)
        mark = f"\n[… {cut:,} bytes cut …]\n".encode() if cut else b""
        return (self._head + mark + self._tail).decode(errors="replace")


def clip(text: str | bytes, size: int) -> str:
    kept = Clip(size)
    kept.add(text.encode(errors="replace") if isinstance(text, str) else text)
    return kept.text()


def printable(text: str) -> str:
    """The text with every control character but newline and tab spelled out, such as `\\x1b`."""
    if text.isprintable():
        return text
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def one_line(text: str, width: int) -> str:
    line = printable(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 1] + "…"
