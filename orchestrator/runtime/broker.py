"""Celery's settings, and the sending of its messages. A message is only a wake-up call: Redis holds the truth."""

import logging
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from orchestrator.config.queues import DEFAULT_QUEUE, MONITOR_QUEUE
from orchestrator.config.redis_url import RedisAddress
from orchestrator.config.settings import Settings
from orchestrator.runtime import log
from orchestrator.store.client import BROKER_PREFIX, SOCKET_TIMEOUT, Store, connect

if TYPE_CHECKING:
    from celery import Celery

ATTEMPT_TASK = "headway.attempt"  # sent by store/lua/lib/outbox.lua
MONITOR_TASK = "headway.monitor"
DELIVER_TASK = "headway.deliver"
PING_TASK = "headway.ping"
DOCTOR_COMMAND = "headway_doctor"
DEFAULT_CONCURRENCY = 256


class Broker:
    """One process's way to Redis: the store, which calls workers to attempts itself, and the Celery app."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._address = settings.redis()
        not_up = f"Headway is not running with {settings.home}; start it with `headway up`, or set HEADWAY_REDIS_URL"
        remedy = "" if settings.redis_url else not_up
        self.store = Store(connect(self._address), str(self._address), remedy)

    @cached_property
    def app(self) -> "Celery[Any]":
        from celery import Celery  # slow to import, and most commands send nothing

        # These would override the settings below, and part the broker from the store.
        for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND", "CONFIG_MODULE"):
            os.environ.pop(f"CELERY_{name}", None)
        app: Celery[Any] = Celery("headway", fixups=[])
        app.conf.update(_celery_settings(self._address))
        return app

    def send_monitor(self) -> None:
        self._send(MONITOR_TASK, queue=MONITOR_QUEUE)

    def send_notice(self, notice: str, queue: str) -> None:
        self._send(DELIVER_TASK, args=(notice,), queue=queue)

    def send_ping(self, queue: str) -> bool:
        return self._send(PING_TASK, args=(queue,), queue=queue)

    def _send(self, task: str, **options: Any) -> bool:
        try:
            self.app.send_task(task, retry=False, ignore_result=True, add_to_parent=False, **options)
        except Exception as error:
            log.event("message_not_sent", logging.WARNING, task=task, detail=error, action="it will be sent again")
            return False
        return True


def _broker_url(address: RedisAddress) -> str:
    login = f"{quote(address.username or '', safe='')}:{quote(address.password, safe='')}@" if address.password else ""
    if address.socket:
        return f"redis+socket://{login}{quote(address.socket)}?virtual_host={address.db}"
    scheme = "sentinel" if address.master_name else "rediss" if address.tls else "redis"
    hosts = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in address.hosts]
    return ";".join(f"{scheme}://{login}{host}/{address.db}" for host in hosts)


def _celery_settings(address: RedisAddress) -> dict[str, Any]:
    timeouts = {"socket_timeout": SOCKET_TIMEOUT, "socket_connect_timeout": SOCKET_TIMEOUT}
    transport: dict[str, Any] = timeouts | {
        "global_keyprefix": BROKER_PREFIX,
        "priority_steps": [0],
        "ack_emulation": False,
        "max_retries": 0,  # for a sender; a worker's own connection retries without end
    }
    if address.master_name:
        asking = timeouts | {"password": address.sentinel_password}
        transport |= {"master_name": address.master_name, "sentinel_kwargs": asking}
    return {
        "broker_url": _broker_url(address),
        "broker_use_ssl": address.tls or None,
        "broker_transport_options": transport,
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        # A worker that holds an unacknowledged message crashes in an outage, or runs it twice.
        "task_acks_late": False,
        "worker_disable_prefetch": True,
        "worker_enable_prefetch_count_reduction": False,
        "worker_pool": "threads",
        "worker_consumer": "tasks.consumer:Consumer",
        "worker_concurrency": DEFAULT_CONCURRENCY,
        "worker_send_task_events": True,
        "worker_redirect_stdouts": False,
        "accept_content": ["json"],
        "task_ignore_result": True,
        "task_default_queue": DEFAULT_QUEUE,
        # A plain `celery worker` serves both, so that it is complete by itself.
        "task_queues": {name: {"exchange": name, "routing_key": name} for name in (DEFAULT_QUEUE, MONITOR_QUEUE)},
        "beat_scheduler": "tasks.scheduler:Scheduler",
    }
