"""A stand-in for Claude Code, and the lines that it prints."""

import json
import sys

from tests.support import player


def backend(folder, *steps, name="claude"):
    args = json.dumps(player.arguments(folder, name, steps))
    return f'[backends.{name}]\nkind = "claude-cli"\nexecutable = "{sys.executable}"\nargs = {args}\n'


def invocation(folder, name="claude"):
    return player.invocation(folder, name)


def tool_use(call, command, *, name="Bash", message="msg_1", parent=None):
    block = {"type": "tool_use", "id": call, "name": name, "input": {"command": command}}
    return {"type": "assistant", "message": {"id": message, "content": [block]}, "parent_tool_use_id": parent}


def tool_result(call, content):
    block = {"type": "tool_result", "tool_use_id": call, "content": content}
    return {"type": "user", "message": {"role": "user", "content": [block]}}


def heartbeat(call):
    return {"type": "tool_progress", "tool_use_id": f"{call}-heartbeat-0", "parent_tool_use_id": call}


def stream(kind, **fields):
    return {"type": "stream_event", "event": {"type": kind, **fields}}


def result(text, **fields):
    return {"type": "result", "subtype": "success", "is_error": False, "result": text} | fields
