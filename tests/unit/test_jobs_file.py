import subprocess
from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.config.limits import resolve
from orchestrator.config.loader import LARGEST_FILE, load_fleet
from orchestrator.config.templates import expand, fill_shell
from orchestrator.errors import BadInput

API = '[backends.api]\nkind = "openai"\nbase_url = "https://llm.example.com/v1"\nmodel = "m"\n'
AGENT = '[jobs.j]\nprompt = "p"\nbackends = ["api"]\n'
COMMAND = '[jobs.j]\ncommand = "true"\n'


@pytest.fixture
def load(tmp_path):
    def read(text):
        (tmp_path / "jobs.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_fleet(tmp_path / "jobs.toml")

    return read


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COMMAND + 'evry = "1m"', 'jobs.j.evry: unknown key; did you mean "every"?'),
        (COMMAND + "limits = { idel = 3 }", 'jobs.j.limits.idel: unknown key; did you mean "idle"?'),
        (COMMAND + 'every = "soon"', "jobs.j.every: 'soon' is not a duration; write"),
        (COMMAND + "every = 0", "jobs.j.every: 0 is too short"),
        (COMMAND + "every = true", "jobs.j.every: True is not a duration"),
        (COMMAND + 'every = 5\ncron = "@daily"', "jobs.j.every: cannot be set together with cron"),
        (COMMAND + 'cron = "61 * * * *"', "is not a cron expression (bad minute)"),
        (COMMAND + 'cron = "0 0 */100 * MON#4"', "never fires"),
        (COMMAND + 'cron = "@reboot"', "is not a known macro"),
        (COMMAND + 'timezone = "Berlin"', "jobs.j.timezone: 'Berlin' is not a time zone"),
        (COMMAND + 'overlap = "never"', "jobs.j.overlap: must be 'skip', 'queue', 'replace' or 'allow'"),
        (COMMAND + 'lane = "cron/x"', 'jobs.j.lane: "cron/x" has no slots under [lanes]'),
        ('[defaults]\nlane = "x"\n' + COMMAND, "defaults.lane:"),
        (COMMAND + 'queue = "monitor"', "kept for the monitor task"),
        (COMMAND + 'tools = ["shell"]', "jobs.j.tools: a command job uses no model"),
        (COMMAND + 'for_each = { h = ["a", "a"] }', 'makes "j/a" twice'),
        (COMMAND + f"for_each = {{ a = {list(range(999))}, b = {list(range(999))} }}", "more than 50,000 jobs"),
        ('[lanes]\n"cron/a" = 0', 'lanes."cron/a": must be greater than or equal to 1'),
        ("[jobs.j]\nevery = 5", "jobs.j: has nothing to do"),
        ("[jobs.j]\ncommand = []", "jobs.j.command: must be a shell line"),
        ("[jobs.j\n", "not valid TOML: Expected ']' at the end of a table declaration (at line 1"),
        (COMMAND + "every =\xa05", "there is a no-break space there"),
        (COMMAND.encode("utf-16"), "is not UTF-8 text"),
        (API + AGENT.replace('"api"', '"apy"'), 'jobs.j.backends: "apy" is not defined; did you mean "api"?'),
        (API + AGENT + "limits = { tools = { shell = 5 } }", "limits.tools.shell: is not a tool of this job"),
        (API + '[jobs.j]\nprompt_file = "absent.md"\nbackends = "api"', "absent.md cannot be read"),
        (API + '[jobs.j]\nprompt_file = "~nobody-here/x"\nbackends = "api"', "cannot be read"),
        ('[jobs.j]\ncommand = "cat <<E\\n{v}\\nE"\nfor_each.v = ["a b"]', "cannot be quoted beside a here-document"),
        ('[tools.t]\ncommand = ["x", "{n}"]\nparameters.n.enum = [inf]', "must be a list of strings or numbers"),
        (API + AGENT + 'tools = ["k"]\n' + AGENT.replace(".j]", ".k]") + 'tools = ["j"]', "a circle, j -> k -> j"),
        (API + AGENT + 'tools = ["k"]\n[jobs.k]\ncommand = "true"\nqueue = "gpu"', "use one queue for both"),
        (API + AGENT + "budget.cost_per_day = 1", "a cost budget cannot hold while api has no price"),
        (
            f'{API}price = {{ input = 1, output = 1 }}\n{AGENT}tools = ["k"]\nbudget.cost_per_run = 1\n'
            '[jobs.k]\nprompt = "p"\nbackends = "cli"\n[backends.cli]\nkind = "claude-cli"',
            "while cli has no price",
        ),
        (COMMAND + 'alert = "ops"', 'jobs.j.alert: "ops" is not defined; add [notify.ops]'),
        (COMMAND + 'expect = "("', "jobs.j.expect.pattern: is not a regular expression"),
        ('[notify.n]\nwebhook = "https://example.com"\napprise = "x://"', "cannot be set together with webhook"),
        (API + "args = []", "backends.api.args: a backend of kind openai does not take this key"),
        (API.replace("https://", ""), "backends.api.base_url: must be a URL"),
        (API + AGENT + "limits = { soft = 60, hard = 30 }", "soft (1m, from the job) cannot be longer than hard"),
        (API + AGENT + "limits = { idle = 9, progress = 8 }", "lower idle or raise progress"),
        ("[defaults.limits]\nhard = 30\n" + API + AGENT + "limits.tool = 60", "hard (30s, from [defaults])"),
        ('[tools.t]\ncommand = ["ssh", "root@{h}"]\nparameters.h = {}', "tools.t.command[1]: the model fills in whole"),
        ('[tools.t]\ncommand = ["ssh", "{hots}"]\nparameters.host = {}', 'did you mean "host"?'),
    ],
    ids=lambda value: value[-40:] if isinstance(value, str) else "",
)
def test_a_mistake_is_named_with_its_file_and_key(load, tmp_path, text, message):
    with pytest.raises(BadInput) as error:
        load(text)
    assert str(error.value).startswith(str(tmp_path / "jobs.toml"))
    assert message in str(error.value)


