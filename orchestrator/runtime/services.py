"""What the sessions of one process share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

import aiohttp

from orchestrator.backends.http import new_client
from orchestrator.tools.environment import Source
from orchestrator.tools.process import Guards


@dataclass(frozen=True)
class Services:
    environment: Source
    guards: Guards
    http: aiohttp.ClientSession
    lease: float


@asynccontextmanager
async def open_services(lease: float) -> AsyncIterator[Services]:
    with closing(Guards()) as guards:
        async with new_client() as client:
            yield Services(Source(), guards, client, lease)
