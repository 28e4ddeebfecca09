"""Commands that work on the jobs file."""

from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from zoneinfo import ZoneInfo

import click

from orchestrator.cli import common
from orchestrator.core.text import counted
from orchestrator.errors import BadInput


@click.command()
def init() -> None:
    """Write a starter jobs file that works without a key."""
    from tzlocal import get_localzone_name

    path = common.settings().config
    starter = Path(__file__).with_name("starter.toml").read_text("utf-8")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(starter.replace("{timezone}", get_localzone_name() or "UTC"))
    except FileExistsError:
        raise BadInput(f"{path} already exists, and was left as it is") from None
    click.echo(f"Wrote {path}. Next: `headway try example-probe`, or `headway up`.")


@click.command()
def check() -> None:
    """Validate the jobs file. Needs no Redis."""
    fleet = common.fleet()
    if fleet.blank:
        raise BadInput(f"{common.settings().config} is empty; add a job, or write [jobs] in it to mean none")
    click.echo(
        f"{common.settings().config} is valid: {counted(len(fleet.jobs), 'job')}, {counted(len(fleet.lanes), 'lane')}."
    )


@click.command("next")
@common.job_argument
@click.option("--after", metavar="ISO", help="Start here instead of now; in the job's time zone if it names none.")
@click.option("--count", type=click.IntRange(1, 100_000), default=5, show_default=True, metavar="N", help="How many.")
@common.json_option
def next_(job: str, after: str | None, count: int, as_json: bool) -> None:
    """Show when a job will fire. Needs no Redis."""
    from orchestrator.config.schedule import from_millis, to_millis

    found = common.fleet().job(job)
    zone = ZoneInfo(found.schedule.timezone if found.schedule else "UTC")
    try:
        start = datetime.fromisoformat(after) if after else datetime.now(UTC)
        start = start if start.tzinfo else start.replace(tzinfo=zone)
        slots = found.schedule.slots(to_millis(start)) if found.schedule else iter(())
        times = [from_millis(slot).astimezone(zone) for slot in islice(slots, count)]
    except (ValueError, OverflowError) as error:
        raise BadInput(f"--after: {error}; write a time such as 2027-03-01T09:00:00+01:00") from None
    if not found.enabled:
        click.echo(f"{job} has enabled = false, so it will not fire until that changes.", err=True)
    if as_json:
        common.print_json([time.isoformat() for time in times])
    elif times:
        click.echo("\n".join(f"{time.isoformat()}  {time:%a}" for time in times))
    else:
        click.echo(f"{job} has no coming slot. Start it with `headway run`.")


@click.command()
def apply() -> None:
    """Load the jobs file into Redis, all or nothing."""
    from orchestrator.store import jobs

    changes = jobs.apply(common.store(), common.fleet())
    lines = [f"{kind} job {job}" for kind in ("added", "changed", "removed") for job in getattr(changes, kind)]
    lines += [
        f"set lane {lane} to {slots}" if slots else f"removed lane {lane}" for lane, slots in changes.lanes.items()
    ]
    click.echo("\n".join(lines) or "Nothing changed.")


COMMANDS = (init, check, next_, apply)
