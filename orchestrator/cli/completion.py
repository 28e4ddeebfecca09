"""Shell completion of commands, job names and run ids."""

from contextlib import suppress

import click
from click.shell_completion import CompletionItem, get_completion_class

from orchestrator.errors import HeadwayError


def jobs(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    """From the jobs file, which needs no server, or else from Redis."""
    from orchestrator.cli import common

    with suppress(HeadwayError, OSError):
        if common.settings().config.exists():
            return [name for name in common.fleet().jobs if name.startswith(begun)]
        from orchestrator.store.jobs import names

        return [name for name in names(common.store()) if name.startswith(begun)]
    return []


def runs(context: click.Context, parameter: click.Parameter, begun: str) -> list[CompletionItem]:
    from orchestrator.cli import common
    from orchestrator.store.runs import newest, starting_with

    with suppress(HeadwayError, OSError):
        store = common.store()
        found = starting_with(store, begun, 50) if begun else newest(store, 20)
        return [CompletionItem(run.id, help=f"{run.job}, {run.state}") for run in found]
    return []


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script. Load it with: eval "$(headway completion bash)"."""
    script = get_completion_class(shell)
    assert script is not None
    click.echo(script(context.find_root().command, {}, "headway", "_HEADWAY_COMPLETE").source())


COMMANDS = (completion,)
