"""Pings an outside watcher while the whole path works, so that the watcher's alarm covers Headway itself."""

import logging
import urllib.request

from orchestrator.config.settings import worker_environment
from orchestrator.core.addresses import proxy_for
from orchestrator.runtime import health, log
from orchestrator.runtime.broker import Broker
from orchestrator.store import pings

TIMEOUT = 10.0


def ping_if_due(broker: Broker) -> None:
    settings = broker.settings
    if settings.deadman_url is None or not pings.take_deadman_turn(broker.store, settings.deadman_interval):
        return
    findings = health.check(broker, min(health.TIMEOUT, settings.deadman_interval))
    if broken := [f"{finding.name}: {finding.detail}" for finding in findings if not finding.ok]:
        log.event("deadman_withheld", logging.WARNING, detail="; ".join(broken))
        return
    try:
        _request(settings.deadman_url.get_secret_value())
    except Exception as error:
        # The URL is a credential, and some errors repeat it.
        cause = getattr(error, "code", None) or getattr(error, "reason", None) or type(error).__name__
        log.event("deadman_failed", logging.WARNING, detail=cause)


def _request(url: str) -> None:
    proxy = proxy_for(url, worker_environment())
    route = urllib.request.ProxyHandler({"http": proxy, "https": proxy} if proxy else {})
    urllib.request.build_opener(route).open(url, timeout=TIMEOUT).close()
