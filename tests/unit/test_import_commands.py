import pytest

from orchestrator.importers.daemons import leaves_behind
from orchestrator.importers.variables import holds_secret


@pytest.mark.parametrize(
    ("line", "mark"),
    [
        ('sh -c "nohup sleep 4321 >/dev/null 2>&1 &"', "&"),
        ("""sudo -u app /bin/bash -o pipefail -lc 'cd /srv && sh -c "./d &"'""", "&"),
        ("su - app -c './d &'", "&"),
        ("flock -n /run/d.lock -c './d &'", "&"),
        ("flock /run/d.lock sh -c './d &>log'", "&>"),
        ("eval './d &'", "&"),
        ("/bin/a & /bin/b; echo wait", "&"),
        ("wait; ./a &", "&"),
        ("./a & ./b & wait $!", "&"),
        ("(./a &); wait", "&"),
        ("./a &\n./b # wait", "&"),
        ("screen -S x -dm foo", "screen … -dm"),
        ("/usr/bin/screen -d -m foo", "screen -d"),
        ("tmux -L x new -d foo", "tmux … new"),
        ("pgrep x || service x start", "service x start"),
        ("if ! pidof x; then sudo /etc/init.d/x restart; fi", "init.d/x restart"),
        ("pg_ctl -D /srv/db start", "pg_ctl … start"),
        ("/opt/tomcat/bin/catalina.sh start", "catalina.sh start"),
        ("ssh -o 'BatchMode yes' web1 -fN", "ssh … -fN"),
        ("nice /opt/d --daemon", "--daemon"),
    ],
)
def test_a_process_that_is_left_behind_is_found(line, mark):
    assert leaves_behind(line) == mark


@pytest.mark.parametrize(
    "line",
    [
        "sh -c './a & ./b & wait'",
        "./a & pid=$!; ./b; wait $pid",
        "(./a & wait); { ./b & wait; }",
        "bash -c './a &>log'",
        """sh -c 'curl "http://h/?a=1&b=2"'""",
        "./a |& ./b; echo $((1 & 3))",
        "nohup ./a",
        "echo service x start",
        "pgrep x || systemctl start x",
        "service x status",
        "ssh web1 rm -f x",
        "ssh web1 service x start",
        "docker exec --detach app sh -c './d &'",
        "tmux kill-session -t x",
        "grep -c 'a & b' log",
        pytest.param("eval " * 3000, id="deep"),
        pytest.param("ssh " + "-o " * 3000, id="ambiguous"),
    ],
)
def test_a_line_that_leaves_nothing_here_passes(line):
    assert leaves_behind(line) is None


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("./d --token abcdef", True),
        ("PGPASSWORD='abcdef' psql", True),
        ("curl http://h/?api_key=abcdef", True),
        ('./d --token="$TOKEN"', False),
        ("./d --password --verbose", False),
    ],
)
def test_a_secret_in_a_command_is_told_from_a_variable(text, secret):
    assert holds_secret(text) == secret
