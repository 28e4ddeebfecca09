"""Putting names in place of secret values."""

import json
from collections.abc import Mapping
from urllib.parse import quote


class Redactor:
    def __init__(self, names: Mapping[str, str]) -> None:
        """`names` gives what is to stand for each secret, also as JSON or a URL would spell it."""
        spellings = {
            spelt: name
            for secret, name in names.items()
            for spelt in (
                secret,
                json.dumps(secret)[1:-1],
                json.dumps(secret, ensure_ascii=False)[1:-1],
                quote(secret, safe="", errors="replace"),
            )
        }
        longest_first = sorted(spellings, key=len, reverse=True)
        self._pairs = [(spelt.encode(errors="surrogateescape"), spellings[spelt].encode()) for spelt in longest_first]

    def __call__(self, text: str) -> str:
        return self.in_bytes(text.encode(errors="replace")).decode(errors="replace") if self._pairs else text

    def in_bytes(self, data: bytes) -> bytes:
        for secret, name in self._pairs:
            data = data.replace(secret, name)
        return data

    def in_stream(self, data: bytes) -> tuple[bytes, bytes]:
        """What is safe to show, and the rest, which may turn out to hold a secret once more has come.

        The start of a long secret is set aside first: with a shorter one inside it replaced, it would pass unseen.
        """
        undecided = b""
        for secret, name in self._pairs:
            data = data.replace(secret, name)
            cut = _start_at_end(secret, data)
            data, undecided = data[:cut], data[cut:] + undecided
        return data, undecided


def _start_at_end(secret: bytes, data: bytes) -> int:
    """Where the longest end of `data` begins that is the start of the secret. It may be empty."""
    start = data.find(secret[0], max(len(data) - len(secret) + 1, 0))
    while start != -1 and not secret.startswith(data[start:]):
        start = data.find(secret[0], start + 1)
    return len(data) if start == -1 else start
