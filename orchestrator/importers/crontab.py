"""Crontab entries as jobs that do what they did under cron."""

import re

from orchestrator.importers import commands, shell_lines
from orchestrator.importers.crontab_lines import Entry, parse, split_input
from orchestrator.importers.crontab_schedule import set_schedule
from orchestrator.importers.crontab_users import check_user, tell_form, user_and_command
from orchestrator.importers.daemons import is_dash
from orchestrator.importers.draft import UNLIMITED, Draft, JobDraft, Names, duration, with_input
from orchestrator.importers.source import Options, Source
from orchestrator.importers.variables import Variables, literal
from orchestrator.importers.writing import lines_to_add

SH = "/bin/sh"
# Cron's own folders come first, so that `python3` is not the one from Headway's virtual environment.
PATH = "/usr/bin:/bin:${PATH}"

_FLAGS = re.compile(r"(?:-[nqs]+\s+)*")  # cronie and the BSDs take these before the command
_GIVEN_NAME = re.compile(r"(?:Ansible|Puppet Name|Chef Name): *(.+)")
_DIFFERENCES = (
    f'Cron has no time limit, but Headway needs one: each job is ended after hard = "{duration(UNLIMITED)}". '
    "Lower it to what the job should take, so that a hang is caught.",
    'Runs may overlap, as under cron, and hung ones fill their lane. Remove overlap = "allow" to run one at a time.',
    "Cron forgets a slot that it was down for. Headway still starts it up to 5m late (catch_up).",
    "Cron mails what a job prints. Headway keeps it for `headway logs`, and sends it only where deliver or alert says.",
)


def convert(source: Source, options: Options, *, form: str | None, worker_user: str) -> Draft:
    crontab = parse(source)
    draft = Draft(source, options)
    variables = Variables(options)
    if form is None and (form := tell_form(source, crontab.entries)) == "system":
        draft.note("This was read as a system crontab, with a user before each command. If not, add --form user.")
    for entry in crontab.entries:
        user, text = user_and_command(source, entry) if form == "system" else (None, entry.rest)
        job = _add_job(draft, entry, text, variables)
        check_user(job, user, text, worker_user)
    if draft.jobs:
        draft.note(*_DIFFERENCES)
        _offer_mail(draft, crontab.entries)
    else:
        draft.note("This crontab has no jobs.")
    if crontab.unused_variables:
        draft.note(f"Left out, as no job follows them: {', '.join(dict.fromkeys(crontab.unused_variables))}.")
    draft.closing_comments = crontab.closing_comments
    return draft


def _add_job(draft: Draft, entry: Entry, text: str, variables: Variables) -> JobDraft:
    flags = found[0] if (found := _FLAGS.match(text)) else ""
    text = text.removeprefix(flags)
    command, given = split_input(text)
    if not command.strip():
        raise draft.source.mistake(entry.line, "there is no command before the %")
    named = _GIVEN_NAME.fullmatch(entry.comments[-1]) if entry.comments else None
    job = draft.add_job(named[1] if named else shell_lines.title(command), f"line {entry.line}")
    job.comments = entry.comments
    if entry.unlogged or set(flags) & set("nq"):
        job.notes.append("Its switch for cron's log or mail is left out; Headway records every run.")
    set_schedule(draft, job, entry)
    if given is not None and shell_lines.is_cut_short(command, given):
        command, given = text.replace(r"\%", "%"), None
        job.decisions.append(
            "Cron cut this command short at its first %, so it cannot have run as meant. This is the whole of it; "
            "check that you want it to run."
        )
    _set_command(draft, job, entry.variables.get("SHELL") or SH, command, given)
    job.keys["workdir"] = entry.variables.get("HOME") or "~"
    job.keys["overlap"] = "skip" if "s" in flags else "allow"
    job.keys["limits"] = {"hard": duration(UNLIMITED)}
    _set_env(draft, job, entry, variables)
    return job


def _offer_mail(draft: Draft, entries: list[Entry]) -> None:
    """Only offered: a worker may have no mailer, and that would show only once something had gone wrong."""
    names = Names()
    for written in dict.fromkeys(entry.variables.get("MAILTO", "") for entry in entries):
        if addresses := written.replace(",", " ").split():
            name = names.unique(draft.name_for(f"mail {addresses[0]}"))
            mailer = {"command": ["sh", "-c", 'mail -s "$HEADWAY_TITLE" -- "$@"', "sh", *map(literal, addresses)]}
            draft.note(
                f"MAILTO is passed to the commands, but {written} gets no more mail. To mail output and failures "
                "again, add the first two of these lines to each job, and the last two once, at the end of the file. "
                "The workers and the monitor then need a working `mail`.\n"
                + lines_to_add({"deliver": name, "alert": name}, {name: mailer})
            )


def _set_command(draft: Draft, job: JobDraft, shell: str, command: str, given: str | None) -> None:
    if re.match(r"[\d*?][\d*,/-]*\s", command):
        job.decisions.append("The command starts with what looks like a sixth time field. Move it to cron, or drop it.")
    if given:
        job.notes.append("The text after % is piped to the command, as cron did.")
    if "\\\\" in command:
        job.decisions.append(r"Debian's cron turns \\ into \, and cronie does not. It is kept as written; check it.")
    if "\xa0" in command:
        job.notes.append("The command holds a no-break space, which a shell does not read as a space.")
    leaves_a_process = commands.review(draft, job, command, given or "")
    if not leaves_a_process and shell_lines.redirects_as_bash(command) and is_dash(shell):
        command = f"trap wait EXIT; {command}"
        job.notes.append(
            "Debian's sh reads &> as `run in the background`, so `trap wait EXIT` was added to let the command "
            "finish. Write >FILE 2>&1 instead, or its failures go unseen."
        )
    argv = [shell, "-c", command]
    job.keys["command"] = with_input(argv, given) if given else command if shell == SH else argv


def _set_env(draft: Draft, job: JobDraft, entry: Entry, variables: Variables) -> None:
    own = dict(entry.variables)
    if own.pop("LOGNAME", None) is not None:
        draft.note("LOGNAME is left out, as cron does not let a crontab set it.")
    if "PATH" not in own:
        draft.note("Where the crontab sets no PATH, jobs search cron's /usr/bin:/bin and then the worker's PATH.")
    for name, value in own.items():
        if "$" in value or " #" in value:
            draft.note(f"{name} stays literal: cron expands no $ in a value, and takes no comment after one.")
    # SHELL is set as cron sets it, since `flock -c` and others run whatever it names.
    job.keys["env"] = {"SHELL": SH, "PATH": PATH} | variables.carry_over(job, own)
