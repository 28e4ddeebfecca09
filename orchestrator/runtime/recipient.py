"""The ways in which a notice reaches a `[notify]` recipient: a webhook, Apprise, or a command."""

import asyncio
import html
import json
import sys
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp

from orchestrator.backends.faults import retry_after
from orchestrator.backends.http import new_client
from orchestrator.config.limits import resolve
from orchestrator.config.results import NotifyTable
from orchestrator.config.schedule import from_millis
from orchestrator.core.addresses import proxy_for
from orchestrator.core.notices import WEBHOOK_FIELDS, Notice
from orchestrator.core.printed import Printed
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.watchdog import Watchdog
from orchestrator.tools.environment import Environment, locate
from orchestrator.tools.process import CannotStart, Guards, Processes, Program, describe_exit, same_packages

TIMEOUT = 15.0
_THIS_MESSAGE_IS_REFUSED = (400, 413, 415, 422)
_APPRISE_TYPES = {"result": "info", "recovery": "success"}


class Hopeless(Failure):
    """Trying again would only hold up the notices behind this one."""


class Recipient:
    def __init__(self, table: NotifyTable, folder: str, environment: Environment, guards: Guards) -> None:
        self._table = table
        self._folder = folder
        self._environment = environment
        self._guards = guards
        self._redact = environment.redacting(table.texts_with_variables())

    async def send(self, notice: Notice) -> None:
        """Raises Failure, with no secret in its detail."""
        try:
            async with asyncio.timeout(TIMEOUT):
                if self._table.webhook:
                    await self._post(self._table.webhook, notice)
                elif self._table.apprise:
                    await self._run(self._apprise(self._table.apprise, notice))
                else:
                    await self._run(self._command(notice))
        except TimeoutError:
            raise Failure(Reason.NETWORK, f"no answer in {TIMEOUT:g}s") from None
        except Failure as failure:
            raise type(failure)(failure.reason, self._redact(failure.detail), failure.retry_after) from None

    async def _post(self, webhook: str, notice: Notice) -> None:
        expand = self._environment.expand
        url = expand(webhook).strip()
        headers = {"Idempotency-Key": notice.id} | {name: expand(value) for name, value in self._table.headers.items()}
        body = {field: getattr(notice, field) for field in WEBHOOK_FIELDS}
        body["due_at"] = from_millis(notice.due_at).isoformat()
        try:
            if urlsplit(url).hostname == "hooks.slack.com":  # there, <!channel> would call everyone
                body["text"] = html.escape(notice.text, quote=False)
            proxy = proxy_for(url, self._environment.variables)
            async with (
                new_client() as client,
                client.post(url, json=body, headers=headers, proxy=proxy, allow_redirects=False) as response,
            ):
                if (status := response.status) >= 300:
                    kind = Hopeless if status in _THIS_MESSAGE_IS_REFUSED else Failure
                    raise kind(
                        Reason.SERVER_ERROR, f"the webhook answered HTTP {status}", retry_after(response.headers)
                    )
        except aiohttp.ClientConnectorError as error:
            raise Failure(Reason.NETWORK, str(error)) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:  # their texts can repeat the URL, which is a secret
            raise Failure(Reason.NETWORK, f"the request failed: {type(error).__name__}") from None

    def _apprise(self, url: str, notice: Notice) -> Program:
        kind = _APPRISE_TYPES.get(notice.event, "failure")
        message = {"url": self._environment.expand(url), "title": notice.title, "body": notice.text, "type": kind}
        argv = [sys.executable, "-P", str(Path(__file__).with_name("apprise_send.py"))]
        return Program(argv, "/", self._environment.inherited | same_packages(), json.dumps(message).encode())

    def _command(self, notice: Notice) -> Program:
        program, *rest = map(self._environment.expand, self._table.command or ())
        env = self._environment.for_program(self._table.env) | {
            "HEADWAY_NOTICE_ID": notice.id,
            "HEADWAY_EVENT": notice.event,
            "HEADWAY_JOB": notice.job,
            "HEADWAY_RUN": notice.run,
            "HEADWAY_TITLE": notice.title,
        }
        cwd = self._folder if Path(self._folder).is_dir() else "/"  # the monitor's host may not have it
        return Program([locate(program, self._folder), *rest], cwd, env, f"{notice.text.rstrip()}\n".encode())

    async def _run(self, program: Program) -> None:
        printed = Printed(self._redact, 300)
        unwatched = Watchdog(resolve({}, command=True), asyncio.get_running_loop().time)  # TIMEOUT is the only clock
        try:
            code = await Processes(self._guards, unwatched, lambda: TIMEOUT + 1).run(program, printed.add)
        except CannotStart as error:
            raise Failure(Reason.SETUP, f"cannot start: {error}") from None
        if code:
            raise Failure(Reason.EXIT_STATUS, f"{describe_exit(code)}: {printed.finish()}".removesuffix(": "))
