"""An MCP server on stdio whose one tool never returns."""

import json
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "hung", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "hang", "inputSchema": {"type": "object"}}]},
}

for line in sys.stdin:
    request = json.loads(line)
    if "id" in request and request["method"] != "tools/call":
        result = RESULTS.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
