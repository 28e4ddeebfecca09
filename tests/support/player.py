"""The program behind the stand-ins for agent CLIs. It plays the steps in the file that its first argument names.

A step is seconds to pause, one of the orders in `play`, or else a line to print.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path


def arguments(folder, name, steps):
    """Those with which Python plays the steps."""
    script = folder / f"{name}.steps.json"
    script.write_text(json.dumps(steps))
    return ["-S", __file__, str(script)]


def invocation(folder, name):
    return json.loads((folder / f"{name}.steps.seen").read_text())


def post(url, body, headers):
    import urllib.request

    return json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)))


def pass_gate(call):
    """Asks the PreToolUse hook, as Claude Code does before each call."""
    hook = json.loads(sys.argv[sys.argv.index("--settings") + 1])["hooks"]["PreToolUse"][0]["hooks"][0]
    headers = {name: os.path.expandvars(value) for name, value in hook["headers"].items()}
    Path("at-gate").touch()
    assert post(hook["url"], {"tool_use_id": call, "tool_name": "Bash", "tool_input": {}}, headers) == {}


def call_served(name, arguments):
    """Calls a tool that Headway serves, and waits for its result."""
    url = re.search(r"http://127.0.0.1:\d+/mcp", " ".join(sys.argv))[0]
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    post(url, call, {"Authorization": f"Bearer {os.environ['HEADWAY_TOOL_TOKEN']}"})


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
        elif "served" in step:
            call_served(step["served"], step.get("arguments", {}))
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
