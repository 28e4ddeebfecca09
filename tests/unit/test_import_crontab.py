import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.cli import main
from orchestrator.config.loader import load_fleet
from orchestrator.importers import crontab, writing
from orchestrator.importers.source import Options, Source


def invoke(text, *options):
    return CliRunner().invoke(main, ["import", "crontab", "-", *options], input=text)


def imported(text, *options):
    """The jobs as written, and the report. The file is saved, and must be valid."""
    done = invoke(text, *options)
    assert done.exit_code == 0, done.output
    Path("headway.toml").write_bytes(done.stdout_bytes)
    load_fleet(Path("headway.toml"))
    return tomllib.loads(done.stdout).get("jobs", {}), done.stderr


def only_job(text, *options):
    jobs, report = imported(text, *options)
    [job] = jobs.values()
    return job, report


def output_of(text, **env):
    [name] = imported(text)[0]
    command = [sys.executable, "-m", "orchestrator", "try", name, "--json"]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)["output"]


def test_a_job_runs_at_home_with_crons_shell_and_path(tmp_path):
    (home := tmp_path / "home").mkdir()
    output = output_of('* * * * * echo "$PWD $SHELL $PATH"', HOME=str(home), SHELL="/bin/false", PATH="/venv/bin")
    assert output == f"{home} /bin/sh /usr/bin:/bin:/venv/bin\n"


def test_a_crontabs_own_home_shell_and_path_are_used():
    text = 'HOME=/usr\nSHELL=/bin/bash\nPATH=/bin\n@daily [[ -n $BASH ]] && echo "$PWD $PATH"'
    assert output_of(text) == "/usr /bin\n"


def test_values_and_commands_stay_literal():
    text = """A = " ${HOME} $${B} {c} # d "\n* * * * * printf '[\\%s]' "$A" '${A} {c} \\n' """
    assert output_of(text) == "[ ${HOME} $${B} {c} # d ][${A} {c} \\n]"


def test_text_after_a_percent_sign_is_the_input_of_the_whole_command():
    text = r"* * * * * read a; echo got $a; cat # note%one%%it's $HOME `x` 5\% \n"
    assert output_of(text) == "got one\n\nit's $HOME `x` 5% \\n\n"


def test_bashs_redirection_does_not_get_a_command_killed_under_sh(tmp_path):
    output_of(f"* * * * * sh -c 'sleep 0.3; touch {tmp_path}/done' &>/dev/null")
    assert (tmp_path / "done").exists()


def test_a_secret_stays_out_of_the_file_and_is_read_from_dot_env():
    text = '#OLD_TOKEN=hunter2-old\nAPI_TOKEN=hunter2-new\n* * * * * echo "$API_TOKEN" | tr a-z A-Z'
    job, report = only_job(text)
    assert job["enabled"] is False
    assert "hunter2" not in Path("headway.toml").read_text() + report
    assert only_job(text, "--keep-secrets")[0]["env"]["API_TOKEN"] == "hunter2-new"
    Path(".env").write_text("API_TOKEN=hunter2-new\n")
    assert "enabled" not in only_job(text)[0]
    assert output_of(text) == "HUNTER2-NEW\n"


def test_two_secrets_of_one_name_stay_apart_and_a_key_file_is_no_secret():
    jobs, _ = imported("SSH_KEY=/root/id\nDB_PASS=one\n@daily /bin/a\nDB_PASS=two\n@daily /bin/b")
    assert [job["env"]["DB_PASS"] for job in jobs.values()] == ["${DB_PASS}", "${DB_PASS_2}"]
    assert jobs["a"]["env"]["SSH_KEY"] == "/root/id"


def test_variables_apply_to_the_lines_below_them():
    text = "@daily /bin/a\nX=1\nCRON_TZ=Asia/Tokyo\nRANDOM_DELAY=10\n@daily /bin/b\nCRON_TZ=\n@daily /bin/c\nLATE=1"
    jobs, report = imported(text, "--timezone", "europe/berlin")
    assert [(job["env"].get("X"), job["timezone"], job.get("spread")) for job in jobs.values()] == [
        (None, "Europe/Berlin", None),
        ("1", "Asia/Tokyo", "10m"),
        ("1", "Europe/Berlin", "10m"),
    ]
    assert "no job follows them: LATE" in report


