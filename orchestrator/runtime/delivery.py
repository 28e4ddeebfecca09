"""One try at delivering a notice. It knows nothing of the run but its record, so it can never rerun one."""

import asyncio
import html
import json
import logging
import os
import sys
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from pydantic import BaseModel

from orchestrator.backends.faults import classify
from orchestrator.backends.http import new_client, proxy_for
from orchestrator.config.limits import resolve
from orchestrator.config.results import NotifyTable
from orchestrator.config.schedule import from_millis
from orchestrator.core.notices import Notice, next_try
from orchestrator.core.printed import Printed
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.records import new_id
from orchestrator.core.secrets import Redactor
from orchestrator.core.text import one_line
from orchestrator.core.watchdog import Watchdog
from orchestrator.runtime import log
from orchestrator.store import notices
from orchestrator.store.client import Store
from orchestrator.tools.environment import Environment, Source, locate
from orchestrator.tools.process import STOPPING, CannotStart, Guards, Processes, Program, describe_exit

TIMEOUT = 15.0
_THIS_MESSAGE_IS_REFUSED = (400, 413, 415, 422)
_APPRISE_TYPES = {"result": "info", "recovery": "success"}


class _Config(BaseModel):
    notify: dict[str, NotifyTable]
    folder: str


class _Hopeless(Failure):
    """Trying again would only hold up the notices behind this one."""


def deliver(store: Store, notice_id: str) -> None:
    token = new_id()
    if not (claimed := notices.claim(store, notice_id, token, TIMEOUT + STOPPING)):
        return
    notice, age = claimed
    config, environment = _Config.model_validate_json(notice.config), Source().current()
    about: dict[str, Any] = {
        "job": notice.job,
        "run": notice.run,
        "notice": notice.event,
        "to": notice.to,
        "tries": notice.tries,
    }
    target = config.notify.get(notice.to)
    redact = environment.redacting(target.texts_with_variables() if target else [])
    try:
        if target is None:
            raise _Hopeless(Reason.SETUP, "the job no longer notifies this recipient")
        asyncio.run(_send(notice, target, config.folder, environment, redact))
    except Failure as failure:
        error = one_line(redact(failure.detail), 400)
        delay = None if isinstance(failure, _Hopeless) else next_try(notice.tries, age, failure.retry_after)
        notices.settle(store, notice.id, token, "failed" if delay is None else "pending", error, delay or 0)
        log.event("not_delivered", logging.WARNING, detail=error, action="retry" if delay else "give up", **about)
    else:
        notices.settle(store, notice.id, token, "delivered")
        log.event("delivered", **about)


async def _send(notice: Notice, target: NotifyTable, folder: str, environment: Environment, redact: Redactor) -> None:
    try:
        async with asyncio.timeout(TIMEOUT):
            if target.webhook:
                await _post(notice, target, environment)
            else:
                await _run(_program(notice, target, folder, environment), redact)
    except TimeoutError:
        raise Failure(Reason.NETWORK, f"no answer in {TIMEOUT:g}s") from None


async def _post(notice: Notice, target: NotifyTable, environment: Environment) -> None:
    url = environment.expand(target.webhook or "").strip()
    headers = {"Idempotency-Key": notice.id} | {name: environment.expand(v) for name, v in target.headers.items()}
    fields = ("id", "event", "job", "run", "state", "reason", "detail", "output", "failures", "title", "text")
    body = {field: getattr(notice, field) for field in fields} | {"due_at": from_millis(notice.due_at).isoformat()}
    try:
        if urlsplit(url).hostname == "hooks.slack.com":  # there, <!channel> would call everyone
            body["text"] = html.escape(notice.text, quote=False)
        proxy = proxy_for(url, environment.variables)
        async with (
            new_client() as client,
            client.post(url, json=body, headers=headers, proxy=proxy, allow_redirects=False) as response,
        ):
            if response.status >= 300:
                kind = _Hopeless if response.status in _THIS_MESSAGE_IS_REFUSED else Failure
                asked = classify(response.status, "", response.headers).retry_after
                raise kind(Reason.SERVER_ERROR, f"the webhook answered HTTP {response.status}", asked)
    except aiohttp.ClientConnectorError as error:
        raise Failure(Reason.NETWORK, str(error)) from None
    except (aiohttp.ClientError, OSError, ValueError) as error:  # their texts can repeat the URL, which is a secret
        raise Failure(Reason.NETWORK, f"the request failed: {type(error).__name__}") from None


def _program(notice: Notice, target: NotifyTable, folder: str, environment: Environment) -> Program:
    if target.apprise:
        kind = _APPRISE_TYPES.get(notice.event, "failure")
        message = {"url": environment.expand(target.apprise), "title": notice.title, "body": notice.text, "type": kind}
        argv = [sys.executable, "-P", str(Path(__file__).with_name("apprise_send.py"))]
        env = environment.inherited | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        return Program(argv, "/", env, json.dumps(message).encode())
    program, *rest = (environment.expand(word) for word in target.command or ())
    fields = {
        "NOTICE_ID": notice.id,
        "EVENT": notice.event,
        "JOB": notice.job,
        "RUN": notice.run,
        "TITLE": notice.title,
    }
    env = environment.for_program(target.env) | {f"HEADWAY_{name}": value for name, value in fields.items()}
    cwd = folder if Path(folder).is_dir() else "/"  # the monitor's host may not have it
    return Program([locate(program, folder), *rest], cwd, env, f"{notice.text.rstrip()}\n".encode())


async def _run(program: Program, redact: Redactor) -> None:
    printed = Printed(redact, 300)
    with closing(Guards()) as guards:
        unwatched = Watchdog(resolve({}, command=True), asyncio.get_running_loop().time)
        try:
            code = await Processes(guards, unwatched, lambda: TIMEOUT + 1).run(program, printed.add)
        except CannotStart as error:
            raise Failure(Reason.SETUP, f"cannot start: {error}") from None
    if code:
        raise Failure(Reason.EXIT_STATUS, f"{describe_exit(code)}: {printed.finish()}".removesuffix(": "))
