"""A stand-in for Codex, and the lines that it prints. An answer is `message(text), completed()`."""

import shlex
import sys

from tests.support import player


def backend(folder, *steps, name="codex"):
    program = folder / f"{name}.sh"
    program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, *player.arguments(folder, name, steps)])} "$@"\n')
    program.chmod(0o755)
    return f'[backends.{name}]\nkind = "codex-cli"\nexecutable = "{program}"\n'


def invocation(folder, name="codex"):
    return player.invocation(folder, name)


def item(phase, kind, id="item_0", **fields):
    return {"type": f"item.{phase}", "item": {"id": id, "type": kind, **fields}}


def message(text):
    return item("completed", "agent_message", text=text)


def reasoning(text):
    return item("completed", "reasoning", text=text)


def command_started(call, command):
    return item("started", "command_execution", call, command=command, exit_code=None, status="in_progress")


def command_ended(call, output, exit_code=0):
    status = "failed" if exit_code else "completed"
    return item("completed", "command_execution", call, aggregated_output=output, exit_code=exit_code, status=status)


def error(text):
    """Prose, after which the turn may go on."""
    return {"type": "error", "message": text}


def completed(**usage):
    return {"type": "turn.completed", "usage": {"input_tokens": 10, "output_tokens": 3} | usage}


def failed(text):
    """The text for an HTTP error is like "unexpected status 401 Unauthorized: …"."""
    return {"type": "turn.failed", "error": {"message": text}}