def test_what_differs_from_cron_is_said_in_the_report_and_in_the_file():
    job, report = only_job("MAILTO=ops@example.com\nTZ=Asia/Tokyo\n@hourly /bin/true")
    assert (job["overlap"], job["limits"], job.get("timezone")) == ("allow", {"hard": "7d"}, None)
    for words in ('hard = "7d"', "ops@example.com", "catch_up", "TZ reaches", "HEADWAY_SHUTDOWN_GRACE", "retries"):
        assert words in report
        assert words in Path("headway.toml").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("@reboot /opt/start", "no @reboot"),
        ("@daily /opt/serve &", "`&` leaves a process"),
        ("@daily nohup /opt/serve >log 2>&1 & echo started", "`&` leaves a process"),
        ("@daily screen -dmS bot ./bot", "`screen -dmS` leaves"),
        ("@daily autossh -M 0 -fN web1", "leaves a process"),
        ("@daily tar czf $(date +%F).tgz /etc", "first %"),
        ('@daily echo "5% done"', "first %"),
        (r"@daily echo a\\b", "cronie does not"),
        ("0 0 4 * * * /bin/true", "sixth time field"),
        ("0 0 31 2 * /bin/true", "never comes"),
        ("0 22-2 * * * /bin/true", "backwards"),
        ("61 * * * * /bin/a", "'61 * * * *' is not a cron expression (bad minute)"),
        ("* * * * /bin/a b", "'* * * * /bin/a' is not a cron expression"),
        ("0 0 * * sunxyz /bin/a", "bad day-of-week"),
        ("30~5 * * * * /bin/a", "bad minute"),
        ("H/5 * * * * /bin/a", "bad minute"),
        ("@dayly /bin/a", 'did you mean "@daily"'),
        ("@daily /bin/sh%/opt/serve &", "`&` leaves a process"),
        ("CRON_TZ=Mars/Base\n@daily /bin/true", "not a time zone"),
        ("my-name=1\n@daily /bin/true", "'my-name' is left out"),
    ],
)
def test_a_job_that_needs_a_decision_arrives_disabled_with_a_comment(text, cause):
    job, report = only_job(text)
    assert job["enabled"] is False
    assert cause in report
    assert "# DECIDE: " in Path("headway.toml").read_text()


@pytest.mark.parametrize(
    "command", ["a && b 2>&1 >&2", "curl 'http://h/?a=1&b=2'", r"echo a \& b", "./a & ./b & wait", "./a # this & that"]
)
def test_other_ampersands_are_left_alone(command):
    job, _ = only_job(f"@daily {command}", "--form", "user")
    assert (job.get("enabled"), job["command"]) == (None, command)


def test_a_command_that_cron_cut_short_by_mistake_arrives_whole():
    assert output_of(r"@daily echo $(printf %s-\%s a b)") == "a-b\n"


@pytest.mark.parametrize(
    "command",
    [
        r"date +\%Y-%m > /tmp/x",
        r"date +\%Y%b",
        "/bin/backup --name db-%Y.tar",
        "/bin/backup db%Y.tar",
        "curl http://localhost/a%20b",
        "/bin/disks --above 90% /srv",
        "expr 7 % 2",
        "ls | xargs -I % rm %",
        "echo ${name%suffix}",
        "/bin/report week%Wk >/dev/null 2>&1",
    ],
)
def test_a_percent_sign_that_was_meant_as_text_holds_the_job(command):
    job, report = only_job(f"@daily {command}", "--form", "user")
    assert (job["enabled"], job["command"]) == (False, command.replace("\\", ""))
    assert "first %" in report


