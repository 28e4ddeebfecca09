"""The file that is imported, and what the user says about the host that it comes from."""

import sys
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.config.loader import LARGEST_FILE
from orchestrator.config.settings import ENCODING
from orchestrator.errors import BadInput

MOST_JOBS = 5000  # far beyond any one host, and still written in seconds


@dataclass(frozen=True)
class Source:
    name: str
    text: str

    def mistake(self, line: int, cause: str) -> BadInput:
        return BadInput(f"{self.name}: line {line}: {cause}")

    def too_large(self) -> BadInput:
        return BadInput(
            f"{self.name} would make a jobs file of more than {LARGEST_FILE // 2**20} MiB; import it in parts"
        )

    def check_count(self, jobs: int) -> None:
        if jobs > MOST_JOBS:
            raise BadInput(f"{self.name} holds more than the limit of {MOST_JOBS:,} jobs; import it in parts")


@dataclass(frozen=True)
class Options:
    host: str | None = None
    timezone: str | None = None
    keep_secrets: bool = False
    worker_variables: Mapping[str, str] = field(default_factory=dict)


def read(file: str, largest: int) -> Source:
    """`-` is standard input. Every kind of line end becomes a newline."""
    name = "standard input" if file == "-" else file
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as stream:
            data = stream.read(largest + 1)
    except OSError as error:
        raise BadInput(f"{name} cannot be read: {error.strerror}") from None
    if len(data) > largest:
        raise BadInput(f"{name} is larger than the limit of {largest // 2**20} MiB")
    lines = data.splitlines()
    try:
        text = b"\n".join(lines).decode(ENCODING)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}: line {line}: this is not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadInput(f"{name}: line {line}: this holds a NUL character; save the file as UTF-8 text")
    if not text.strip():
        raise BadInput(f"{name} is empty; check that the command that should have listed the jobs worked")
    return Source(name, text)
