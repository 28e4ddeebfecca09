import json

import pytest

from orchestrator.config.loader import load_fleet
from orchestrator.errors import BadInput
from orchestrator.tools.arguments import BadCall, argv
from orchestrator.tools.toolbox import describe

GOOD = {"host": "web1", "lines": 5, "word": "a b; $(c) {host}", "unit": "-x"}


@pytest.fixture
def job(tmp_path):
    (tmp_path / "f.toml").write_text("""
backends.c.kind = "claude-cli"
jobs.j = { prompt = "p", backends = ["c"], tools = ["logs"] }
[tools.logs]
command = ["./logs.sh", "{host}", "{lines}", "{word}", "--", "{unit}"]
parameters.host = { enum = ["web1", "web2"] }
parameters.lines = { type = "integer", maximum = 100 }
parameters.word = {}
parameters.unit = { pattern = "[a-z-]+" }
""")
    return load_fleet(tmp_path / "f.toml").jobs["j"]


def test_each_value_becomes_exactly_one_argument(job, tmp_path):
    expected = [f"{tmp_path}/logs.sh", "web1", "5", "a b; $(c) {host}", "--", "-x"]
    assert argv(job, "logs", json.dumps(GOOD)) == expected


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"host": "web3"}, "must be one of"),
        ({"lines": True}, "must be of type integer"),
        ({"lines": 101}, "at most 100"),
        ({"word": "--delete"}, "must not start with a dash"),
        ({"word": "a\0"}, "NUL"),
        ({"unit": "a b"}, "must match"),
    ],
)
def test_a_value_outside_its_parameter_is_refused(job, wrong, message):
    with pytest.raises(BadCall, match=message):
        argv(job, "logs", json.dumps(GOOD | wrong))


def test_a_job_has_no_shell_unless_it_lists_one(job):
    assert [tool.name for tool in describe(job)] == ["logs"]


def tool(tmp_path, command, parameter="{}"):
    (tmp_path / "f.toml").write_text(
        f'backends.c.kind = "claude-cli"\njobs.j = {{ prompt = "p", backends = ["c"], tools = ["t"] }}\n'
        f"tools.t = {{ command = {json.dumps(command)}, parameters.x = {parameter} }}"
    )
    return load_fleet(tmp_path / "f.toml").jobs["j"]


@pytest.mark.parametrize(
    ("command", "value"),
    [(["uv", "run", "--", "git", "log", "{x}"], "--output=f"), (["/usr/bin/ssh", "web1", "cat", "{x}"], "a; b")],
)
def test_a_value_cannot_become_an_option_behind_a_wrapper_or_syntax_behind_ssh(tmp_path, command, value):
    job = tool(tmp_path, command)
    assert argv(job, "t", '{"x": "a/b.txt"}')[-1] == "a/b.txt"
    with pytest.raises(BadCall):
        argv(job, "t", json.dumps({"x": value}))


def test_a_value_can_be_a_script_s_data_but_not_the_script(tmp_path):
    assert argv(tool(tmp_path, ["sh", "-c", 'echo "$1"', "sh", "{x}"]), "t", '{"x": "a; b"}')[-1] == "a; b"
    with pytest.raises(BadInput, match="would write the script itself"):
        tool(tmp_path, ["sudo", "bash", "-lc", "{x}"])


def test_bounds_hold_without_a_type(tmp_path):
    job = tool(tmp_path, ["tail", "-n", "{x}"], "{ minimum = -5, maximum = 100 }")
    assert describe(job)[0].parameters["properties"]["x"]["type"] == "number"
    assert argv(job, "t", '{"x": -5}')[-1] == "-5"
    for value in (101, "101", "--follow"):
        with pytest.raises(BadCall):
            argv(job, "t", json.dumps({"x": value}))


def test_bounds_on_a_text_are_refused(tmp_path):
    with pytest.raises(BadInput, match=r"parameters\.x\.type: minimum and maximum bound only numbers"):
        tool(tmp_path, ["tail", "-n", "{x}"], '{ type = "string", minimum = -5 }')
