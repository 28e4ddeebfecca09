"""A stand-in for Claude Code. As a program, it plays the steps in the file that its first argument names."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def backend(folder, *steps, name="claude"):
    script = folder / f"{name}.steps.json"
    script.write_text(json.dumps(steps))
    args = json.dumps(["-S", __file__, str(script)])
    return f'[backends.{name}]\nkind = "claude-cli"\nexecutable = "{sys.executable}"\nargs = {args}\n'


def invocation(folder, name="claude"):
    return json.loads((folder / f"{name}.steps.seen").read_text())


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


def pass_gate(call):
    """Asks the PreToolUse hook, as the real CLI does before each call."""
    import urllib.request

    hook = json.loads(sys.argv[sys.argv.index("--settings") + 1])["hooks"]["PreToolUse"][0]["hooks"][0]
    intent = json.dumps({"tool_use_id": call, "tool_name": "Bash", "tool_input": {}}).encode()
    headers = {name: os.path.expandvars(value) for name, value in hook["headers"].items()}
    Path("at-gate").touch()
    assert json.load(urllib.request.urlopen(urllib.request.Request(hook["url"], intent, headers))) == {}


def play(steps):
    for step in steps:
        if isinstance(step, int | float):
            time.sleep(step)
        elif "spawn" in step:  # in a session of its own, as the real CLI does
            subprocess.Popen(step["spawn"], shell=True, start_new_session=True)
        elif "wait_for" in step:
            while not Path(step["wait_for"]).exists():
                time.sleep(0.02)
        elif "gate" in step:
            pass_gate(step["gate"])
        elif "for_ever" in step:
            while True:
                play([*step["for_ever"], 0.05])
        elif "exit" in step:
            print(step["stderr"], file=sys.stderr)
            sys.exit(step["exit"])
        else:
            print(json.dumps(step), flush=True)


if __name__ == "__main__":
    script = Path(sys.argv[1])
    seen = {"argv": sys.argv[2:], "env": dict(os.environ), "prompt": sys.stdin.read(), "pid": os.getpid()}
    script.with_suffix(".seen").write_text(json.dumps(seen))
    play(json.loads(script.read_text()))