@pytest.mark.parametrize(
    "command", ['mail -s "It is 10pm" joe%Joe,%%Hello?%', "cat%line1%line2", r"cat >> $(date +\%F)%Done.", "wall % Hi"]
)
def test_a_percent_sign_before_real_input_does_not(command):
    job, report = only_job(f"@daily {command}", "--form", "user")
    assert "enabled" not in job
    assert "is piped" in report


@pytest.mark.parametrize(
    ("written", "cron", "enabled"),
    [
        ("0 0 * * FRI-sun", "0 0 * * FRI-7", True),
        ("0 0 * * sun-sun", "0 0 * * sun-sun", True),
        ("5~5,30 0 * feb~feb mon~mon", "5,30 0 * 2 1", True),
        ("*/90 0 * jan,jul 1-5/2", "*/90 0 * jan,jul 1-5/2", True),
        ("0 0 * * sunday", "0 0 * * sun", False),
        ("0 0 * * Tues-Sunday", "0 0 * * Tue-7", False),
        ("0 0 1 january *", "0 0 1 jan *", False),
        ("0 0 * * 1#2", "0 0 * * 1#2", False),
        ("5/10 * * * *", "5/10 * * * *", False),
        ("0~30/10 * * * *", "[0-9]-30/10 * * * *", False),
    ],
)
def test_a_time_that_no_cron_reads_as_meant_holds_that_job_alone(written, cron, enabled):
    jobs, _ = imported(f"{written} /bin/a\n@daily /bin/b")
    assert re.fullmatch(cron.replace("*", r"\*"), jobs["a"]["cron"])
    assert [job.get("enabled", True) for job in jobs.values()] == [enabled, True]


def test_mail_is_only_offered_and_the_offered_lines_send_it(tmp_path):
    job, report = only_job("MAILTO=a@example.com, b@example.com\n@daily /bin/a", "--host", "web1.example")
    assert not job.keys() & {"deliver", "alert"}
    with Path("headway.toml").open("a") as file:
        file.write("\n".join(re.findall("^    (.*)", report, re.M)))
    loaded = load_fleet(Path("headway.toml")).job("web1.example-a")
    [(name, mailer)] = loaded.notify.items()
    assert loaded.deliver.to == loaded.alert.to == [name]
    (mail := tmp_path / "mail").write_text('#!/bin/sh\nprintf "[%s]" "$@"; cat')
    mail.chmod(0o755)
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "HEADWAY_TITLE": "a failed"}
    sent = subprocess.check_output(mailer.command, env=env, input="text", text=True)
    assert sent == "[-s][a failed][--][a@example.com][b@example.com]text"


def test_a_no_break_space_in_a_command_is_kept_and_pointed_out():
    job, report = only_job("@daily /bin/a\xa0b")
    assert job["command"] == "/bin/a\xa0b"
    assert "no-break space" in report


def test_a_system_crontab_holds_the_jobs_of_other_users():
    jobs, report = imported("17 * * * * root /bin/a\n@daily\tdeploy  /bin/b -x", "--worker-user", "root")
    assert [(job["command"], job.get("enabled")) for job in jobs.values()] == [("/bin/a", None), ("/bin/b -x", False)]
    assert "read as a system crontab" in report
    assert "Ran as deploy" in report


def test_a_word_that_may_be_a_user_or_a_program_is_not_guessed():
    text = "@daily backup /srv/data"
    refused = invoke(text)
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert 'line 1: "backup" may be a user or a program; add --form' in refused.stderr
    assert only_job(text, "--form", "user")[0]["command"] == "backup /srv/data"
    assert only_job(text, "--form", "system")[0]["command"] == "/srv/data"
    Path("cron.d").mkdir()
    Path("cron.d/app").write_text(text)
    assert 'command = "/srv/data"' in CliRunner().invoke(main, ["import", "crontab", "cron.d/app"]).stdout


def test_a_user_column_on_only_some_lines_is_held():
    jobs, _ = imported("@daily /bin/a\n@daily root /bin/b")
    assert [job.get("enabled") for job in jobs.values()] == [None, False]


