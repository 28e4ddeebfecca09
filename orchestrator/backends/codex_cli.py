"""Codex, run as a program: its arguments and its environment."""

import asyncio
from collections.abc import Iterable
from urllib.parse import urlsplit

import tomlkit

from orchestrator.backends import cli, codex_hooks, tool_server
from orchestrator.backends.codex_config import Config, Table
from orchestrator.backends.codex_lines import CodexReader
from orchestrator.backends.context import Context
from orchestrator.core.reasons import Failure, Reason

_KEY = "CODEX_API_KEY"
_CREDENTIALS = (_KEY, "CODEX_ACCESS_TOKEN")
_OWN_VARIABLES = (*_CREDENTIALS, "CODEX_HOME", "CODEX_CA_CERTIFICATE", "OPENAI_ORGANIZATION", "OPENAI_PROJECT")
_UNCHANGEABLE_PROVIDERS = ("amazon-bedrock", "lmstudio", "ollama")
# Its own retries would spend minutes before Headway could fail over.
_NO_RETRIES = {"request_max_retries": 0, "stream_max_retries": 0, "stream_idle_timeout_ms": cli.NEVER * 1000}
# Tools that no job has listed, traffic that is not for the model, and a copy of its environment on disk.
_FEATURES_OFF = (
    "api_key_model_discovery",
    "apps",
    "browser_use",
    "computer_use",
    "goals",
    "image_generation",
    "memories",
    "plugins",
    "shell_snapshot",
    "sleep_tool",
    "tool_suggest",
    "unbounded_connection_retries",
    "unified_exec_tty",  # what the model types into a terminal passes no hook
    "view_image",
)
_SWITCHES = {
    "approval_policy": "never",  # nobody is there to ask, so what the sandbox refuses stays refused
    "agents.enabled": False,
    "analytics.enabled": False,
    "tools.experimental_request_user_input.enabled": False,
    "web_search": "disabled",
} | {f"features.{name}": False for name in _FEATURES_OFF}


async def run(context: Context) -> str:
    context.meter.turns_left()
    context.watch.expects_silence = True  # it prints nothing while the model streams
    own, reader = cli.own_arguments(context), CodexReader(context)
    async with tool_server.serve(context, tool_server.Hooks(reader.calling, reader.returned)) as server:
        env = cli.environment(context, server, _OWN_VARIABLES, _KEY)
        config = await asyncio.to_thread(Config, context.job.workdir, env, own)
        # Only its files say which variables the provider needs.
        provider = config.text("model_provider") or "openai"
        key = config.text("model_providers", provider, "env_key") or _KEY
        secrets = [key, *map(str, config.table("model_providers", provider, "env_http_headers").values())]
        env = cli.environment(context, server, [*_OWN_VARIABLES, *secrets], key)
        hidden = [name for name in (*_CREDENTIALS, *secrets, cli.TOKEN) if name in env]
        # Of two settings, the later wins.
        arguments = ["exec", "--json", "--skip-git-repo-check", "--ephemeral"]
        arguments += _options(_defaults(context, config, server, hidden))
        arguments += [*own, *_options(_without_retries(provider, config, env, own)), "-"]
        try:
            return await cli.attend(context, reader, arguments, env)
        finally:
            if usage := reader.usage():
                context.meter.spend(usage)


def _defaults(context: Context, config: Config, server: tool_server.Address, hidden: Iterable[str]) -> Table:
    """What `args` may override. The `hidden` variables are kept from its shell."""
    job, model = context.job, context.backend.model
    # The user's servers are turned off. An entry needs a transport even if Codex does not load its file.
    servers: Table = {
        name: {"enabled": False} | ({"url": server.url} if "url" in its else {"command": "false"})
        for name, its in config.servers.items()
    }
    if job.has_served_tools or job.shell:
        servers[tool_server.SERVER_NAME] = {
            "url": f"{server.url}/mcp",
            "bearer_token_env_var": cli.TOKEN,
            "enabled": True,
            "required": True,
            "default_tools_approval_mode": "approve",  # the job has listed them
            "tool_timeout_sec": cli.NEVER,
        }
    settings: Table = _SWITCHES | {
        "sandbox_mode": "workspace-write" if job.shell else "read-only",
        "features.shell_tool": job.shell,
        "shell_environment_policy.set": dict.fromkeys(hidden, ""),
        "mcp_servers": servers,
    }
    settings |= codex_hooks.settings() if job.shell else {}
    return settings | ({"model": context.environment.expand(model)} if model else {})


def _without_retries(provider: str, config: Config, env: dict[str, str], own: list[str]) -> Table:
    if provider in _UNCHANGEABLE_PROVIDERS or "--oss" in own:
        return {}
    if provider != "openai":
        return {f"model_providers.{provider}.{key}": value for key, value in _NO_RETRIES.items()}
    # Codex lets nobody change its built-in provider. This copy uses the same login, and the address that goes with it.
    copy: Table = _NO_RETRIES | {
        "name": "OpenAI",
        "requires_openai_auth": True,
        "env_http_headers": {"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"},
    }
    if url := env.get("OPENAI_BASE_URL") or config.text("openai_base_url"):
        if "?" in url or "@" in urlsplit(url).netloc:
            raise Failure(
                Reason.SETUP,
                "Codex's base URL holds a login or a query, which other users could read among its arguments; "
                "put it in a model_providers entry of Codex's config.toml",
            )
        copy["base_url"] = url
    return {"model_provider": "headway", "model_providers.headway": copy}


def _options(settings: Table) -> list[str]:
    return [word for key, value in settings.items() for word in ("--config", f"{key}={_inline(value)}")]


def _inline(value: object) -> str:
    """Within an array, tables and arrays of tables are written on one line."""
    array = tomlkit.array()
    array.append(value)
    return array.as_string()[1:-1]
