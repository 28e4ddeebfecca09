"""Reading a user's file as text or as TOML, up to a size."""

import re
import tomllib
import unicodedata
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

from orchestrator.config.settings import ENCODING
from orchestrator.errors import BadInput


def read_text(path: Path, largest: int) -> str:
    """Raises ValueError, with a message that continues the file's name."""
    try:
        with path.open("rb") as file:
            data = file.read(largest + 1)
        if len(data) > largest:
            raise ValueError(f"is larger than the limit of {largest // 2**20} MiB")
        return TextIOWrapper(BytesIO(data), encoding=ENCODING).read()
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text; save it as UTF-8") from None


def read_toml(path: Path, largest: int) -> dict[str, Any]:
    """Raises BadInput."""
    try:
        return tomllib.loads(text := read_text(path, largest))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path}: not valid TOML: {error}{_odd_character(text, str(error))}") from None
    except ValueError as error:
        raise BadInput(f"{path} {error}") from None


def _odd_character(text: str, message: str) -> str:
    """Curly quotes and no-break spaces come with text from web pages, and look like the right thing."""
    if place := re.search(r"line (\d+), column (\d+)", message):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not found.isascii():
            return f"; there is a {unicodedata.name(found, 'strange character').lower()} there, so retype it"
    return ""
