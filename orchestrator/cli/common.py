"""What several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from orchestrator.errors import HeadwayError

if TYPE_CHECKING:
    from orchestrator.config.loader import Fleet
    from orchestrator.config.settings import Settings
    from orchestrator.core.records import Run
    from orchestrator.store.client import Store

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")


def settings() -> "Settings":
    from orchestrator.config.settings import load_settings

    return load_settings()


def fleet() -> "Fleet":
    from orchestrator.config.loader import load_fleet

    return load_fleet(settings().config)


@contextmanager
def open_store() -> Iterator["Store"]:
    from orchestrator.runtime.broker import Broker
    from orchestrator.store.client import Unavailable

    broker = Broker(settings())
    try:
        yield broker.store
    except Unavailable as error:
        if broker.settings.redis_url or "onnecting" not in str(error):
            raise
        raise HeadwayError(
            f"Headway is not running with {broker.settings.home}; start it with `headway up`, or set HEADWAY_REDIS_URL"
        ) from None


def print_json(value: object) -> None:
    import json

    import msgspec

    # ASCII only, so that no control character from a model or a tool reaches a terminal.
    click.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def exit_for(run: "Run") -> None:
    if run.ended and run.state != "succeeded":
        raise click.exceptions.Exit(1)
