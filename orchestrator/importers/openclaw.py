"""OpenClaw's cron jobs as Headway jobs."""

import shlex
from datetime import datetime

from orchestrator.config.limits import IDLE, REPEATS
from orchestrator.config.problems import Problem, describe
from orchestrator.config.schema import SHELL
from orchestrator.errors import BadInput
from orchestrator.importers import commands
from orchestrator.importers.draft import UNLIMITED, Draft, JobDraft, duration, with_input
from orchestrator.importers.openclaw_export import Job, Payload, parse
from orchestrator.importers.openclaw_models import Models
from orchestrator.importers.openclaw_notices import Notices
from orchestrator.importers.openclaw_schedule import set_schedule
from orchestrator.importers.source import Options, Source
from orchestrator.importers.variables import Variables

AGENT_TIMEOUT, COMMAND_TIMEOUT = 3600, 600  # OpenClaw's, for a job that sets none
TURNS = 1000  # OpenClaw counts none, and the time limit comes first

_UPKEEP = ("heartbeat:", "memory-core:", "skill-collection-review:")
_SHELL_TOOLS = {"*", "exec", "bash", "group:runtime"}
_DONE_BY_A_SHELL = {"apply_patch", "edit", "group:fs", "ls", "process", "read", "write"}


def convert(source: Source, options: Options, *, model: str | None, workspace: str | None, now: datetime) -> Draft:
    export = parse(source)
    draft = Draft(source, options)
    models, variables = Models(draft, model), Variables(options)
    notices = Notices(draft, variables)
    if export.has_more or export.offset:
        draft.note("This export is one page of a longer list. The jobs on the other pages are missing here.")
    for index, old in enumerate(export.jobs):
        place = f"jobs[{index}]"
        if _is_upkeep(old):
            draft.note(f'Left out "{old.name}" ({place}), which OpenClaw runs for its own upkeep.')
            continue
        job = draft.add_job(old.name or old.display_name or old.id, place)
        titles = [title for title in (old.name, old.display_name, old.description) if title not in ("", job.name)]
        job.comments = [*dict.fromkeys(titles), *([f"OpenClaw id: {old.id}"] if old.id else [])]
        try:
            set_schedule(draft, job, old, now)
            _set_work(draft, job, old, models, variables)
        except Problem as problem:
            raise BadInput(f"{source.name}: {describe(('jobs', index, *problem.place), str(problem))}") from None
        if workdir := old.payload.cwd or workspace:
            job.keys["workdir"] = workdir
        else:
            draft.note("Jobs work in the jobs file's folder. To keep OpenClaw's, import with --workspace FOLDER.")
        notices.carry_over(job, old, announces=_kind(old.payload) == "agentturn")
        _note_the_rest(job, old)
    return draft


def _is_upkeep(old: Job) -> bool:
    managed = old.declaration_key.startswith(_UPKEEP) or "[managed-by=memory-core" in old.description
    return managed or old.payload.kind == "heartbeat"


def _kind(payload: Payload) -> str:
    return payload.kind.strip().lower() or ("command" if payload.argv else "agentturn")


def _set_work(draft: Draft, job: JobDraft, old: Job, models: Models, variables: Variables) -> None:
    payload, kind = old.payload, _kind(old.payload)
    if kind == "command":
        _set_command(draft, job, payload, variables)
    elif kind in ("agentturn", "systemevent"):
        _set_agent(draft, job, payload, models)
        if kind == "systemevent" or old.session_target.strip().lower() != "isolated":
            job.decisions.append(
                f'Ran inside a conversation (session "{old.session_target}"), and each run now starts afresh. '
                "Make the prompt stand on its own."
            )
    else:
        job.keys["command"] = "echo 'This job has no command yet.'; exit 1"
        job.comments += filter(None, [payload.script, payload.message])
        job.decisions.append(f'Headway cannot run a payload of kind "{payload.kind}". Write a command or a prompt.')