def test_a_key_written_in_place_of_its_variable_is_not_repeated(load):
    with pytest.raises(BadInput, match="must be the name of an environment variable") as error:
        load(API + 'api_key_env = "sk-live-123"')
    assert "sk-live" not in str(error.value)


def test_a_file_past_the_limit_is_refused(load):
    with pytest.raises(BadInput, match="larger than the limit of 16 MiB"):
        load("#" * (LARGEST_FILE + 1))


def test_a_file_as_people_save_it_reads_like_a_clean_one(load):
    clean = 'timezone = "Europe/Berlin"\n[jobs.j]\ncommand = """a\nb"""\nevery = "1h30m"\noverlap = "queue"\n'
    messy = 'TimeZone = "europe/berlin"\n[jobs.j]\n\tcommand="""a\nb"""\nEvery = " 1H 30m"\noverlap = "Queue "'
    assert load("\ufeff" + messy.replace("\n", "\r\n")) == load(clean)


def test_defaults_fill_in_and_a_job_s_own_keys_displace_their_whole_group(load):
    defaults = '[defaults]\nevery = 60\nprompt = "p"\nbackends = ["api"]\ntools = ["shell"]\nenv = { A = 1, B = 2 }\n'
    jobs = load(API + defaults + '[jobs.agent]\n[jobs.cmd]\ncron = "@daily"\ncommand = ["true"]\nenv.B = 3').jobs

    agent, cmd = jobs["agent"], jobs["cmd"]
    assert (agent.schedule.every, agent.prompt, agent.shell) == (60_000, "p", True)
    assert (cmd.schedule.every, cmd.prompt, cmd.shell, cmd.env) == (None, "", False, {"A": "1", "B": "3"})


def test_for_each_replaces_only_the_names_that_it_defines(load, tmp_path):
    (tmp_path / "a.md").write_text("\ufeffCheck {host}: {other} ${host}")
    job = '[jobs.j]\nfor_each = { host = ["a"], port = [1, 2] }\nprompt_file = "{host}.md"\nbackends = ["api"]'

    jobs = load(API + job).jobs

    assert {name: job.prompt for name, job in jobs.items()} == dict.fromkeys(
        ["j/a/1", "j/a/2"], "Check a: {other} ${host}"
    )
    assert jobs["j/a/1"].workdir == str(tmp_path)


def test_spread_gives_each_job_its_own_stable_offset(load):
    text = COMMAND + f'every = "1m"\nspread = "1m"\nfor_each = {{ n = {list(range(20))} }}'
    offsets = [job.schedule.offset for job in load(text).jobs.values()]

    assert len(set(offsets)) == 20
    assert all(0 <= offset < 60_000 for offset in offsets)
    assert offsets == [job.schedule.offset for job in load(text).jobs.values()]


def test_a_one_off_without_an_offset_is_in_the_job_s_zone(load):
    job = load('timezone = "Europe/Berlin"\n' + COMMAND + "at = 2027-03-01T09:00:00").jobs["j"]
    assert str(job.schedule) == "at 2027-03-01T09:00:00+01:00"


def test_limits_of_the_job_win_over_the_backend_s_and_those_over_defaults(load):
    layers = "[defaults.limits]\nidle = 1\ntool = 1\nsoft = 1\n" + API + "limits = { idle = 2, tool = 2 }\n"
    limits = resolve(load(layers + AGENT + "limits.idle = 3").jobs["j"].backends[0].limits)
    assert (limits.idle, limits.progress, limits.tool, limits.soft) == (3, 6, 2, 1)


def test_defaults_yield_to_what_the_user_set(load):
    assert resolve({"progress": 10}).idle == 10
    assert resolve({"idle": 1200}).soft == 2400
    assert resolve({"tool": 7200}).hard == 14400
    assert load("[defaults.limits]\nsoft = 600\n" + COMMAND + "limits.hard = 15").jobs
    assert load('[lanes]\n"cron/big" = 500').lanes == {"cron": 500, "cron/big": 500}


def test_clocks_are_off_for_local_endpoints_and_commands_unless_set(load):
    local, command, asked = resolve({}, local=True), resolve({}, command=True), resolve({"idle": 5}, local=True)
    assert (local.idle, local.progress, local.soft) == (inf, inf, 600)
    assert (command.idle, command.progress, command.soft, command.hard) == (inf, inf, inf, 3600)
    assert (asked.idle, asked.progress) == (5, 10)
    assert resolve(load(API + AGENT + 'limits.idle = "off"').jobs["j"].backends[0].limits).progress == inf


@given(st.text("ab '\"\\$`;|&(){}*#~", min_size=1))
def test_a_for_each_value_stays_text_in_a_shell_line(value):
    script = fill_shell("""# don't\nprintf '%s\\n' {v} '{v}' "{v}" "$(printf %s '{v}')" \\'{v}""", {"v": value})
    printed = subprocess.run(["/bin/sh", "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == [value] * 4 + ["'" + value]


def test_a_variable_is_expanded_once_and_can_be_escaped():
    assert expand("${A} $${A} $A", {"A": "${B}"}) == "${B} ${A} $A"
