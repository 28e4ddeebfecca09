"""What a program gets to see of the worker's environment."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from os.path import expanduser
from pathlib import Path
from urllib.parse import unquote

from orchestrator.config import templates
from orchestrator.config.job import Job
from orchestrator.config.settings import ENV_FILE, worker_environment
from orchestrator.config.watch import stamp
from orchestrator.core.reasons import Failure, NotAsked, Reason
from orchestrator.core.secrets import Redactor

# A list of what may pass, since no list of secrets is ever complete. A job's `env` adds the rest.
_INHERITED = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|TMPDIR|XDG_\w+|SSH_AUTH_SOCK"
    r"|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(HTTPS?|NO)_PROXY|(https?|no)_proxy"
)
_SECRET_NAME = re.compile(r".*(KEY|TOKEN|SECRET|PASSWORD)|HEADWAY_(REDIS_URL|FLOWER_AUTH|DEADMAN_URL)")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_SHORTEST_SECRET = 8  # anything shorter would turn up in ordinary words


class Environment:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self.variables = variables
        self.inherited = {name: value for name, value in variables.items() if _INHERITED.fullmatch(name)}
        self._urls = [value for value in variables.values() if "@" in value]
        self._secret_names = {name for name in variables if _SECRET_NAME.fullmatch(name)}

    def expand(self, text: str) -> str:
        try:
            return templates.expand(text, self.variables)
        except KeyError as error:
            raise Failure(Reason.SETUP, _unset(error.args[0])) from None

    def key(self, name: str) -> str:
        if key := self.variables.get(name, "").strip():
            return key
        raise NotAsked(Reason.AUTH, _unset(name))

    def for_program(self, own: Mapping[str, str]) -> dict[str, str]:
        return self.inherited | {name: self.expand(value) for name, value in own.items()}

    def redactor(self, job: Job) -> Redactor:
        """Puts `${NAME}` in place of the job's keys and variables, and of any variable named like a secret.

        A tool can read `.env`, and a provider can echo a key.
        """
        keys = [f"${{{backend.api_key_env}}}" for backend in job.backends if backend.api_key_env]
        return self.redacting([*keys, *job.texts_with_variables()])

    def redacting(self, texts: Sequence[str]) -> Redactor:
        names = {name for text in texts for name in templates.VARIABLE.findall(text)}
        hidden = sorted((names | self._secret_names) - self.inherited.keys())
        secrets = _passwords([*self._urls, *texts]) | {self.variables.get(n, "").strip(): f"${{{n}}}" for n in hidden}
        return Redactor({secret: name for secret, name in secrets.items() if len(secret) >= _SHORTEST_SECRET})


def _passwords(texts: Iterable[str]) -> dict[str, str]:
    found = [password for text in texts for password in _URL_PASSWORD.findall(text) if "${" not in password]
    return {spelt: "${PASSWORD}" for password in found for spelt in (password, unquote(password))}


class Source:
    """This process's environment over `.env`, which is read again whenever it has been saved."""

    def __init__(self) -> None:
        self._saved = stamp(ENV_FILE)
        self._environment = Environment(worker_environment())

    def current(self) -> Environment:
        if (saved := stamp(ENV_FILE)) != self._saved:
            self._saved = saved
            with suppress(OSError, UnicodeDecodeError):  # the last good one stays in use
                self._environment = Environment(worker_environment())
        return self._environment


def _unset(name: str) -> str:
    return f"{name} is not set on this worker; add it to the worker's environment or .env"


def locate(program: str, folder: str) -> str:
    """A bare name is looked up on PATH. Any other relative path starts at the jobs file's folder."""
    return str(Path(folder, expanduser(program))) if "/" in program else program