def _set_command(draft: Draft, job: JobDraft, payload: Payload, variables: Variables) -> None:
    if not payload.argv or not payload.argv[0].strip():
        raise Problem(("payload", "argv"), "a command payload needs a program here; add it")
    job.keys["command"] = with_input(payload.argv, payload.input) if payload.input else payload.argv
    commands.review(draft, job, shlex.join(payload.argv), payload.input)
    if env := variables.carry_over(job, payload.env):
        job.keys["env"] = env
    hard = _hard_limit(job, payload, COMMAND_TIMEOUT)
    job.keys["limits"] = {"hard": duration(hard)}
    if 0 < payload.no_output_timeout_seconds < hard:
        job.keys["limits"]["idle"] = duration(payload.no_output_timeout_seconds)


def _set_agent(draft: Draft, job: JobDraft, payload: Payload, models: Models) -> None:
    if not payload.message.strip():
        raise Problem(("payload", "message"), "the prompt is missing or empty; add it, or remove the job")
    job.keys["prompt"] = payload.message
    if "{previous_output}" in payload.message:
        job.decisions.append("Headway puts the last run's output in place of {previous_output}. Reword it, or keep it.")
    job.keys["backends"] = models.backends(job, payload.model, payload.fallbacks)
    allowed = {"*"} if payload.tools_allow is None else {tool.lower() for tool in payload.tools_allow}
    if allowed & _SHELL_TOOLS:
        job.keys["tools"] = [SHELL]
        allowed -= _SHELL_TOOLS | _DONE_BY_A_SHELL
    if allowed:
        job.decisions.append(f"Headway lacks these tools: {', '.join(sorted(allowed))}. Define them under [tools].")
    hard = duration(_hard_limit(job, payload, AGENT_TIMEOUT))
    job.keys["limits"] = {"hard": hard, "tool": hard, "soft": "off", "turns": TURNS}
    draft.note(
        "An agent that could run commands has the shell tool, with no sandbox or approvals. OpenClaw's other tools, "
        "skills, memory and workspace instructions are not carried over; read each prompt for them."
    )
    draft.note(
        f"One tool call may take a job's whole time. Headway adds that a model which is silent for {duration(IDLE)} "
        f"or makes no progress for {duration(2 * IDLE)} has stalled, and that a run ends after {TURNS} model calls. "
        f"An agent is stopped when one call gives the same result {REPEATS} times; raise limits.repeats if it polls."
    )


def _hard_limit(job: JobDraft, payload: Payload, default: float) -> float:
    if payload.timeout_seconds is None:
        job.notes.append(f"Set no timeout, so it is ended after {duration(default)}, which is OpenClaw's default.")
        return default
    if payload.timeout_seconds <= 0:
        job.notes.append(f"Had no time limit, but Headway needs one: it is ended after {duration(UNLIMITED)}.")
        return UNLIMITED
    return payload.timeout_seconds


def _note_the_rest(job: JobDraft, old: Job) -> None:
    if not old.enabled:
        job.was_enabled = False
        job.notes.append("Was disabled in OpenClaw.")
    if old.trigger:
        job.comments.append(f"Trigger: {old.trigger.script}")
        job.decisions.append(
            "Ran only when its trigger script fired, and would now run at every slot. Write the script as a command "
            'that exits with 0 when the job should run, and add only_if = "COMMAND".'
        )
    if old.agent_id != "main":
        job.notes.append(f'Belonged to the agent "{old.agent_id}", whose settings and workspace are not in the export.')
    if old.delete_after_run:
        job.notes.append("Stays in this file after its run, where OpenClaw deleted it.")
    last, timeout = old.state.get("lastDurationMs"), old.payload.timeout_seconds
    if isinstance(last, int | float) and timeout and 0 < timeout * 1000 <= last:
        job.notes.append("Its last run took as long as its time limit, or longer. Raise limits.hard.")
    if leftovers := list(old.leftovers()):
        job.notes.append(f"Not carried over: {', '.join(leftovers)}.")
