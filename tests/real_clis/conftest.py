"""The real Claude Code and Codex, with an empty home, a fake key and nowhere to go but the mock."""

import json
import os
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator.config.loader import load_fleet
from orchestrator.runtime.local import perform
from tests.real_clis.mock import KEY, Calls, Mock

INSTALLED = Path(__file__).parents[2] / ".tools/clis/node_modules/.bin"


class Cli:
    def __init__(self, folder, mock):
        self.folder, self.mock, self.home = folder, mock, folder / "home"

    def store(self, name, text):
        (self.home / name).parent.mkdir(exist_ok=True)
        (self.home / name).write_text(text)

    def play(self, *turns, job="", args=(), key=True):
        self.mock.turns = turns
        (self.folder / "f.toml").write_text(
            f'[backends.cli]\nkind = "{self.name}-cli"\nexecutable = "{INSTALLED / self.name}"\n'
            f"args = {json.dumps(args)}\n{self.keys()}\n"
            + 'api_key_env = "MOCK_KEY"\n' * key
            + f'[jobs.j]\nprompt = "Check."\nbackends = ["cli"]\nretries = 0\nlimits.hard = 60\n{job}'
        )
        return perform(load_fleet(self.folder / "f.toml").jobs["j"], lambda *_: None)


class Claude(Cli):
    name = "claude"

    def keys(self):
        return f'env = {{ ANTHROPIC_BASE_URL = "{self.mock.url}", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1" }}'

    def shell(self, command):
        return Calls("Bash", {"command": command})

    def served(self, name):
        return Calls(f"mcp__headway__{name}")


class Codex(Cli):
    name = "codex"
    model = 'model = "mock"'  # one that it does not know is offered plain functions

    def keys(self):
        return f'{self.model}\nenv.OPENAI_BASE_URL = "{self.mock.url}/v1"'

    def shell(self, command):
        return Calls("exec_command", {"cmd": command})

    def served(self, name):
        return Calls(name, namespace="mcp__headway")


@pytest.fixture
def mock(tmp_path, monkeypatch):
    if not all((INSTALLED / name).exists() for name in ("claude", "codex")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the CLIs are missing; run scripts/install-clis.sh")
    for name in os.environ.keys() - {"PATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    with closing(Mock()) as server:
        for name in ("HOME", "TMPDIR"):
            (folder := tmp_path / name.lower()).mkdir()
            monkeypatch.setenv(name, str(folder))
        for name, value in {"MOCK_KEY": KEY, "HTTP_PROXY": server.url, "HTTPS_PROXY": server.url}.items():
            monkeypatch.setenv(name, value)
        yield server
    assert server.elsewhere == [], "the CLI tried another address than the mock's"


@pytest.fixture
def claude(tmp_path, mock):
    return Claude(tmp_path, mock)


@pytest.fixture
def codex(tmp_path, mock):
    return Codex(tmp_path, mock)


@pytest.fixture(params=["claude", "codex"])
def cli(request):
    return request.getfixturevalue(request.param)
