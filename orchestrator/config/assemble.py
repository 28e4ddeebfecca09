"""From one `[jobs.NAME]` table to the jobs that it stands for."""

import hashlib
import re
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator
from itertools import product
from math import prod
from os.path import expanduser
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from tzlocal import get_localzone_name

from orchestrator.config.backend import COMMAND, EXECUTABLES, Backend
from orchestrator.config.job import Job
from orchestrator.config.limits import combine
from orchestrator.config.problems import Problem
from orchestrator.config.queues import MONITOR_QUEUE, QUEUE_NAME
from orchestrator.config.results import NO_BUDGET, check_prices
from orchestrator.config.schedule import Schedule, to_millis
from orchestrator.config.schema import DEFAULT_LANE, SHELL, FileTable, JobTable
from orchestrator.config.templates import fill, fill_shell
from orchestrator.errors import suggest

MOST_JOBS = 50_000

# A job sets one key of each group at most, and that key displaces the whole group of [defaults].
_WHEN = ("cron", "every", "at")
_WHAT = ("command", "prompt", "prompt_file")


def assemble(
    name: str, file: FileTable, folder: Path, read_prompt: Callable[[Path], str]
) -> Iterator[tuple[Job, list[str]]]:
    """One job, or one for each combination of its `for_each` values. Raises Problem.

    With each come the names of the jobs that it lists as tools, which may not have been assembled yet.
    """
    own = file.jobs[name]
    table = _with_defaults(own, file.defaults)
    _check_work(table, own, file)
    backends = tuple(_backends(table, own, file))
    tools = [] if table.command else table.tools
    recipients = [name for route in (table.deliver, table.alert) if route for name in route.to]
    budget, fleet_budget = (NO_BUDGET, NO_BUDGET) if table.command else (table.budget, file.budget)
    check_prices(backends, budget, fleet_budget)
    for values in _combinations(table):
        full_name = "/".join([name, *values.values()])
        prompt = table.prompt or ""
        if table.prompt_file:
            prompt = read_prompt(folder / expanduser(fill(table.prompt_file, values)))
        if not table.command and not prompt.strip():
            raise Problem("prompt_file" if table.prompt_file else "prompt", "is empty; say what to do")
        workdir = fill(table.workdir, values)
        lane = _lane(fill(table.lane, values), file)
        expect, literal = table.expect, {key: re.escape(value) for key, value in values.items()}
        job = Job(
            description=table.description and fill(table.description, values),
            name=full_name,
            enabled=table.enabled,
            schedule=_schedule(full_name, table, file),
            overlap=table.overlap,
            catch_up=table.catch_up,
            lane=lane,
            lanes=lane,
            queue=_queue(fill(table.queue, values)),
            folder=str(folder),
            workdir=workdir if workdir.startswith("~") else str(folder / workdir),  # ~ is the worker's home
            env={key: fill(value, values) for key, value in table.env.items()},
            command=_argv("command", table.command, values),
            prompt=fill(prompt, values),
            shell=SHELL in tools,
            tools={tool: file.tools[tool] for tool in tools if tool in file.tools},
            mcp={server: file.mcp[server] for server in tools if server in file.mcp},
            children={},
            backends=backends,
            failover=table.failover,
            only_if=_argv("only_if", table.only_if, values),
            expect_pattern=fill(expect.pattern, literal) if expect and expect.pattern else None,
            expect_command=_argv("expect", expect.command if expect else None, values),
            deliver=table.deliver,
            alert=table.alert,
            notify={recipient: file.notify[recipient] for recipient in recipients},
            budget=budget,
            fleet_budget=fleet_budget,
            hedge=table.hedge,
        )
        yield job, [fill(tool, values) for tool in tools if tool not in (SHELL, *job.tools, *job.mcp)]


def _with_defaults(own: JobTable, defaults: JobTable) -> JobTable:
    inherited = defaults.model_fields_set - own.model_fields_set
    for group in (_WHEN, _WHAT):
        if own.model_fields_set.intersection(group):
            inherited -= set(group)
        found = [key for key in group if key in inherited | own.model_fields_set]
        if len(found) > 1:
            raise Problem(found[1], f"cannot be set together with {found[0]}; keep one")
    update = {key: getattr(defaults, key) for key in inherited}
    if defaults.env:
        update["env"] = defaults.env | own.env
    if defaults.budget.model_fields_set:
        update["budget"] = defaults.budget.model_copy(update=own.budget.model_dump(exclude_unset=True))
    return own.model_copy(update=update) if update else own


