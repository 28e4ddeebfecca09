"""A draft as TOML, and as a report."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import tomlkit
from tomlkit.items import Item

from orchestrator.config.loader import LARGEST_FILE
from orchestrator.core.text import printable
from orchestrator.importers.draft import Draft, JobDraft

_WIDTH = 116
_MOST_NAMES_SHOWN = 8


def jobs_file(draft: Draft) -> bytes:
    written = bytearray()
    for section in filter(None, _sections(draft)):
        written += (b"\n" if written else b"") + section.encode(errors="backslashreplace")
        if len(written) > LARGEST_FILE:
            raise draft.source.too_large()
    return bytes(written)


def report(draft: Draft) -> Iterator[str]:
    """What was not carried over, with the decisions last, where a terminal leaves them in view."""
    yield from (f"note: {note}" for note in draft.notes)
    yield from _grouped("note", ((job, text) for job in draft.jobs for text in job.notes))
    yield from _grouped("decide", ((job, text) for job in draft.jobs for text in job.decisions))


def _grouped(label: str, told: Iterable[tuple[JobDraft, str]]) -> Iterator[str]:
    """The first line of each text, once, after the jobs that it is about."""
    affected = defaultdict(list)
    for job, text in told:
        affected[text.partition("\n")[0]].append(f"{job.name} ({job.origin})")
    for text, names in affected.items():
        more = len(names) - _MOST_NAMES_SHOWN
        yield f"{label}: {', '.join(names[:_MOST_NAMES_SHOWN])}{f' and {more} more' if more > 0 else ''}: {text}"


def lines_to_add(keys: Mapping[str, Any], notify: Mapping[str, Mapping[str, Any]]) -> str:
    """TOML for the reader to put at the end of a job. It follows a note's first line, and is never wrapped."""
    written = tomlkit.dumps({key: _item(value) for key, value in keys.items()})
    written += "".join(_table("notify", name, table) for name, table in notify.items())
    return textwrap.indent(written.rstrip(), "    ")


def _sections(draft: Draft) -> Iterator[str]:
    yield _comments([f"Imported from {draft.source.name}.", *_wrapped("Note", draft.notes)])
    for section, tables in (("backends", draft.backends), ("notify", draft.notify)):
        yield from (_table(section, name, keys) for name, keys in tables.items())
    yield from map(_job, draft.jobs)
    yield _comments(draft.closing_comments)


def _job(job: JobDraft) -> str:
    told = [*job.comments, f"From {job.origin}.", *_wrapped("Note", job.notes), *_wrapped("DECIDE", job.decisions)]
    return _comments(told) + _table("jobs", job.name, ({} if job.enabled else {"enabled": False}) | job.keys)


def _wrapped(label: str, texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        prose, *lines = text.split("\n")
        yield from textwrap.wrap(
            f"{label}: {prose}", _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
        yield from lines


def _comments(texts: Iterable[str]) -> str:
    return "".join(f"# {line}".rstrip() + "\n" for text in texts for line in printable(text).split("\n"))


def _table(section: str, name: str, keys: Mapping[str, Any]) -> str:
    table = tomlkit.table()
    table.update({key: _item(value) for key, value in keys.items()})
    return tomlkit.dumps({section: {name: table}})


def _item(value: Any) -> Item:
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _item(inner) for key, inner in value.items()})
        return table
    item: Item = tomlkit.item([_item(inner) for inner in value] if isinstance(value, list) else value)
    return item


def _string(text: str) -> Item:
    """In the quotes that need the fewest escapes, so that a command reads as it was typed."""
    if printable(text) != text:
        # tomlkit would write `\e`, which Python 3.11 cannot read. TOML has all of JSON's escapes for these.
        return tomlkit.value("".join(_escaped(c) for c in json.dumps(text, ensure_ascii=False)))
    awkward = '"' in text or "\\" in text
    if "\n" in text or (awkward and "'" in text):
        if "'''" not in text and not text.startswith(("\n", "'")) and not text.endswith("'"):
            return tomlkit.string(text, literal=True, multiline=True)
        return tomlkit.string(text)
    return tomlkit.string(text, literal=awkward)


def _escaped(character: str) -> str:
    return character if printable(character) == character else f"\\u{ord(character):04x}"
