"""Putting names in place of secret values."""

from collections.abc import Mapping


class Redactor:
    def __init__(self, names: Mapping[str, str]) -> None:
        """`names` gives what is to stand for each secret."""
        longest_first = sorted(names, key=len, reverse=True)
        self._pairs = [(secret.encode(errors="surrogateescape"), names[secret].encode()) for secret in longest_first]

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
