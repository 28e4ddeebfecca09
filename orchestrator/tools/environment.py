"""What a program gets to see of the worker's environment."""

import re
from collections.abc import Mapping
from pathlib import Path

from orchestrator.config import templates
from orchestrator.core.reasons import Failure, Reason

# A list of what may pass, since no list of secrets is ever complete. A job's `env` adds the rest.
_INHERITED = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|TMPDIR|XDG_\w+|SSH_AUTH_SOCK"
    r"|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(HTTPS?|NO)_PROXY|(https?|no)_proxy"
)
_SHORTEST_SECRET = 8  # anything shorter would turn up in ordinary words


class Environment:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self.variables = variables
        self._secrets: dict[str, str] = {}
        self.inherited = {name: value for name, value in variables.items() if _INHERITED.fullmatch(name)}

    def expand(self, text: str) -> str:
        try:
            return templates.expand(text, self._look_up)
        except KeyError as error:
            raise Failure(Reason.SETUP, _unset(error.args[0])) from None

    def key(self, name: str) -> str:
        if not self.variables.get(name, "").strip():
            raise Failure(Reason.AUTH, _unset(name))
        return self._look_up(name).strip()

    def _look_up(self, name: str) -> str:
        value = self.variables[name]
        if len(value.strip()) >= _SHORTEST_SECRET and name not in self.inherited:
            self._secrets[value.strip()] = name
        return value

    def redact(self, text: str) -> str:
        """The text with each key or `${NAME}` value that this process has used replaced by its name."""
        for value in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(value, f"${{{self._secrets[value]}}}")
        return text

    def for_program(self, own: Mapping[str, str]) -> dict[str, str]:
        return self.inherited | {name: self.expand(value) for name, value in own.items()}


def _unset(name: str) -> str:
    return f"{name} is not set on this worker; add it to the worker's environment or .env"


def locate(program: str, folder: str) -> str:
    """A bare name is looked up on PATH. Any other relative path starts at the jobs file's folder."""
    return str(Path(folder, Path(program).expanduser())) if "/" in program else program
