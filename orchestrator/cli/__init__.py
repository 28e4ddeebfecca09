"""The `headway` command. Each command imports what it needs when it runs, so that all start quickly."""

import atexit
import gc
import io
import sys
from typing import Any

import click

from orchestrator.cli import checks, completion, files, fleet, importing, processes, runs
from orchestrator.core.text import printable
from orchestrator.errors import HeadwayError


class _Headway(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (HeadwayError, OSError) as error:
            for line in printable(str(error)).splitlines():
                click.echo(f"error: {line}", err=True)
            ctx.exit(error.exit_code if isinstance(error, HeadwayError) else 1)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group("headway", cls=_Headway, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="headway")
def main() -> None:
    """Run AI-agent jobs on a schedule, and recover the ones that hang while looking alive.

    Start with `headway init`, then `headway up`.
    """
    gc.set_threshold(200_000)  # with a large jobs file, collections at the usual pace take half the time
    atexit.register(gc.freeze)  # spares the collection at exit, which is a tenth of a short command's time
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)


for _module in (files, processes, runs, fleet, checks, importing, completion):
    for _command in _module.COMMANDS:
        main.add_command(_command)
