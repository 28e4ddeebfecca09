"""Commands that start Headway's processes."""

import signal
from typing import TYPE_CHECKING

import click

from orchestrator.cli import common

if TYPE_CHECKING:
    from orchestrator.config.settings import Settings

_name_option = click.option("--name", help="The Celery node's name.  [default: the role and the process id]")


def _flower_line(settings: "Settings", host: str) -> str:
    from orchestrator.runtime import roles

    login = "as in HEADWAY_FLOWER_AUTH" if settings.flower_auth else roles.flower_login(settings)
    return f"Flower: http://{host}:{settings.flower_port}  login: {login}"


@click.command()
@click.option("--no-flower", is_flag=True, help="Leave Flower out.")
def up(no_flower: bool) -> None:
    """Run everything on this host, and follow the jobs file."""
    # A KeyboardInterrupt inside an import can be swallowed with the import lock held, which each fork would inherit.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from orchestrator.runtime import log, roles
    from orchestrator.runtime.stack import Stack

    def ready() -> None:
        click.echo("Headway is up. `headway runs` shows what has run, and Ctrl-C stops everything.")
        if not no_flower:
            click.echo(_flower_line(settings, roles.FLOWER_HOST))

    settings = common.settings()
    log.configure("up", settings.log_format)
    Stack(settings, flower=not no_flower).run(ready)


@click.command()
@click.option("--concurrency", type=click.IntRange(1), metavar="N", help="Attempts at once.  [default: 256]")
@click.option("--queues", default="default", show_default=True, metavar="Q", help="Queues, joined by commas.")
@_name_option
def worker(concurrency: int | None, queues: str, name: str | None) -> None:
    """Run a worker, which runs jobs."""
    from orchestrator.runtime import roles

    roles.worker(name, queues, concurrency).become()


@click.command()
def beat() -> None:
    """Run the scheduler. Several may run at once."""
    from orchestrator.runtime import roles

    roles.beat().become()


@click.command()
@_name_option
def monitor(name: str | None) -> None:
    """Run the worker for the monitor task."""
    from orchestrator.runtime import roles

    roles.monitor(name).become()


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
def flower(host: str) -> None:
    """Run Flower, behind a login."""
    from orchestrator.runtime import roles

    settings = common.settings()
    role = roles.flower(settings, host)
    click.echo(_flower_line(settings, host))
    role.become()


COMMANDS = (up, worker, beat, monitor, flower)
