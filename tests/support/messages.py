"""A Messages server on loopback. Its models follow scripts, as those of `provider` do, and it is strict."""

import itertools
import json
import re

from tests.support.provider import Provider, Status


def event(kind, /, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def start(**usage):
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    usage = {"input_tokens": 10, "output_tokens": 1} | usage
    return event("message_start", message=message | {"stop_reason": None, "stop_sequence": None, "usage": usage})


def begin(index, kind, **fields):
    return event("content_block_start", index=index, content_block={"type": kind, **fields})


def delta(index, kind, **fields):
    return event("content_block_delta", index=index, delta={"type": f"{kind}_delta", **fields})


def stop(reason, output_tokens=3, **more):
    ending = {"stop_reason": reason, "stop_sequence": None, **more}
    return event("message_delta", delta=ending, usage={"output_tokens": output_tokens})


def error(kind, message="no"):
    return {"type": "error", "error": {"type": kind, "message": message}}


PING, END = event("ping"), event("message_stop")

# A block is a function from its index to its steps. `meanwhile` is played once it has begun.


def text(said, meanwhile=()):
    return lambda index: [begin(index, "text", text=""), *meanwhile, delta(index, "text", text=said)]


def thinking(thought, signature, meanwhile=()):
    return lambda index: [
        begin(index, "thinking", thinking="", signature=""),
        *meanwhile,
        delta(index, "thinking", thinking=thought),
        delta(index, "signature", signature=signature),
    ]


def tool_use(name, arguments, meanwhile=(), id="toolu_01", kind="tool_use"):
    written = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return lambda index: [
        begin(index, kind, id=id, name=name, input={}),
        *meanwhile,
        *(delta(index, "input_json", partial_json=part) for part in ("", written[:3], written[3:])),
    ]


def whole(kind, **fields):
    return lambda index: [begin(index, kind, **fields)]


def reply(*blocks, reason="end_turn", **usage):
    steps = [step for at, block in enumerate(blocks) for step in (*block(at), event("content_block_stop", index=at))]
    return [start(**usage), PING, *steps, stop(reason), END]


def says(said):
    return reply(text(said))


def calls(name, /, **arguments):
    return reply(tool_use(name, arguments), reason="tool_use")


KEEPALIVES = [PING, b": still here\n\n", b"data:\n\n", start(), delta(0, "text", text=""), stop(None, output_tokens=1)]


def pings():
    return itertools.cycle([PING, 0.05])


def _faults(request):
    body, asked = request.body, []
    if "anthropic-version" not in request.headers or not body.get("max_tokens"):
        yield "anthropic-version and max_tokens are required"
    if json.dumps(body).count('"cache_control"') > 4:
        yield "a maximum of 4 blocks with cache_control may be provided"
    for role, message in zip(itertools.cycle(["user", "assistant"]), body["messages"]):
        blocks = message["content"]
        if message["role"] != role or not blocks:
            yield "roles must alternate, and content must not be empty"
        if [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"] != asked:
            yield "each tool_use must have its tool_result in the next message"
        uses = [block for block in blocks if block["type"] == "tool_use"]
        asked = [use["id"] for use in uses]
        for use in uses:
            if not all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", use[key]) for key in ("id", "name")):
                yield "a tool_use has an id or a name that does not match the pattern"
            if not isinstance(use["input"], dict) or not body.get("tools"):
                yield "a tool_use needs an object as its input, and tools to be defined"
        if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            yield "text content blocks must contain non-whitespace text"


class Messages(Provider):
    kind, path = "anthropic", "/v1/messages"

    def objection(self, request):
        return next((Status(400, error("invalid_request_error", fault)) for fault in _faults(request)), None)
