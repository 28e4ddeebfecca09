"""When a job is due. Slots are whole milliseconds since the epoch."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import BaseModel

from orchestrator.config.durations import show_duration
from orchestrator.errors import suggest

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def to_millis(moment: datetime) -> int:
    return (moment - EPOCH) // MILLISECOND


def from_millis(millis: int) -> datetime:
    return EPOCH + millis * MILLISECOND


class Schedule(BaseModel, frozen=True, defer_build=True):
    """Exactly one of `cron`, `every` and `at`, with each slot moved later by `offset`."""

    cron: str | None = None
    every: int | None = None
    at: int | None = None
    timezone: str = "UTC"
    offset: int = 0

    def slots(self, after: int) -> Iterator[int]:
        """The slots later than `after`, in order."""
        after -= self.offset
        if self.every is not None:
            # Counted from the epoch, so that no restart or edit moves a slot.
            times: Iterator[int] = count(after - after % self.every + self.every, self.every)
        elif self.cron is not None:
            times = _cron_slots(self.cron, ZoneInfo(self.timezone), after)
        else:
            times = iter([self.at] if self.at is not None and self.at > after else [])
        return (time + self.offset for time in times)

    def __str__(self) -> str:
        if self.every is not None:
            return f"every {show_duration(self.every / 1000)}"
        if self.at is not None:
            return f"at {from_millis(self.at).astimezone(ZoneInfo(self.timezone)).isoformat()}"
        return f"{self.cron} ({self.timezone})"


def _cron_slots(expression: str, zone: ZoneInfo, after: int) -> Iterator[int]:
    # cronsim follows Debian's daylight-saving rules for five fields only, so seconds are added here.
    fields = expression.split()
    seconds = sorted(CronSim(expression, EPOCH).seconds) if len(fields) == 6 else [0]
    start = from_millis(after - after % 60_000 - 1000).astimezone(zone)
    for minute in CronSim(" ".join(fields[-5:]), start):
        for second in seconds:
            # Started inside a repeated hour, cronsim can answer with a time that has passed.
            if (slot := to_millis(minute) + second * 1000) > after:
                yield slot
                after = slot


@cache
def clean_cron(written: str) -> str:
    """The expression as cronsim takes it. Raises ValueError if it is malformed or never fires."""
    expression = " ".join("*" if field == "?" else field for field in written.split())
    if expression.startswith("@"):
        if expression.lower() not in MACROS:
            raise ValueError(f"{written!r} is not a known macro; {suggest(expression, MACROS)}")
        return MACROS[expression.lower()]
    try:
        next(CronSim(expression, EPOCH))
    except CronSimError as error:
        raise ValueError(
            f"{written!r} is not a cron expression ({str(error).lower()}); "
            'write minute, hour, day of month, month and weekday, such as "30 8 * * MON-FRI"'
        ) from None
    except StopIteration:
        raise ValueError(f"{written!r} never fires; check its day, month and weekday") from None
    return expression


@cache
def clean_timezone(written: str) -> str:
    zones = {zone.lower(): zone for zone in available_timezones()}
    if zone := zones.get(written.strip().lower()):
        return zone
    raise ValueError(f'{written!r} is not a time zone; use an IANA name such as "Europe/Berlin" or "UTC"')