def _check_work(table: JobTable, own: JobTable, file: FileTable) -> None:
    for key, route in (("deliver", table.deliver), ("alert", table.alert)):
        _check_names(key, route.to if route else [], file.notify, "notify")
    if table.command:
        for key in sorted(own.model_fields_set & {"backends", "tools", "budget"}):
            raise Problem(key, "a command job uses no model; remove this key, or write a prompt instead")
        return
    if table.prompt is None and table.prompt_file is None:
        raise Problem((), "has nothing to do; add command, prompt or prompt_file")
    if not table.backends:
        raise Problem("backends", 'an agent job needs a backend; add backends = ["NAME"] and [backends.NAME]')
    _check_names("backends", table.backends, file.backends, "backends")
    tools = [tool.partition("/")[0] if tool.partition("/")[0] in file.jobs else tool for tool in table.tools]
    defined = ChainMap[str, Any]({SHELL: None}, file.tools, file.mcp, file.jobs)  # a copy for each job would be slow
    _check_names("tools", list(dict.fromkeys(tools)), defined, "tools")
    if not any(file.backends[name].kind in EXECUTABLES for name in table.backends):  # a CLI has tools of its own
        for tool in own.limits.tools:
            if not {tool, tool.partition("__")[0]} & {*tools, *table.tools, "only_if", "expect"}:
                raise Problem(("limits", "tools", tool), f"is not a tool of this job; {suggest(tool, table.tools)}")


def _check_names(key: str, names: list[str], defined: Collection[str], section: str) -> None:
    for name in names:
        if name not in defined:
            hint = suggest(name, defined, otherwise=f"add [{section}.{name}]")
            raise Problem(key, f'"{name}" is not defined; {hint}')
        if names.count(name) > 1:
            raise Problem(key, f'"{name}" is listed twice; remove one')


def _backends(table: JobTable, own: JobTable, file: FileTable) -> Iterator[Backend]:
    mine, defaults = ("the job", own.limits), ("[defaults]", file.defaults.limits)
    if table.command:
        yield Backend(name=COMMAND, kind=COMMAND, retries=table.retries or 0, limits=combine([mine, defaults]))
        return
    for name in table.backends:
        backend = file.backends[name]
        retries = int(name == table.backends[-1]) if table.retries is None else table.retries
        yield backend.step(name, retries, combine([mine, (f"[backends.{name}]", backend.limits), defaults]))


def _combinations(table: JobTable) -> Iterator[dict[str, str]]:
    if prod(map(len, table.for_each.values())) > MOST_JOBS:
        raise Problem("for_each", f"makes more than {MOST_JOBS:,} jobs, which is the most that a file may hold")
    for key, values in table.for_each.items():
        if not all(value and value.isprintable() for value in values):
            raise Problem(("for_each", key), "each value becomes part of a job's name; make it one line of text")
    for combination in product(*table.for_each.values()):
        yield dict(zip(table.for_each, combination, strict=True))


def _argv(key: str, command: str | list[str] | None, values: dict[str, str]) -> tuple[str, ...]:
    if isinstance(command, str):
        try:
            return ("/bin/sh", "-c", fill_shell(command, values))
        except ValueError as error:
            raise Problem(key, str(error)) from None
    return tuple(fill(word, values) for word in command or ())


def _schedule(name: str, table: JobTable, file: FileTable) -> Schedule | None:
    if not (table.cron or table.every or table.at):
        return None
    timezone = table.timezone or file.timezone or get_localzone_name() or "UTC"
    at = table.at and (table.at if table.at.tzinfo else table.at.replace(tzinfo=ZoneInfo(timezone)))
    spread = round(table.spread * 1000)
    return Schedule(
        cron=table.cron,
        every=round(table.every * 1000) if table.every else None,
        at=to_millis(at) if at else None,
        timezone=timezone,
        offset=int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) % spread if spread else 0,
    )


def _lane(lane: str, file: FileTable) -> str:
    if lane != DEFAULT_LANE and lane not in file.lanes:
        hint = suggest(lane, {DEFAULT_LANE, *file.lanes})
        raise Problem("lane", f'"{lane}" has no slots under [lanes], such as "{lane}" = 4; {hint}')
    return lane


def _queue(queue: str) -> str:
    if queue == MONITOR_QUEUE:
        raise Problem("queue", f'"{queue}" is kept for the monitor task; choose another name')
    if not re.fullmatch(QUEUE_NAME, queue):
        raise Problem("queue", "a queue's name is made of letters, digits and _ . -")
    return queue
