"""Anthropic's Messages API, or any server that speaks it, with Headway running the tool loop."""

from typing import Any

import msgspec

from orchestrator.backends import http
from orchestrator.backends.anthropic_events import EventAssembler
from orchestrator.backends.context import Context
from orchestrator.backends.history import Call, Turn
from orchestrator.backends.model_call import Api
from orchestrator.config.backend import Backend
from orchestrator.tools.toolbox import Description

API_VERSION = "2023-06-01"  # not the newest, which some gateways and models lack, and which drops `temperature`
ANSWER_TOKENS = 32_000  # the API demands a limit, and thinking counts toward it
ROOM_AFTER_THINKING = 8_000

Json = dict[str, Any]


def _request(context: Context, backend: Backend, turns: list[Turn], tools: list[Description]) -> http.Request:
    environment = context.environment
    headers = {"anthropic-version": API_VERSION}
    if backend.api_key_env:
        headers["x-api-key"] = environment.key(backend.api_key_env)
    body = {
        "model": environment.expand(backend.model or ""),
        "messages": _messages(context.prompt, backend, turns),
        "stream": True,
        **_lengths(backend, turns),
        **_tools(tools, turns),
    }
    return http.Request("/v1/messages", headers, body)


def _lengths(backend: Backend, turns: list[Turn]) -> Json:
    fields: Json = {"max_tokens": ANSWER_TOKENS}
    if backend.thinking == "adaptive":
        fields["thinking"] = {"type": "adaptive", "display": "summarized"}  # a summary streams, and so is progress
    elif backend.thinking == "off":
        fields["thinking"] = {"type": "disabled"}
    elif backend.thinking and all(turn.own for turn in turns):
        # With a budget, a tool loop must begin with signed thinking, which another backend's turns lack.
        fields["thinking"] = {"type": "enabled", "budget_tokens": backend.thinking}
        fields["max_tokens"] = max(ANSWER_TOKENS, backend.thinking + ROOM_AFTER_THINKING)
    return fields | ({"max_tokens": backend.max_tokens} if backend.max_tokens else {})


def _tools(tools: list[Description], turns: list[Turn]) -> Json:
    if tools:
        return {"tools": [{"name": name, "description": about, "input_schema": takes} for name, about, takes in tools]}
    # A CLI may have used tools of its own, and a history of calls may be refused where no tool is defined.
    if used := sorted({call.name for turn in turns for call in turn.calls}):
        unusable = [{"name": name, "input_schema": {"type": "object"}} for name in used]
        return {"tools": unusable, "tool_choice": {"type": "none"}}
    return {}


def _messages(prompt: str, backend: Backend, turns: list[Turn]) -> list[Json]:
    messages: list[Json] = [{"role": "user", "content": [{"type": "text", "text": prompt}]}]
    for turn in turns:
        if messages[-1]["role"] == "user":  # otherwise this goes on with a paused turn
            messages.append({"role": "assistant", "content": []})
        messages[-1]["content"] += _said(turn)
        if turn.calls:
            messages.append({"role": "user", "content": [_result(call) for call in turn.calls]})
    if cache := backend.cache:
        # The prompt serves the job's next run, the last request's end is read now, and this one's end is written.
        ours = [message for message in messages if message["role"] == "user"]
        for message in (ours[0], *ours[-2:]):
            message["content"][-1]["cache_control"] = {"type": "ephemeral"} | ({"ttl": "1h"} if cache == "1h" else {})
    return messages


def _said(turn: Turn) -> list[Json]:
    """A backend's own blocks go back whole and in their order. The API refuses a text block that is blank."""
    blocks = turn.echo.get("content") or [
        {"type": "text", "text": turn.text},
        *[{"type": "tool_use"}] * len(turn.calls),
    ]
    uses = ({"id": call.id, "name": call.name, "input": msgspec.Raw(call.arguments)} for call in turn.calls)
    return [
        block | next(uses) if block["type"] == "tool_use" else block
        for block in blocks
        if block["type"] != "text" or block["text"].strip()
    ]


def _result(call: Call) -> Json:
    content = call.result if call.result.strip() else "(no output)"
    return {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": call.failed}


API = Api(_request, EventAssembler)
