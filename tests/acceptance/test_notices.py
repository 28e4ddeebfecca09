"""Results and alerts reach their recipients once, whatever fails in between."""

import json
from datetime import UTC, datetime, timedelta

from tests.support.provider import says
from tests.support.waiting import lines, until

FLAKY = '[jobs.j]\ncommand = "test -e up || { echo no route; exit 1; }"\n'


def settled(site, run):
    return site.when(run, lambda found: found.deliveries and all(sent.state != "pending" for sent in found.deliveries))


def test_only_the_delivery_is_retried_under_one_key_and_through_a_restart(deploy, provider, webhook):
    webhook.status = 500
    site = deploy()
    job = '[jobs.digest]\nprompt = "x"\nbackends = ["m"]\ndeliver = "ops"'
    site.apply(provider.model("m", says("the news")) + webhook.table + job)
    processes = site.start_all("worker", "monitor", "beat")
    run = site.run("digest").id
    pending = site.when(run, lambda found: found.deliveries[0].tries >= 2)
    assert (pending.state, pending.deliveries[0].error) == ("succeeded", "the webhook answered HTTP 500")

    for process in (*processes, site.redis):
        process.crash()
    webhook.status = 200
    site.start_redis()
    site.start_all("worker", "monitor", "beat")

    done = settled(site, run)
    assert (done.state, done.deliveries[0].state, len(provider.requests["m"])) == ("succeeded", "delivered", 1)
    assert [notice["text"] for notice in webhook.accepted] == ["the news"]
    assert {n["headers"]["Idempotency-Key"] for n in webhook.refused + webhook.accepted} == {done.deliveries[0].id}


def test_fifty_failures_and_a_restart_give_one_alert_a_timed_reminder_and_one_recovery(deploy, webhook, tmp_path):
    site = deploy()
    site.apply(webhook.table + FLAKY + 'alert = { to = "ops" }')
    site.start_all("worker", "beat")
    for number in range(49):
        site.run("j")
        if number == 25:
            webhook.events(1)
            site.redis.crash()
            site.start_redis()
    assert webhook.events(1) == ["failure"]

    site.apply(webhook.table + FLAKY + 'alert = { to = "ops", remind = "100ms" }')
    site.run("j")
    (tmp_path / "up").touch()
    settled(site, site.run("j").id)

    assert site.run("j").deliveries == []
    assert webhook.events(3) == ["failure", "reminder", "recovery"]
    assert [notice["failures"] for notice in webhook.accepted] == [1, 50, 50]
    assert webhook.accepted[0]["text"].startswith("j failed: exit_status\nexit status 1\nno route\n")


def test_after_counts_failures_in_a_row_and_a_recovery_never_overtakes_its_alert(site, webhook, tmp_path):
    webhook.status = 503
    site.apply(webhook.table + FLAKY + 'alert = { to = "ops", after = 2 }')
    noticed = []
    for up in (False, True, False, False, True):
        (tmp_path / "up").touch() if up else (tmp_path / "up").unlink(missing_ok=True)
        noticed.append(len(site.run("j").deliveries))
    until(lambda: webhook.refused)

    webhook.status = 200

    assert noticed == [0, 0, 0, 1, 1]
    assert webhook.events(2) == ["failure", "recovery"]


def test_a_slot_that_is_missed_for_want_of_workers_is_reported_by_the_monitor(deploy, webhook):
    site = deploy(OPS_HOOK=webhook.url)
    site.start_all("monitor", "beat")
    due = datetime.now(UTC) - timedelta(milliseconds=100)

    site.apply(f'notify.ops.webhook = "${{OPS_HOOK}}"\n{FLAKY}at = {due.isoformat()}\ncatch_up = 1\nalert = "ops"')

    assert webhook.events(1) == ["missed"]
    assert webhook.accepted[0]["reason"] == "no_worker"


