"""Putting names in place of secret values."""

import json
from collections.abc import Mapping
from urllib.parse import quote


class Redactor:
    def __init__(self, names: Mapping[str, str]) -> None:
        """`names` gives what is to stand for each secret."""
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

    def undecided(self, data: bytes) -> int:
        """How many bytes at the end could still turn out to be the start of a secret."""
        most = 0
        for secret, _ in self._pairs:
            start = data.find(secret[0], max(len(data) - len(secret) + 1, 0))
            while start != -1 and not secret.startswith(data[start:]):
                start = data.find(secret[0], start + 1)
            most = max(most, len(data) - start if start != -1 else 0)
        return most
