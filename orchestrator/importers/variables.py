"""A job's variables as an `env` table: values stay literal, and secrets stay out of the file."""

import re
from collections.abc import Mapping

from orchestrator.config.templates import VARIABLE
from orchestrator.importers.draft import JobDraft, Names
from orchestrator.importers.source import Options

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY|WEBHOOK|WEBHOOK_URL|_PWD|(\b|_)(KEY|PASS))$|SECRET_KEY", re.I
)
_SECRET_TEXT = re.compile(
    r"://[^\s/:@]{0,200}:[^\s/@$]{1,200}@|\bBearer [^\s$]"
    r"""|((password|token|secret|api[_-]?key)=|--(password|token|secret|api-key) )["']?[^\s$"'`<>|&;-]""",
    re.I,
)
_KEY_FILE = re.compile(r"(~|\$HOME|/(etc|home|opt|root|run|srv|usr|var|Users))/")


def holds_secret(text: str) -> bool:
    return bool(_SECRET_TEXT.search(text))


def is_secret(name: str, value: str) -> bool:
    return holds_secret(value) or bool(value and _SECRET_NAME.search(name) and not _KEY_FILE.match(value))


class Variables:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._names = Names("_")  # one name may stand for different secrets in different jobs
        self._withheld: dict[tuple[str, str], str] = {}

    def carry_over(self, job: JobDraft, variables: Mapping[str, str]) -> dict[str, str]:
        env = {}
        for name, value in variables.items():
            if not VARIABLE.fullmatch(f"${{{name}}}"):
                job.decisions.append(f"The variable {name!r} is left out, as env takes only letters, digits and _.")
            elif is_secret(name, value):
                env[name] = self.secret(job, name, value, f"{name} looks like a secret")
            else:
                env[name] = literal(value)
        return env

    def secret(self, job: JobDraft, name: str, value: str, why: str) -> str:
        """What stands for the value in the file."""
        if self._options.keep_secrets:
            return literal(value)
        if (name, value) not in self._withheld:
            self._withheld[name, value] = self._names.unique(name)
        outside = self._withheld[name, value]
        if self._options.worker_variables.get(outside) == value:
            told, text = job.notes, f"{why}, so it is read from {outside} in the worker's environment."
        else:
            told = job.decisions
            text = (
                f"{why}, so its value is left out. Set {outside} in the worker's environment or .env, "
                "or import with --keep-secrets."
            )
        if text not in told:
            told.append(text)
        return f"${{{outside}}}"


def literal(value: str) -> str:
    """As it is written where `${NAME}` would be expanded."""
    return value.replace("${", "$${")
