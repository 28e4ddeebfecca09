"""The user column of a system crontab: whether a file has one, and what it means for a job."""

import re
from pathlib import Path

from orchestrator.importers.crontab_lines import Entry
from orchestrator.importers.draft import JobDraft
from orchestrator.importers.source import Source

_USER_COLUMN = re.compile(r"([A-Za-z_][\w.@-]*\$?)(?::[\w./-]+)?\s+(?![<>|&;]|\d>|-(?![nqs]+\s+[^-\s]))(.+)")
_ACCOUNTS = {"root", "www-data", "nobody", "daemon", "apache", "ubuntu", "ec2-user"}  # never a program's name
_PROGRAM = re.compile(
    r"(ba|da|z|k)?sh|(php|python)[\d.]*|cat|cd|chronic|command|cp|curl|date|echo|env|exec|export|find|flock|for|if"
    r"|ionice|logger|make|mkdir|mv|nice|nohup|perl|printf|rm|rsync|ruby|run-parts|sleep|source|ssh|sudo|systemctl"
    r"|tar|test|timeout|touch|umask|wget|while|eval|read|set|trap|ulimit"
    r"|.*\.(sh|py|pl|rb|php)"
)


def tell_form(source: Source, entries: list[Entry]) -> str:
    """Whether this is a "system" crontab, with a user column, or a "user" one. Raises BadInput if it may be either."""
    path = Path(source.name).absolute()
    if path.parent.name == "cron.d" or path.parts[-2:] == ("etc", "crontab"):
        return "system"
    columns = [_USER_COLUMN.fullmatch(entry.rest) for entry in entries]
    words = [column[1] for column in columns if column]
    if not entries or len(words) < len(entries) or any(map(_PROGRAM.fullmatch, words)):
        return "user"
    if _ACCOUNTS.intersection(words):
        return "system"
    raise source.mistake(
        entries[0].line,
        f'"{words[0]}" may be a user or a program; add --form system if this file has a user column, '
        "as /etc/crontab does, or --form user if it comes from `crontab -l`",
    )


def user_and_command(source: Source, entry: Entry) -> tuple[str, str]:
    """Of a system crontab's entry. Raises BadInput."""
    if found := _USER_COLUMN.fullmatch(entry.rest):
        return found[1], found[2]
    raise source.mistake(
        entry.line, "a system crontab needs a user and a command here; if it has no user column, add --form user"
    )


def check_user(job: JobDraft, user: str | None, text: str, worker_user: str) -> None:
    if user == worker_user:
        job.notes.append(f"Ran as {user}; it now runs as the worker's user, taken to be the same.")
    elif user:
        job.decisions.append(
            f"Ran as {user}, but would run as the worker's user, {worker_user}. Give it a queue that a worker of "
            f"{user} serves, or import with --worker-user {user} if the workers run as {user}."
        )
    elif (first := text.split()[0]) in _ACCOUNTS:
        job.decisions.append(f'This was read as a user\'s crontab, so "{first}" is run as a program. Remove that word.')
