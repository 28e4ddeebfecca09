"""What the user has told Codex, in its files and in the backend's `args`.

Codex can only have its retries turned off, or an MCP server disabled, by name. So the names are read here.
"""

import tomllib
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from os.path import expanduser, realpath
from pathlib import Path
from typing import Any

from orchestrator.core.reasons import Failure, Reason

_SYSTEM = Path("/etc/codex/config.toml")
_LARGEST = 2**22

Table = dict[str, Any]


class Config:
    """What Codex will find if it is started so. Reads files, so make it in a thread."""

    def __init__(self, cwd: str, env: Mapping[str, str], arguments: Sequence[str]) -> None:
        workdir = Path(realpath(expanduser(cwd)))
        home = workdir / (env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex"))
        options = _options(arguments)
        profiles = [home / f"{name}.config.toml" for name in options.profile]
        files = [_read(path) for path in (_SYSTEM, home / "config.toml", *profiles)]
        self._layers = [*files, *map(_override, options.config)]
        # A project may add servers, but not choose the provider.
        projects = [_read(folder / ".codex/config.toml") for folder in (workdir, *workdir.parents)]
        self.servers: dict[str, Table] = {}
        for layer in (*files, *projects):
            for name, server in _table(layer, "mcp_servers").items():
                self.servers[name] = self.servers.get(name, {}) | (server if isinstance(server, dict) else {})

    def text(self, *path: str) -> str | None:
        """The value in the strongest layer that has one."""
        found = (_table(layer, *path[:-1]).get(path[-1]) for layer in reversed(self._layers))
        return next((value for value in found if isinstance(value, str)), None)

    def table(self, *path: str) -> Table:
        return {key: value for layer in self._layers for key, value in _table(layer, *path).items()}


def _options(arguments: Sequence[str]) -> Namespace:
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for names in (("-p", "--profile"), ("-c", "--config")):
        parser.add_argument(*names, action="append", default=[], nargs="?", const="")  # Codex names a missing value
    return parser.parse_known_args(arguments)[0]


def _table(table: Table, *path: str) -> Table:
    for key in path:
        table = inner if isinstance(inner := table.get(key), dict) else {}
    return table


def _read(path: Path) -> Table:
    try:
        if not path.is_file():
            return {}
        with path.open("rb") as file:
            return tomllib.loads(file.read(_LARGEST).decode())
    except PermissionError:
        return {}  # nor can Codex read it
    except (OSError, ValueError) as error:
        raise Failure(Reason.SETUP, f"cannot read Codex's {path}: {error}; mend or remove the file") from None


def _override(setting: str) -> Table:
    """As for Codex, a value that is not TOML is a string."""
    path, _, text = setting.partition("=")
    value: Any
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except ValueError:
        value = text.strip().strip("\"'")
    first, *rest = path.strip().split(".")
    for key in reversed(rest):
        value = {key: value}
    return {first: value}
