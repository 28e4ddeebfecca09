"""What can be told about a shell line without running it."""

import re
from pathlib import PurePosixPath
from urllib.parse import urlsplit

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#.*""")
# Signs that a % was meant as text. This reads the line with a newline for each of its bare % signs.
_STRAY_PERCENT = re.compile(
    r"""
    \A.*( [-+_=/.:,@]\n                       # within a word: db-%Y, date +%F
        | %[^\s)`"']{0,40}\n                  # the word's earlier % was escaped: +\%Y%b
        | \n[YFTHMSdmsjuV](?![a-z])           # a format: db%Y.tar, printf %s
        | ://\S{0,500}\n[0-9A-Fa-f]{2}        # a URL's escape: /a%20b
        | [ ][^\s/]{0,20}[0-9]\n(\s|\Z)       # a share: --above 90%
        | [ ]\n[ ][0-9$]                      # a remainder: expr 7 % 2
        | [ ]-I[ ]?\n                         # the placeholder of xargs
        )
    | \n.*(2>&1|>[ ]?/dev/null)\s*\Z          # the command's own end
    """,
    re.VERBOSE,
)
# These only prepare for, or start, the program that does the work.
_PRELUDE = re.compile(r"cd|\.|source|test|\[\[?|sleep|export|umask|set|command|if|fi|mkdir")
_WRAPPER = re.compile(
    r"nice|ionice|nohup|env|exec|time|timeout|flock|sudo|chronic|cronic|run-one|setsid|then|node|perl|ruby"
    r"|(ba|da|z|k)?sh|(php|python)[\d.]*"
)
_NOT_A_PROGRAM = re.compile(r"[-\d].*|\w+=.*|.*\.(lock|lck|pid)|.*/lock/.*")
_NEEDS_ITS_SUBJECT = {"artisan", "certbot", "curl", "docker", "git", "manage", "run-parts", "ssh", "systemctl", "wget"}


def _unquoted(line: str) -> str:
    return _QUOTED.sub("_", line)


def is_cut_short(line: str, given: str) -> bool:
    """Whether the `%` between a line and its input was meant as a part of the line."""
    bare = _unquoted(line)
    is_open = bare.count("(") > bare.count(")") or bare.count("${") > bare.count("}") or bare.count("`") % 2
    return bool(is_open or re.search("""['"]""", bare) or _STRAY_PERCENT.search(f"{line}\n{given}"))


def redirects_as_bash(line: str) -> bool:
    return "&>" in _unquoted(line)


def title(line: str) -> str:
    """A few words for the work: `cd /srv && nice python3 bin/backup.py --all` is "backup"."""
    for part in re.split(r"[;&|(){}]+", re.sub(r"""\$\{\w+\}|\d?[<>]+&?\s*[^\s;&|)]+|['"]""", "", line)):
        words = part.split()
        if not words or _PRELUDE.fullmatch(words[0]):
            continue
        words = [word for word in words if not (_NOT_A_PROGRAM.fullmatch(word) or _WRAPPER.fullmatch(_last_part(word)))]
        if words:
            program = PurePosixPath(words[0]).stem
            return f"{program} {_subject(words[1:])}" if program in _NEEDS_ITS_SUBJECT else program
    return ""


def _subject(words: list[str]) -> str:
    for word in words:
        if re.match(r"https?://[^\[\]]*$", word) and word.isascii():
            return urlsplit(word).hostname or ""  # the rest of a URL may be a secret
    return _last_part(words[0]).rpartition("@")[2] if words else ""


def _last_part(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]
