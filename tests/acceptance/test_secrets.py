"""A secret that tools print and providers echo reaches no store, log, event, notice or command's output."""

import base64
import json

from tests.support.deployment import free_port
from tests.support.provider import Status, calls, chunk, says
from tests.support.waiting import until

KEY, VALUE, PASSWORD = "sk-the-provider-key" + "-long" * 30, 'a "quoted" value/1', "the-url-password"


def test_secrets_are_found_nowhere(deploy, provider, webhook):
    site = deploy(
        PROVIDER=KEY,
        GIVEN=VALUE,
        DEAD_URL=f"http://user:{PASSWORD}@127.0.0.1:{free_port()}/v1",
        HOOK=f"{webhook.url}?token={PASSWORD}",
    )
    events = site.store.client.pubsub()
    events.psubscribe("*")
    echo = f"{KEY} {VALUE} {PASSWORD}"
    # The second call puts the key across the place where long output is cut.
    leak = [chunk(content=echo, reasoning_content=echo), *calls("shell", command=f"echo \"$GIVEN\" '{echo}'")]
    cut = calls("shell", command=f"head -c 16375 /dev/zero; echo {KEY}; head -c 20000 /dev/zero")
    refusal = Status(401, {"error": {"message": f"{'word ' * 145}{KEY} {echo}"}})
    site.apply(f"""
{provider.model("echoing", leak, cut, refusal)}api_key_env = "PROVIDER"
{provider.model("last", says(echo))}
[backends.dead]
kind = "openai"
model = "m"
base_url = "${{DEAD_URL}}"
[notify.ops]
webhook = "${{HOOK}}"
[notify.broken]
command = ["sh", "-c", 'echo "$0"; exit 1', "${{GIVEN}}"]
[defaults]
env = {{ GIVEN = "${{GIVEN}}" }}
deliver = ["ops", "broken"]
alert = "ops"
[jobs.agent]
only_if = 'echo "$GIVEN"'
prompt = "{{only_if}}"
backends = ["echoing", "dead", "last"]
tools = ["shell"]
[jobs.command]
command = 'set -x; echo "$GIVEN"; sleep 1; false'
""")
    site.start_all("worker", "monitor", "beat")

    runs = [site.run("agent"), site.run("command")]
    webhook.events(2)
    site.when(runs[0].id, lambda run: run.deliveries[1].error)

    assert [run.state for run in runs] == ["succeeded", "failed"]
    heard = []
    until(lambda: (message := events.get_message()) is None or heard.append(message))
    bodies = [base64.b64decode(json.loads(m["data"])["body"]) for m in heard if str(m["data"]).startswith("{")]
    places = {
        "Redis": b"".join(file.read_bytes() for file in (site.settings.home / "redis").rglob("*.aof")).decode(),
        "Flower's events": b"".join(bodies).decode(),
        "logs": "".join(process.log for process in site.processes),
        "notices": json.dumps(webhook.accepted),
        "the next provider": json.dumps(provider.asked("last").body),
        "commands": "".join(site.cli(verb, run.id).stdout for run in runs for verb in ("show", "logs")),
    }
    for place, text in places.items():
        assert "${" in text, f"nothing was redacted in {place}, so this test looks in the wrong place"
        assert [part for part in ("sk-the", "quoted", "url-password") if part in text] == [], place
