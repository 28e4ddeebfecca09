import json

import pytest

from orchestrator.cli import common, render, terminal

ROWS = [("日本", ("failed", "red"), "a note that runs over the edge"), ("a\x1b[2J", "[bold]", "")]


def test_a_pipe_gets_whole_rows_in_columns_whatever_their_characters(capsys):
    render.show(*render.table(("JOB", "STATE", "NOTE"), ROWS))

    assert capsys.readouterr().out.splitlines() == [
        "JOB       STATE   NOTE",
        "日本      failed  a note that runs over the edge",
        r"a\x1b[2J  [bold]",
    ]


@pytest.mark.parametrize(
    ("width", "first", "second"),
    [
        (24, "日本      \x1b[31mfailed  \x1b[0ma not…", r"a\x1b[2J  [bold]  "),
        (16, "日本      \x1b[31mfaile…\x1b[0m", r"a\x1b[2J  [bold]"),
    ],
)
def test_a_terminal_gets_colours_and_cut_rows_but_whole_sentences(capsys, monkeypatch, width, first, second):
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": str(width)}.items():
        monkeypatch.setenv(name, value)

    terminal.show([*render.table(("JOB", "STATE", "NOTE"), ROWS), render.line("word " * 9)])

    assert capsys.readouterr().out.splitlines()[1:] == [first, second, "word " * 9]


def test_json_is_ascii_and_reads_back_unchanged(capsys):
    value = {"output": 'é 😀 \x1b \x7f \x9b \u202e \\é "'}

    common.print_json(value, indent=0)

    printed = capsys.readouterr().out.removesuffix("\n")
    assert (printed.isascii(), printed.isprintable(), json.loads(printed)) == (True, True, value)
