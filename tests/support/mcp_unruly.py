"""A stdio MCP server that does what the SDK would not let one do. Its argument is its pages of tool names, as JSON."""

import json
import os
import signal
import sys
import time
from pathlib import Path

PAGES = json.loads(sys.argv[1])
NEW = "NEW" in os.environ  # it speaks only the protocol of 2026
LATER = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if NEW else {}
RESULTS = {
    "media": {
        "content": [
            {"type": "image", "data": "AAAA", "mimeType": "image/png"},
            {"type": "resource_link", "name": "log", "uri": "file:///log"},
            {"type": "resource", "resource": {"uri": "file:///note", "text": "inside"}},
            {"type": "resource", "resource": {"uri": "file:///blob", "blob": "AAAA"}},
        ]
    },
    "structured": {"content": [], "structuredContent": {"ok": "sí"}},
    "refuses": {"content": [{"type": "text", "text": "no"}], "isError": True},
    "malformed": {"content": 7},
    "half": {"content": [{"type": "text", "text": "cut \ud83d"}]},
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def call(name):
    if name == "crash":
        sys.exit("out of cheese")
    if name == "noisy":
        sys.stderr.write("x" * 20_000_000)
        sys.stdout.buffer.write(b'hello\n\xff\n{"level": 1}\n' * 1000 + b"Loading...")
    if name == "stubborn":
        signal.signal(signal.SIGTERM, lambda *_: Path("termed").touch() or time.sleep(0.3) or os._exit(0))
    if name in ("hang", "stubborn"):
        Path("hanging").touch()
        time.sleep(600)
    if name == "sample":
        send(id="s", method="sampling/createMessage", params={"messages": [], "maxTokens": 1})
        name = json.loads(input())["error"]["message"]
    while name == "endless":
        sys.stdout.write("x" * 2**16)
    while name == "pester":
        send(id=time.time_ns(), method="ping")
    return RESULTS.get(name) or {"content": [{"type": "text", "text": name}]}


def page(cursor):
    """A page of null leads back to the first."""
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in PAGES[cursor] or ()]
    following = 0 if PAGES[cursor] is None else cursor + 1
    return {"tools": tools} | ({"nextCursor": str(following)} if following < len(PAGES) else {})


with Path("pids").open("a") as file:
    print(os.getpid(), file=file)
for line in sys.stdin:
    match request := json.loads(line):
        case {"method": "server/discover"} if not NEW:
            sys.exit("older SDKs crash on a method that they do not know")
        case {"method": "server/discover"}:
            send(id=request["id"], result=LATER | {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
        case {"method": "initialize"} if not NEW:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "unruly", "version": "1"}}
            send(id=request["id"], result=about | {"protocolVersion": "2025-06-18"})
        case {"method": "tools/list"}:
            send(id=request["id"], result=LATER | page(int(request.get("params", {}).get("cursor", 0))))
        case {"method": "tools/call", "params": {"name": "rambles"}}:
            send(id=request["id"], error={"code": 1, "message": "x" * 1985 + os.environ["K"] + "x" * 100})
        case {"method": "tools/call"}:
            send(id=request["id"], result=LATER | call(request["params"]["name"]))
        case {"id": _}:
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})
Path("goodbye").touch()
