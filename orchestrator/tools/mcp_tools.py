"""An MCP server's tools and results, as a model gets to see them."""

import json
import re
from collections.abc import Container
from hashlib import sha256

from mcp import Client, types

from orchestrator.core.reasons import Failure, Reason
from orchestrator.errors import suggest
from orchestrator.tools.mcp_link import LONGEST_MESSAGE
from orchestrator.tools.toolbox import Description

LONGEST_NAME = 64 - len("mcp__headway__")  # what model APIs take, less what a CLI puts in front
_REFUSED = re.compile(r"[^A-Za-z0-9_-]")
_MOST_PAGES = 500


async def listing(client: Client, allowed: list[str] | None) -> list[types.Tool]:
    """Raises Failure."""
    tools: dict[str, types.Tool] = {}
    cursor, size = None, 0
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        size += len(page.model_dump_json())
        if not (cursor := page.next_cursor) or size > LONGEST_MESSAGE:
            break
    if cursor:
        raise Failure(Reason.SETUP, "has a list of tools that does not end")
    if not tools:
        raise Failure(Reason.SETUP, "offers no tools")
    for name in allowed or ():
        if name not in tools:
            raise Failure(Reason.SETUP, f"has no tool {name!r}, which its `tools` lists; {suggest(name, tools)}")
    return [tool for name, tool in tools.items() if allowed is None or name in allowed]


def describe(server: str, tool: types.Tool, taken: Container[str]) -> Description:
    """A name that has to change gets a mark made from the original, so it is the same in every attempt."""
    name = wanted = f"{server}__{tool.name}"
    while len(name) > LONGEST_NAME or _REFUSED.search(name) or name in taken:
        mark = sha256(f"{server} {name}".encode(errors="replace")).hexdigest()[:6]
        name = f"{_REFUSED.sub('_', wanted)[: LONGEST_NAME - 7]}_{mark}"
    # MCP lets a tool without arguments leave out `properties`, which some model APIs insist on.
    schema = {"type": "object", "properties": {}} | tool.input_schema
    return Description(name, tool.description or tool.title or "", schema)


def as_text(result: types.CallToolResult) -> str:
    parts = [_block(block) for block in result.content]
    said = any(isinstance(block, types.TextContent) and block.text.strip() for block in result.content)
    if result.structured_content is not None and not said:  # a server should repeat it as text, and most do
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(filter(None, parts))


def _block(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"[link to {block.name}: {block.uri}]"
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[{resource.uri}]\n{resource.text}"
        case types.EmbeddedResource():
            return f"[{block.resource.uri}, {block.resource.mime_type or 'binary'}, not shown]"
        case _:
            return f"[{block.mime_type}, not shown]"
