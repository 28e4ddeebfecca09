"""A crontab's time fields. What cronie takes is carried over, and anything else is held for a decision."""

import calendar
import re
import zlib

from orchestrator.config.schedule import MACROS, clean_cron
from orchestrator.importers.crontab_lines import Entry
from orchestrator.importers.draft import Draft, JobDraft, duration

_FIELD_RANGES = ((0, 59), (0, 23), (1, 28), (1, 12), (0, 6))  # for `~`: days that every month has
_MONTH, _WEEKDAY = 3, 4
_NAMES = {
    _MONTH: [name.lower() for name in calendar.month_name[1:]],
    _WEEKDAY: [calendar.day_name[day].lower() for day in range(-1, 6)],
}
_VALUE = r"(?:[0-9]{1,9}|[a-z]{3})"
# Debian's cron takes more, but only by dropping the rest of the field: there `1#2` is every Monday.
_CRONIE_TAKES = re.compile(rf"(\*|{_VALUE}-{_VALUE})(/[0-9]+)?|{_VALUE}|{_VALUE}?~{_VALUE}?", re.IGNORECASE)
_RANDOM = re.compile(rf"({_VALUE})?~({_VALUE})?(?:/([1-9][0-9]?))?", re.IGNORECASE)


def set_schedule(draft: Draft, job: JobDraft, entry: Entry) -> None:
    if entry.when.lower() == "@reboot":
        job.decisions.append("Headway has no @reboot. Leave this to cron or a systemd unit, or use `headway run`.")
        return
    _set_cron(job, entry)
    draft.set_timezone(job, entry.variables.get("CRON_TZ"))
    if entry.variables.get("CRON_TZ"):
        draft.note("CRON_TZ became timezone. Debian's cron ignores it, so there the jobs ran by the host's clock.")
    elif entry.variables.get("TZ"):
        draft.note("TZ reaches the commands but does not move the schedule, as under Debian's cron and cronie.")
    if delay := entry.variables.get("RANDOM_DELAY"):
        if not re.fullmatch(r"[0-9]{1,4}", delay):
            job.notes.append("RANDOM_DELAY is not a number of minutes, so the job starts on time.")
        elif int(delay):
            job.keys["spread"] = duration(int(delay) * 60)


def _set_cron(job: JobDraft, entry: Entry) -> None:
    fields = [field.split(",") for field in entry.when.split()]
    seed = zlib.crc32(entry.rest.encode())  # so that every import picks the same time
    when = " ".join(",".join(_plain(term, place, seed) for term in terms) for place, terms in enumerate(fields))
    try:
        clean_cron(when)
    except ValueError as error:
        if _fields_are_in_range(when):
            job.decisions.append(f'"{when}" names a day that never comes, or a range that runs backwards. Set cron.')
        else:
            job.decisions.append(f"Set cron: {error}.")
        return
    job.keys["cron"] = when
    if when not in MACROS and not all(_CRONIE_TAKES.fullmatch(term) for terms in fields for term in terms):
        job.decisions.append(
            f'Debian\'s cron and cronie refuse or misread "{entry.when}", so this may not have run as meant. '
            f'Check that cron = "{when}" is what you want.'
        )
    elif "~" in entry.when:
        job.notes.append(f'Cron picked a time at random from "{entry.when}"; this is one such pick.')
    elif when != entry.when:
        job.notes.append(f'"{entry.when}" runs up to Sunday, as cronie reads it.')


def _plain(term: str, place: int, seed: int) -> str:
    """One item of a field's list, as Headway writes it."""
    term = re.sub("[A-Za-z]{4,}", lambda found: _shortened(found[0], place), term)
    if place == _WEEKDAY and (found := re.fullmatch(rf"({_VALUE})-(0|sun)", term, re.IGNORECASE)):
        return f"{found[1]}-7" if _number(found[1], place) else term
    if found := _RANDOM.fullmatch(term):
        lowest, highest = _FIELD_RANGES[place]
        low, high = _number(found[1] or str(lowest), place), _number(found[2] or str(highest), place)
        if low is not None and high is not None and low <= high:
            step = int(found[3] or 0)  # OpenBSD's: the first value is random, and less than one step in
            choices = range(low, high + 1)[: step or None]
            first = choices[seed % len(choices)]
            return f"{first}-{high}/{step}" if step else str(first)
    return term


def _shortened(word: str, place: int) -> str:
    return word[:3] if any(name.startswith(word.lower()) for name in _NAMES.get(place, ())) else word


def _number(value: str, place: int) -> int | None:
    if value.isdigit():
        return int(value)
    names = enumerate(_NAMES.get(place, ()), _FIELD_RANGES[place][0])
    return next((number for number, name in names if name.startswith(value.lower())), None)


def _fields_are_in_range(when: str) -> bool:
    """Cron looks at each value alone, and so installs `0 0 31 2 *` and `0 22-2 * * *`."""
    try:
        for index, written in enumerate(when.split()):
            clean_cron(" ".join(written.replace("-", ",") if index == place else "*" for place in range(5)))
    except ValueError:
        return False
    return True
