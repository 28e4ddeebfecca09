"""OpenClaw's `provider/model` names as backends."""

import re

from orchestrator.importers.draft import Draft, JobDraft, Names
from orchestrator.importers.variables import literal

_CLAUDE_PROVIDERS = {"anthropic", "claude-cli"}
_CLAUDE_ALIASES = re.compile(r"opus|sonnet|haiku|claude-.*")
# Providers with an OpenAI-compatible endpoint, and the variable that holds their key.
_ENDPOINTS = {
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "google": ("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
}


class Models:
    def __init__(self, draft: Draft, default: str | None) -> None:
        self._draft = draft
        self._default = default or ""
        self._names = Names()
        self._backends: dict[str, str] = {}

    def backends(self, job: JobDraft, model: str, fallbacks: list[str]) -> list[str]:
        """The job's backends in failover order. Each is added to the draft when it is first used."""
        first = model.strip() or self._default.strip()
        chain = dict.fromkeys([first, *filter(None, map(str.strip, fallbacks))])
        for written in chain:
            table = self._table(job, written)
            if written not in self._backends:
                self._backends[written] = self._names.unique(self._draft.name_for(written or "openclaw-default"))
                self._draft.backends[self._backends[written]] = table
        return [self._backends[written] for written in chain]

    def _table(self, job: JobDraft, written: str) -> dict[str, str]:
        if not written:
            job.decisions.append(
                "Used OpenClaw's default model, which the export does not name; Claude Code stands in. "
                "Choose a backend, or import with --model PROVIDER/MODEL."
            )
            return {"kind": "claude-cli"}
        provider, _, model = written.partition("/")
        provider, model = (provider.lower(), model) if model else ("", written)
        model = literal(model)
        if provider in _CLAUDE_PROVIDERS or (not provider and _CLAUDE_ALIASES.fullmatch(model)):
            self._draft.note("Anthropic's models run through Claude Code, which each worker needs, logged in.")
            return {"kind": "claude-cli", "model": model}
        if provider in _ENDPOINTS:
            url, key = _ENDPOINTS[provider]
            self._draft.note(f"The export holds no keys or addresses: {provider} is {url}, and needs {key} in .env.")
            return {"kind": "openai", "base_url": url, "model": model, "api_key_env": key}
        variable = "_".join([*re.findall(r"[A-Z][A-Z0-9]*", provider.upper()), "BASE_URL"] if provider else ["LLM_URL"])
        job.decisions.append(
            f'The export does not say where "{written}" is served. Set base_url in its backend, or {variable} '
            "in .env, and add api_key_env if it needs a key."
        )
        return {"kind": "openai", "base_url": f"${{{variable}}}", "model": model}
