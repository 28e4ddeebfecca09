"""Claude Code, run as a program: its arguments and its environment."""

import json
from pathlib import Path

from orchestrator.backends import cli, tool_server
from orchestrator.backends.claude_lines import ClaudeReader
from orchestrator.backends.context import Context
from orchestrator.config.schema import SHELL

_OWN_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CONFIG_DIR",
)
# Its own retries and backgrounding would spend minutes before Headway could fail over.
_SWITCHES = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_ENV_FILE": str(Path(__file__).with_name("claude_shell.sh")),
    # Headway bounds the tools that it serves, and a child job may take as long as the run.
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": str(cli.NEVER * 1000),
    "MCP_TOOL_TIMEOUT": str(cli.NEVER * 1000),
}


async def run(context: Context) -> str:
    reader = ClaudeReader(context)
    bound = str(round(context.watch.limits.tool_bound(SHELL) * 1000))
    async with tool_server.serve(context, tool_server.Hooks(reader.calling)) as server:
        env = _SWITCHES | {"BASH_DEFAULT_TIMEOUT_MS": bound, "BASH_MAX_TIMEOUT_MS": bound}
        env |= cli.environment(context, server, _OWN_VARIABLES, "ANTHROPIC_API_KEY")
        return await cli.attend(context, reader, _arguments(context, server), env)


def _arguments(context: Context, server: tool_server.Address) -> list[str]:
    backend, job, own = context.backend, context.job, cli.own_arguments(context)
    shell = ["Bash"] if job.shell else []
    served = [f"mcp__{tool_server.SERVER_NAME}"] if job.has_served_tools else []
    argv = [*own, "-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]
    argv += ["--no-session-persistence", "--strict-mcp-config", "--max-turns", str(context.meter.turns_left())]
    if (cost := context.meter.cost_left()) is not None:
        argv += ["--max-budget-usd", f"{cost:.6g}"]
    call_back = {"type": "http", "headers": {"Authorization": f"Bearer ${{{cli.TOKEN}}}"}}
    # A hook that times out lets the call through, so this one outlasts the attempt.
    gate = call_back | {"url": f"{server.url}/gate", "allowedEnvVars": [cli.TOKEN], "timeout": cli.NEVER}
    settings = json.dumps({"hooks": {"PreToolUse": [{"hooks": [gate]}]}})
    unless_given = {"--permission-mode": "dontAsk", "--tools": ",".join(shell), "--settings": settings}
    if backend.model:
        unless_given["--model"] = context.environment.expand(backend.model)
    for option, value in unless_given.items():
        if not any(word.partition("=")[0] == option for word in own):
            argv += [option, value]
    if allowed := shell + served:
        argv += ["--allowedTools", ",".join(allowed)]
    if served:
        servers = {tool_server.SERVER_NAME: call_back | {"url": f"{server.url}/mcp"}}
        argv += ["--mcp-config", json.dumps({"mcpServers": servers})]
    return argv
