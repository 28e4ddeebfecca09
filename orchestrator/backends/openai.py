"""Any OpenAI-compatible chat-completions server, with Headway running the tool loop."""

from collections.abc import Iterator
from typing import Any

from orchestrator.backends import http
from orchestrator.backends.context import Context
from orchestrator.backends.history import Turn
from orchestrator.backends.model_call import Api
from orchestrator.backends.openai_chunks import ChunkAssembler
from orchestrator.config.backend import Backend
from orchestrator.tools.toolbox import Description

# Gemini refuses a call that it has not signed, unless the call bears this word in place of a signature.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


def _request(context: Context, backend: Backend, turns: list[Turn], tools: list[Description]) -> http.Request:
    environment = context.environment
    headers = {"Authorization": f"Bearer {environment.key(backend.api_key_env)}"} if backend.api_key_env else {}
    model = environment.expand(backend.model or "")
    body = {
        "model": model,
        "messages": [{"role": "user", "content": context.prompt}, *_messages(turns, model)],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if tools:
        body["tools"] = [{"type": "function", "function": tool._asdict()} for tool in tools]
    return http.Request("/chat/completions", headers, body)


def _messages(turns: list[Turn], model: str) -> Iterator[dict[str, Any]]:
    for turn in turns:
        mark = _UNSIGNED if "gemini" in model.lower() and not turn.own else {}
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            | (call.echo or mark)
            for call in turn.calls
        ]
        yield {"role": "assistant", "content": turn.text or None, "tool_calls": calls} | turn.echo
        for call in turn.calls:
            yield {"role": "tool", "tool_call_id": call.id, "content": call.result}


API = Api(_request, ChunkAssembler)