def test_cronies_random_fields_and_switches_are_read():
    job, report = only_job("-6~15 4 * * * -n /bin/true")
    minute, rest = job["cron"].split(" ", 1)
    assert (6 <= int(minute) <= 15, rest, job["command"]) == (True, "4 * * *", "/bin/true")
    assert "at random" in report


def test_jobs_are_named_for_their_work():
    jobs, _ = imported(
        """
        @daily cd /srv && nice -n 10 /usr/bin/python3 bin/backup.py >/dev/null 2>&1
        @daily flock -n /run/b.lock ${HOME}/backup.sh
        @daily test -x /usr/sbin/anacron || ( cd / && run-parts --report /etc/cron.daily )
        @daily curl -m 10 https://ping.example.com/private-id
        @daily ssh -o BatchMode=yes ops@web1 uptime
        #Ansible: Renew certificates
        @daily /opt/x
        @daily :
        """
    )
    names = "backup backup-2 run-parts-cron-daily curl-ping-example-com ssh-web1 renew-certificates job"
    assert list(jobs) == names.split()


def test_comments_stay_with_their_job_and_crons_own_header_goes():
    header = "# Edit this file to introduce tasks to be run by cron.\n#\n# m h  dom mon dow   command\n"
    imported(header + "# Ask Kim first\n@daily /bin/a\n#@daily /bin/old\n")
    written = Path("headway.toml").read_text()
    assert "# Ask Kim first\n# From line 5.\n[jobs.a]" in written
    assert written.endswith("# @daily /bin/old\n")
    assert "Edit this file" not in written


def test_the_files_of_several_hosts_can_be_joined():
    parts = [invoke("@daily /bin/backup", "--host", host).stdout for host in ("web1", "web2.example.com")]
    Path("all.toml").write_text("".join(parts))
    assert {name: job.queue for name, job in load_fleet(Path("all.toml")).jobs.items()} == {
        "web1-backup": "web1",
        "web2.example.com-backup": "web2.example.com",
    }


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbfX=1\r\n5 4 * * * /bin/a  b\r\n",
        b"X=1\r5 4 * * * /bin/a  b",
        b"\n X = '1' \n\t5\t4  * * *\t/bin/a  b ",
    ],
)
def test_line_ends_and_spacing_make_no_difference(text):
    assert imported(text)[0] == imported("X=1\n5 4 * * * /bin/a  b\n")[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "standard input is empty"),
        (b"\xef\xbb\xbf \r\n\n", "standard input is empty"),
        ("* * * * *", "line 1: this is neither"),
        ("export A=1", "line 1: a crontab has no `export`"),
        ("@daily %text", "line 1: there is no command"),
        (b"#\n# caf\xe9", "line 2: this is not UTF-8"),
        ("@daily a\0", "line 1: this holds a NUL"),
        pytest.param("#\n" * 2**20, "larger than the limit of 1 MiB", id="large"),
        pytest.param("@daily ./a\n" * 5001, "limit of 5,000 jobs", id="many"),
        pytest.param(f"A={'x' * 9000}\n" + "@daily ./a\n" * 4000, "more than 16 MiB", id="multiplied"),
    ],
)
def test_bad_input_is_refused_with_its_place_and_cause(text, message):
    refused = invoke(text)
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert message in refused.stderr


@given(st.text(st.sampled_from("'\"\\ \t\x1b\x7f\x0c\u2028\u202e#é😀{}$&;/a"), max_size=12))
def test_any_text_survives_the_way_through_toml(text):
    command = f"./run {text}.".replace("&", "")
    source = Source("crontab", f"#{text}\nA=<{text}>\n@daily {command}")
    written = writing.jobs_file(crontab.convert(source, Options(), form="user", worker_user="me"))
    [job] = tomllib.loads(written.decode())["jobs"].values()
    assert (job["command"], job["env"]["A"].replace("$${", "${")) == (command, f"<{text}>")
