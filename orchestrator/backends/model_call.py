"""One call to a model server: the conversation so far goes out, and a reply comes back."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from orchestrator.backends import assembly, history, http
from orchestrator.backends.assembly import Assembler
from orchestrator.backends.context import Context
from orchestrator.backends.history import Turn
from orchestrator.config.backend import Backend
from orchestrator.core.budget import Usage
from orchestrator.core.journal import Reply, call_ids
from orchestrator.core.watchdog import Watchdog
from orchestrator.tools.toolbox import Description

BYTES_IN_A_TOKEN = 4  # roughly, for English and for JSON


class Api(NamedTuple):
    compose: Callable[[Context, Backend, list[Turn], list[Description]], http.Request]
    assembler: Callable[[Watchdog], Assembler]


class ModelCall:
    def __init__(self, api: Api, context: Context, backend: Backend, watch: Watchdog, tools: list[Description]) -> None:
        """Raises Failure if a key or a variable is not set."""
        self.backend = backend
        self.assembler = api.assembler(watch)
        self._context = context
        self._request = api.compose(context, backend, list(history.turns(context.journal, backend.name)), tools)

    async def reply(self) -> Reply:
        async with http.post(self._context, self.backend, self._request) as response:
            await assembly.read(response, self.assembler)
        return self.assembler.reply(self.backend.name, call_ids(self._context.journal))

    @property
    def reported(self) -> Usage | None:
        """A call that was finished counts even if it reported no tokens."""
        usage = self.assembler.usage
        return usage if self.assembler.finish_reason or usage != Usage() else None

    def estimate(self, input_tokens: int = 0) -> Usage:
        """What it has used so far, for lack of the server's word. Another server's count of the input comes closest."""
        usage = self.assembler.usage
        read = usage.input_tokens or input_tokens or len(msgspec.json.encode(self._request.body)) // BYTES_IN_A_TOKEN
        written = max(usage.output_tokens, self.assembler.size // BYTES_IN_A_TOKEN)
        return usage._replace(input_tokens=read, output_tokens=written)
