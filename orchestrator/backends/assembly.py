"""Reading one reply of a model server: what is the same whichever API it speaks."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import ExitStack, suppress
from typing import TypeVar

import aiohttp
import msgspec

from orchestrator.backends.faults import classify
from orchestrator.backends.framing import LONGEST_LINE, ServerSentEvents, decode
from orchestrator.core.budget import Usage
from orchestrator.core.journal import Reply
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.records import new_id
from orchestrator.core.text import clip
from orchestrator.core.watchdog import Event, Watchdog

LARGEST_REPLY = 8 * 2**20  # characters of text, reasoning and tool calls
PART_SIZE = 1000  # what a call or a block counts for beside its text, so that their number is bounded too
USAGE_GRACE = 1.0  # the token counts follow the finish reason, unless the server just leaves the stream open

T = TypeVar("T")


class Assembler(ABC):
    """Tells the watchdog of whatever in a message is new. An empty or repeated field is not."""

    def __init__(self, watch: Watchdog) -> None:
        self.watch = watch  # replaced when a hedge is decided
        self.finish_reason: str | None = None
        self.closed = False  # the server has said that nothing follows
        self.usage = Usage()
        self.size = 0
        self._most_read = self._most_written = 0

    @property
    @abstractmethod
    def text(self) -> str:
        """What the model has said so far."""

    @abstractmethod
    def _add(self, data: bytes) -> None:
        """Take in one JSON object. Raises Failure."""

    @abstractmethod
    def _reply(self, backend: str, used_ids: set[str]) -> Reply: ...

    def add(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.closed = True
        elif data.startswith(b"{") and not self.closed:  # anything else is a keepalive in words: `data: ping`
            self._add(data)

    def reply(self, backend: str, used_ids: set[str]) -> Reply:
        """The whole reply. Raises Failure if it is not whole."""
        if not self.finish_reason:
            raise Failure(Reason.NETWORK, "the stream ended before the answer did")
        return self._reply(backend, used_ids)

    def _finish(self, reason: str | None) -> None:
        if reason and not self.finish_reason:
            self.finish_reason = reason
            self.watch.saw(Event.FINISH)

    def _count(self, usage: Usage) -> None:
        self.usage = usage
        if usage.input_tokens > self._most_read or usage.output_tokens > self._most_written:
            self._most_read = max(usage.input_tokens, self._most_read)
            self._most_written = max(usage.output_tokens, self._most_written)
            self.watch.saw(Event.USAGE)

    def _grew(self, event: Event, size: int) -> None:
        self.watch.saw(event)
        self.size += size
        if self.size > LARGEST_REPLY:
            raise Failure(Reason.INCOMPLETE_ANSWER, f"the reply grew past {LARGEST_REPLY // 2**20} MiB")

    def _add_text(self, parts: list[str], text: object, event: Event) -> None:
        if text and isinstance(text, str):
            parts.append(text)
            self._grew(event, len(text))


class Unreadable(Failure):
    """A message that is not the JSON it should be."""


def parse(decoder: msgspec.json.Decoder[T], data: bytes) -> T:
    try:
        return decode(decoder, data)
    except (ValueError, RecursionError) as error:
        raise Unreadable(Reason.SERVER_ERROR, f"unreadable chunk ({error}): {clip(data, 2**16)}") from None


def error_in_stream(data: bytes) -> Failure:
    return classify(None, data[: 2**16].decode(errors="replace"))


def claim_id(given: str, used_ids: set[str]) -> str:
    """An id that no other call of the run has. Some servers give none, or count from zero in each turn."""
    unique = given if given and given not in used_ids else f"call_{new_id()}"
    used_ids.add(unique)
    return unique


async def read(response: aiohttp.ClientResponse, assembler: Assembler) -> None:
    assembler.watch.saw(Event.KEEPALIVE)
    if response.content_type == "text/html":
        raise Failure(Reason.BAD_REQUEST, "the server answered with a web page; check base_url")
    await (_read_whole if response.content_type == "application/json" else _read_stream)(response, assembler)


async def _read_stream(response: aiohttp.ClientResponse, assembler: Assembler) -> None:
    events = ServerSentEvents()
    try:
        with ExitStack() as finishing:
            async with asyncio.timeout(None) as grace:
                async for data in response.content.iter_any():
                    assembler.watch.saw(Event.KEEPALIVE)
                    for event in events.feed(data):
                        assembler.add(event)
                    if assembler.closed:
                        return
                    if assembler.finish_reason and grace.when() is None:
                        grace.reschedule(asyncio.get_running_loop().time() + USAGE_GRACE)
                        finishing.enter_context(assembler.watch.excused(2 * USAGE_GRACE))
    except (TimeoutError, aiohttp.ClientError):
        if not assembler.finish_reason:
            raise
    with suppress(Unreadable):  # cut in the middle, which the lack of a finish reason tells
        for event in events.feed(events.END):
            assembler.add(event)


async def _read_whole(response: aiohttp.ClientResponse, assembler: Assembler) -> None:
    body = bytearray()
    async for data in response.content.iter_any():
        assembler.watch.saw(Event.KEEPALIVE)
        body += data
        if len(body) > LONGEST_LINE:
            raise Failure(Reason.SERVER_ERROR, f"the response is longer than {LONGEST_LINE // 2**20} MiB")
    assembler.add(bytes(body.strip()))
