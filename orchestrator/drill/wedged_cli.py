"""Plays an agent CLI whose shell command hangs while the CLI sends heartbeats. It runs as a script."""

import json
import subprocess
import time
from pathlib import Path

if __name__ == "__main__":
    call = {"type": "tool_use", "id": "call", "name": "Bash", "input": {"command": "ssh web1 uptime"}}
    print(json.dumps({"type": "assistant", "message": {"id": "message", "content": [call]}}), flush=True)
    hung = subprocess.Popen(["sleep", "600"], start_new_session=True)  # stands in for the ssh
    Path("hung.pid").write_text(str(hung.pid))
    while True:
        time.sleep(0.2)
        print(json.dumps({"type": "tool_progress", "parent_tool_use_id": "call", "heartbeat": True}), flush=True)
