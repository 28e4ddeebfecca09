"""`{name}` from `for_each`, and `${NAME}` from a worker's environment."""

import re
import shlex
from collections.abc import Callable, Mapping

PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_][\w-]*)\}")
VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_SHELL_PIECE = re.compile(rf"{PLACEHOLDER.pattern}|\$\(|.", re.DOTALL)


def fill(text: str, values: Mapping[str, str]) -> str:
    """Replace the `{name}`s that `values` defines, and leave every other brace as it is."""
    return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text) if values else text


def fill_shell(script: str, values: Mapping[str, str]) -> str:
    """As `fill`, but the shell reads each value as literal text, whichever quotes it stands in."""
    pieces = []
    quotes = [""]  # the open quote at each depth of parentheses: `$(` starts afresh
    escaped = False
    for found in _SHELL_PIECE.finditer(script):
        piece, quote = found[0], quotes[-1]
        if found[1] in values:
            value = values[found[1]]
            piece = value if shlex.quote(value) == value else quote + shlex.quote(value) + quote
        elif escaped:
            pass
        elif piece in ("'", '"') and quote in ("", piece):
            quotes[-1] = "" if quote else piece
        elif (piece == "$(" and quote != "'") or (piece == "(" and not quote):
            quotes.append("")
        elif piece == ")" and not quote and len(quotes) > 1:
            quotes.pop()
        escaped = not escaped and found[0] == "\\" and quote != "'"
        pieces.append(piece)
    return "".join(pieces)


def expand(text: str, look_up: Callable[[str], str]) -> str:
    """Replace each `${NAME}`; `$${NAME}` stands for that text itself."""
    return "${".join(VARIABLE.sub(lambda found: look_up(found[1]), part) for part in text.split("$${"))
