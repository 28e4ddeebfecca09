"""What can be told about a shell line without running it."""

import re
from pathlib import PurePosixPath
from urllib.parse import urlsplit

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#.*""")
_AMPERSAND = re.compile(r"(?<![&<>|])&(?![&>])")
_DETACHES = re.compile(
    r"(?<![\w.-])(setsid|disown|daemonize|start-stop-daemon|--daemon(ize)?|screen +-\w{0,5}d\w*|tmux +new\S*"
    r"|(auto)?ssh +(-\w+ +(\d+ +)?){0,5}-[A-Za-z]{0,5}f[A-Za-z]*"
    r"|pm2 +(start|resurrect)|init\.d/\S{1,64} +(re)?start)(?!\S)"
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


def is_cut_short(line: str) -> bool:
    """Whether the line ends inside quotes or `$(`, or just where `date` expects its format."""
    bare = _unquoted(line)
    return bool(re.search(r"""['"]|\s\+$""", bare) or bare.count("(") > bare.count(")") or bare.count("`") % 2)


def background_mark(line: str) -> str | None:
    """The part of the line that leaves a process running after it."""
    bare = _unquoted(line)
    if _AMPERSAND.search(bare) and not re.search(r"\bwait\b", bare.rpartition(" & ")[2]):
        return "&"
    found = _DETACHES.search(bare)
    return found[0] if found else None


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