def test_an_output_is_delivered_when_it_changes_and_is_something(site, provider, webhook):
    answers = ["disk full", "disk full", "`NOTHING_TO_REPORT`.", "disk full", "disk on fire"]
    job = '[jobs.j]\nprompt = "x"\nbackends = ["m"]\ndeliver = { to = "ops", when = "changed" }'
    site.apply(provider.model("m", *map(says, answers)) + webhook.table + job)

    assert [len(site.run("j").deliveries) for _ in answers] == [1, 0, 0, 1, 1]
    webhook.events(3)
    assert [notice["output"] for notice in webhook.accepted] == ["disk full", "disk full", "disk on fire"]


def test_a_command_and_apprise_get_the_text_as_text(site, webhook, tmp_path):
    text = "$(touch hacked) `touch hacked` é"
    site.apply(f"""
[notify.file]
command = ["sh", "-c", 'echo "$HEADWAY_EVENT $HEADWAY_JOB" > got; cat >> got']
[notify.chat]
apprise = "json://127.0.0.1:{webhook.server_port}/hook"
[jobs.j]
command = {json.dumps(["echo", text])}
deliver = ["file", "chat"]
""")

    run = settled(site, site.run("j").id)

    assert [(sent.to, sent.state) for sent in run.deliveries] == [("file", "delivered"), ("chat", "delivered")]
    assert lines(tmp_path / "got") == ["result j", text]
    assert webhook.accepted[0]["message"] == text
    assert not (tmp_path / "hacked").exists()
    assert "result to chat: delivered" in site.cli("show", run.id).stdout


def test_a_saved_env_file_counts_for_the_next_notice_unless_it_cannot_be_read(deploy, tmp_path):
    site = deploy()
    site.apply("""
notify.file.command = ["sh", "-c", 'echo "$0" >> got', "${WORD}"]
jobs.j = { command = "echo news", deliver = "file" }
""")
    site.start_all("worker", "beat")

    for saved in (b"WORD=first", b"WORD=second", b"WORD=\xff"):
        (tmp_path / ".env").write_bytes(saved)
        settled(site, site.run("j").id)

    assert lines(tmp_path / "got") == ["first", "second", "second"]


def test_a_message_that_is_refused_for_itself_holds_up_no_other(site, webhook):
    webhook.status = 413
    site.apply(webhook.table + '[jobs.j]\ncommand = "echo same"\ndeliver = { to = "ops", when = "changed" }')
    (refused,) = settled(site, site.run("j").id).deliveries

    webhook.status = 200

    assert (refused.state, refused.tries) == ("failed", 1)
    assert settled(site, site.run("j").id).deliveries[0].state == "delivered"


def test_slots_behind_a_run_that_no_worker_is_left_to_finish_are_missed_and_reported(deploy, provider, webhook):
    site = deploy(HEADWAY_LEASE="2s", HEADWAY_MONITOR_INTERVAL="200ms")
    doomed, _, _ = site.start_all("worker", "monitor", "beat")
    job = '[jobs.j]\nevery = "500ms"\nprompt = "x"\nbackends = ["m"]\nalert = "ops"'
    site.apply(provider.model("m", [3600]) + webhook.table + job)
    provider.asked("m")

    doomed.crash()

    assert (webhook.events(1), webhook.accepted[0]["reason"]) == (["missed"], "no_worker")


def test_an_alert_that_never_arrived_does_not_silence_the_next(site, webhook):
    webhook.status = 400
    site.apply(webhook.table + FLAKY + 'alert = "ops"')
    settled(site, site.run("j").id)

    webhook.status = 200
    site.run("j")

    assert webhook.events(1) == ["failure"]


def test_a_quiet_only_if_mends_its_own_failure_but_not_that_of_the_work(site, webhook, tmp_path):
    site.apply(webhook.table + FLAKY + 'only_if = "exit $(cat code)"\nalert = "ops"')
    events = []
    for code in (127, 1, 0, 1):
        (tmp_path / "code").write_text(str(code))
        events.append([sent.event for sent in site.run("j").deliveries])

    assert events == [["failure"], ["recovery"], ["failure"], []]


def test_a_job_that_is_always_replaced_before_it_ends_is_reported(site, webhook):
    site.apply(webhook.table + '[jobs.j]\nevery = "700ms"\noverlap = "replace"\ncommand = "sleep 600"\nalert = "ops"')

    assert (webhook.events(1), webhook.accepted[0]["reason"]) == (["failure"], "overlap")
