"""OpenClaw's kinds of schedule."""

import json
from datetime import UTC, datetime

from orchestrator.config.problems import Problem
from orchestrator.config.schedule import clean_cron, from_millis
from orchestrator.importers.draft import Draft, JobDraft, duration
from orchestrator.importers.openclaw_export import Job, Schedule

_DAY = 86_400_000


def set_schedule(draft: Draft, job: JobDraft, old: Job, now: datetime) -> None:
    """Raises Problem."""
    schedule = old.schedule
    kind = schedule.kind.strip().lower() or ("cron" if schedule.expr else "every" if schedule.every_ms else "at")
    if kind == "cron":
        _cron(draft, job, schedule)
    elif kind == "every":
        _every(job, schedule, old.created_at_ms)
    elif kind == "at":
        _at(job, schedule, now)
    else:
        job.comments.append(f"Schedule: {json.dumps(schedule.model_extra)}")
        job.decisions.append(
            f'Headway has no schedule of kind "{kind}". Give the job a schedule, or start it with `headway run`.'
        )
    if schedule.stagger_ms:
        job.keys["spread"] = duration(schedule.stagger_ms / 1000)


def _cron(draft: Draft, job: JobDraft, schedule: Schedule) -> None:
    if not (fields := (schedule.expr or "").split()):
        raise Problem(("schedule", "expr"), "a cron schedule needs this field; add it")
    if len(fields) >= 5 and not {fields[-3], fields[-1]} & {"*", "?"}:
        # OpenClaw fires on either day field. Headway, like cron, wants both if one starts with a star.
        fields[-3], fields[-1] = fields[-3].replace("*", "1-31"), fields[-1].replace("*", "0-6")
    try:
        job.keys["cron"] = clean_cron(" ".join(fields))
    except ValueError as error:
        both_days = "Headway has no + for a day of month that must also be that weekday"
        cause = f"{schedule.expr!r} is left out, as {both_days}" if fields[-1].startswith("+") else error
        job.decisions.append(f"Set cron: {cause}.")
    draft.set_timezone(job, schedule.tz)


def _every(job: JobDraft, schedule: Schedule, created: float | None) -> None:
    if not (every := schedule.every_ms):
        raise Problem(("schedule", "everyMs"), "an interval schedule needs this field; add it")
    anchor = round((created if schedule.anchor_ms is None else schedule.anchor_ms) or 0)
    if anchor % every and every in (_DAY, 7 * _DAY):
        first = from_millis(anchor)
        weekday = "*" if every == _DAY else first.isoweekday() % 7
        job.keys |= {"cron": f"{first.minute} {first.hour} * * {weekday}", "timezone": "UTC"}
        job.notes.append(f"Ran every {duration(every / 1000)}; this is written as cron to keep its time of day.")
        return
    job.keys["every"] = duration(every / 1000)
    if anchor % every:
        job.notes.append("The interval is kept, but is counted from 1970-01-01 00:00 UTC, so its slots move.")


def _at(job: JobDraft, schedule: Schedule, now: datetime) -> None:
    written = (schedule.at or "").strip()
    try:
        moment = from_millis(int(written)) if written.isdigit() else datetime.fromisoformat(written)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)  # as OpenClaw reads it
    except (ValueError, OverflowError):
        raise Problem(("schedule", "at"), f"{written!r} is not a time; write 2027-03-01T09:00:00Z") from None
    job.keys["at"] = moment
    if moment <= now:
        job.decisions.append("Its one time has passed. Set a new one, or delete the job.")
