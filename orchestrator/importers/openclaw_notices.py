"""Who heard of an OpenClaw job's results and failures, as `deliver`, `alert` and `[notify]`."""

import re
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from orchestrator.core.notices import WEBHOOK_FIELDS
from orchestrator.importers.draft import Draft, JobDraft, Names, duration
from orchestrator.importers.openclaw_export import Alert, Job, Route
from orchestrator.importers.variables import Variables
from orchestrator.importers.writing import lines_to_add

# The export holds no chat's credentials.
_APPRISE = {
    "discord": "discord://${DISCORD_WEBHOOK_ID}/${DISCORD_WEBHOOK_TOKEN}",
    "googlechat": "gchat://${GCHAT_SPACE}/${GCHAT_KEY}/${GCHAT_TOKEN}",
    "mattermost": "mmosts://${MATTERMOST_HOST}/${MATTERMOST_WEBHOOK_TOKEN}",
    "signal": "signal://${SIGNAL_API_HOST}/${SIGNAL_FROM_PHONE}/{to}",
    "slack": "slack://${SLACK_BOT_TOKEN}/{to}",
    "telegram": "tgram://${TELEGRAM_BOT_TOKEN}/{to}",
    "whatsapp": "whatsapp://${WHATSAPP_TOKEN}@${WHATSAPP_FROM_PHONE_ID}/{to}",
}
_HEARS = {"deliver": "result", "alert": "failure alerts"}
_LONGEST_STEM = 80  # of a job's name, so that a recipient's name stays within the limit


class _Chat(NamedTuple):
    words: str
    url: str  # for Apprise, to fill in


class Notices:
    """Recipients are named after their jobs, so the outputs of several imports clash no more than their jobs do."""

    def __init__(self, draft: Draft, variables: Variables) -> None:
        self._draft = draft
        self._variables = variables
        self._names = Names()
        self._webhooks: dict[str, tuple[str, str]] = {}  # by URL: the recipient's name, and its variable

    def carry_over(self, job: JobDraft, old: Job, *, announces: bool) -> None:
        results = _result_routes(old, announces=announces)
        alert = old.failure_alert or Alert()
        policy = {"after": max(int(alert.after), 1), "remind": duration(max(alert.cooldown_ms / 1000, 1))}
        chats: dict[str, list[Route]] = {}
        for key, routes in (("deliver", results), ("alert", _alert_routes(job, old, results))):
            names = [self._webhook(job, route.to, _HEARS[key]) for route in routes if route.is_webhook]
            if to := list(dict.fromkeys(filter(None, names))):
                job.keys[key] = to if key == "deliver" else {"to": to} | policy
            chats[key] = [route for route in routes if not route.is_webhook]
        if any(chats.values()):
            self._offer_chats(job, chats, policy)

    def _offer_chats(self, job: JobDraft, chats: dict[str, list[Route]], policy: dict[str, object]) -> None:
        """Only offered, as the reader has to fill in their credentials. `chats` are by `deliver` and `alert`."""
        names: dict[_Chat, str] = {}
        keys: dict[str, object] = {}
        heard: dict[str, list[str]] = {}
        for key, routes in chats.items():
            for chat in map(_chat, routes):
                if chat not in names:
                    names[chat] = self._name(job, "chat")
                to = [names[chat]]
                keys[key] = job.keys.get(key, []) + to if key == "deliver" else {"to": to} | policy
                heard.setdefault(chat.words, []).append(_HEARS[key])
        notify = {name: {"apprise": chat.url} for chat, name in names.items()}
        went = ", and its ".join(f"{' and '.join(what)} went to {where}" for where, what in heard.items())
        instead = ", in place of its deliver" if "deliver" in job.keys and "deliver" in keys else ""
        job.decisions.append(
            f"Its {went}. To go on through Apprise, end the job with the lines in its DECIDE comment{instead}, "
            f"and set their variables for the workers and the monitor.\n{lines_to_add(keys, notify)}"
        )

    def _name(self, job: JobDraft, kind: str) -> str:
        return self._names.unique(f"{job.name[:_LONGEST_STEM]}-{kind}")

    def _webhook(self, job: JobDraft, url: str, hears: str) -> str | None:
        if not (host := _host(url := url.strip())):
            job.decisions.append(f"Its {hears} went to a webhook whose URL is not in the export. Add it to [notify].")
            return None
        if url not in self._webhooks:
            variable = "_".join(["WEBHOOK", *re.findall("[A-Z0-9]+", job.name.upper())])
            self._webhooks[url] = self._name(job, "webhook"), variable
        name, variable = self._webhooks[url]
        # Only the host is shown, as the rest of the URL is often its password.
        value = self._variables.secret(job, variable, url, f"The URL of the webhook at {host} is a secret")
        self._draft.notify[name] = {"webhook": value}
        self._draft.note(
            f"Webhooks get Headway's JSON, which differs from OpenClaw's: {', '.join(WEBHOOK_FIELDS[:-1])} "
            f"and {WEBHOOK_FIELDS[-1]}. Adapt each receiver. OpenClaw's webhookToken is not in the "
            'export; send it with headers = { Authorization = "Bearer ${WEBHOOK_TOKEN}" } under [notify.NAME].'
        )
        self._draft.note(
            "deliver sends the output of a run that succeeded, unless it is empty, NO_REPLY or HEARTBEAT_OK. alert "
            "tells of failures, missed slots and recovery. The monitor sends both while a job's workers are down, "
            "so it needs the webhooks' variables too."
        )
        return name


