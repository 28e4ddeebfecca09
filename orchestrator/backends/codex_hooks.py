"""The settings that make Codex tell the tool server of each command and patch, and wait for its answer.

Codex runs a hook only if it is given the hash of its definition as trusted. Its flag for doing without would also
run the hooks that the user has not approved. A version that hashes otherwise skips ours.
"""

from hashlib import sha256

import msgspec

from orchestrator.backends import cli, tool_server
from orchestrator.backends.codex_config import Table

_FIELDS = ("tool_use_id", "tool_name", "tool_input")
_EVENTS = (
    ("PreToolUse", "pre_tool_use", tool_server.BEFORE, _FIELDS),
    ("PostToolUse", "post_tool_use", tool_server.AFTER, (*_FIELDS, "tool_response")),
)


def settings() -> Table:
    hooks: Table = {}
    trust: Table = {}
    for event, label, tool, fields in _EVENTS:
        handler = {
            "type": "mcp_tool",
            "server": tool_server.SERVER_NAME,
            "tool": tool,
            "input": {field: f"${{{field}}}" for field in fields},
            "timeout": cli.NEVER,  # a hook that times out lets the call through
        }
        group = {"matcher": "Bash|apply_patch", "hooks": [handler]}
        digest = sha256(msgspec.json.encode(group | {"event_name": label}, order="sorted")).hexdigest()
        hooks[f"hooks.{event}"] = [group]
        trust[f"/<session-flags>/config.toml:{label}:0:0"] = {"trusted_hash": f"sha256:{digest}"}
    return hooks | {"hooks.state": trust}
