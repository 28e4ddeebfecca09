"""What the reader must be told about a command, whichever scheduler ran it."""

from orchestrator.config.settings import Settings
from orchestrator.importers.daemons import is_shell, leaves_behind
from orchestrator.importers.draft import Draft, JobDraft, duration
from orchestrator.importers.variables import holds_secret

_DIFFERENCES = (
    "When a command exits, Headway ends every process that it left behind, such as a daemon that a script started.",
    "Restarting a worker ends each command that is still running after HEADWAY_SHUTDOWN_GRACE "
    f"({duration(Settings.model_fields['shutdown_grace'].default)} by default), which restarting cron does not. "
    "Set it above your longest command, or add retries = 1 to a job that is safe to start over.",
)


def review(draft: Draft, job: JobDraft, line: str, given: str) -> bool:
    """Returns whether the shell line, with `given` as its standard input, leaves a process behind."""
    draft.note(*_DIFFERENCES)
    if holds_secret(line) or holds_secret(given):
        job.notes.append("The command seems to hold a secret. Move it to .env, and pass it on through env.")
    runs_its_input = all(is_shell(word) or word.startswith("-") for word in line.split())
    if mark := leaves_behind(given if runs_its_input else line):
        job.decisions.append(
            f"`{mark}` leaves a process behind, which Headway ends when the command exits. "
            "Run it in the foreground, or leave it to a service manager, as with `systemctl start`."
        )
    return bool(mark)