def _result_routes(old: Job, *, announces: bool) -> list[Route]:
    payload, delivery = old.payload, old.delivery
    if delivery is None:
        routes = [Route(channel=payload.channel, to=payload.to)] if announces and payload.deliver is not False else []
    else:
        routes = [] if delivery.mode in ("none", "silent") else [delivery]
        if also := delivery.completion_destination:
            routes.append(Route(mode="webhook", to=also.to))
    # `notify` is from before `delivery`, when the one webhook was in OpenClaw's settings.
    return [*routes, Route(mode="webhook")] if old.notify and not any(r.is_webhook for r in routes) else routes


def _alert_routes(job: JobDraft, old: Job, results: list[Route]) -> list[Route]:
    """The alert's own route, over `failureDestination`, or else the chat that gets the results."""
    alert, other = old.failure_alert, old.delivery.failure_destination if old.delivery else None
    if alert and not alert.enabled:
        if other:
            job.notes.append("Its failureDestination is left out, as failureAlert = false turned its alerts off.")
        return []
    if named := [route for route in (alert, other) if route and (route.mode or route.channel or route.to)]:
        first, last = named[0], named[-1]
        if first.mode and first.is_webhook != last.is_webhook:
            return [first]
        mode = first.mode or ("" if first.channel else last.mode)
        to = first.to or ("" if first.channel and first.channel != last.channel else last.to)
        return [Route(mode=mode, channel=first.channel or last.channel, to=to)]
    return [route for route in results if not route.is_webhook] or ([Route()] if alert else [])


def _chat(route: Route) -> _Chat:
    channel = "" if route.channel == "last" else route.channel
    to = "" if "://" in route.to else route.to.strip()  # a URL may be a secret
    if (prefix := to.partition(":")[0].lower()) in _APPRISE:
        channel, to = channel or prefix, to.partition(":")[2]
    recipient = re.sub("^(channel|user|group):", "", to).replace(":topic:", ":")
    if channel == "telegram" and recipient and route.thread_id and ":" not in recipient:
        recipient += f":{route.thread_id}"
    url = _APPRISE.get(channel, "${APPRISE_URL}").replace("{to}", quote(recipient, safe="@:+") or "${CHAT_ID}")
    return _Chat(" ".join(f"{channel or 'the last chat'} {to}".split()), url)


def _host(url: str) -> str | None:
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    return parts.hostname if parts.scheme in ("http", "https") else None
