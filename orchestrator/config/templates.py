"""`{name}` from `for_each`, and `${NAME}` from a worker's environment."""

import re
import shlex
from collections.abc import Mapping

PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_][\w-]*)\}")
VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_SHELL_PIECE = re.compile(rf"{PLACEHOLDER.pattern}|\$\(|.", re.DOTALL)


def fill(text: str, values: Mapping[str, str]) -> str:
    """Replace the `{name}`s that `values` defines, and leave every other brace as it is."""
    return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text) if values else text


def fill_shell(script: str, values: Mapping[str, str]) -> str:
    """As `fill`, but the shell reads each value as literal text, whichever quotes it stands in.

    A value that needs quoting goes into a variable, as the shell never reads a variable's value as syntax.
    Raises ValueError where the quoting cannot be told.
    """
    awkward = [
        name for name in dict.fromkeys(PLACEHOLDER.findall(script)) if name in values and needs_quotes(values[name])
    ]
    if not awkward:
        return fill(script, values)
    if "<<" in script or "`" in script:
        raise ValueError(
            f"the value {values[awkward[0]]!r} cannot be quoted beside a here-document or backticks; "
            f'add env = {{ VALUE = "{{{awkward[0]}}}" }} and write "$VALUE" instead'
        )
    pieces = [f"for_each_{index}={shlex.quote(values[name])}; " for index, name in enumerate(awkward)]
    quotes = [""]  # the open quote at each depth of parentheses: `$(` starts afresh
    escaped = comment = False
    for found in _SHELL_PIECE.finditer(script):
        piece, quote = found[0], quotes[-1]
        if found[1] in awkward:
            piece = f'{quote}"$for_each_{awkward.index(found[1])}"{quote}'
        elif found[1]:
            piece = values.get(found[1], piece)
        elif comment or escaped:
            comment = comment and piece != "\n"
        elif piece == "#" and not quote:
            comment = script[found.start() - 1 : found.start()] in " \t\n;&|("
        elif piece in ("'", '"') and quote in ("", piece):
            quotes[-1] = "" if quote else piece
        elif (piece == "$(" and quote != "'") or (piece == "(" and not quote):
            quotes.append("")
        elif piece == ")" and not quote and len(quotes) > 1:
            quotes.pop()
        escaped = not (escaped or comment) and found[0] == "\\" and quote != "'"
        pieces.append(piece)
    return "".join(pieces)


def needs_quotes(value: str) -> bool:
    return not re.fullmatch(r"[\w@%+=:,./-]+", value)


def expand(text: str, environ: Mapping[str, str]) -> str:
    """Replace each `${NAME}`; `$${NAME}` stands for that text itself. Raises KeyError for an unset name."""
    return "${".join(VARIABLE.sub(lambda found: environ[found[1]], part) for part in text.split("$${"))
