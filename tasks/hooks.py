"""Ties logging and the engine to the life of a Celery process."""

import logging
import sys
from typing import TYPE_CHECKING, Any

from celery import signals
from celery.concurrency.thread import TaskPool

from orchestrator.config.queues import MONITOR_QUEUE
from orchestrator.runtime import endpoint, liveness, log
from tasks import flower_view
from tasks.celery_app import app, broker
from tasks.consumer import Consumer

if TYPE_CHECKING:
    from orchestrator.runtime.engine import Engine

_engine: "Engine | None" = None


def engine() -> "Engine":
    assert _engine is not None, "this worker serves only the monitor's queue"
    return _engine


def _job_queues() -> list[str]:
    return [queue for queue in app.amqp.queues.consume_from if queue != MONITOR_QUEUE]


# Flower never sends the signal below, and a worker warns of running as root before it does.
log.configure("flower" if "flower" in sys.argv else "celery", broker.settings.log_format)


@signals.setup_logging.connect
def configure_logging(loglevel: int | None, logfile: str | None, **_: object) -> None:
    role = "beat" if "beat" in sys.argv else "worker" if _job_queues() else "monitor"
    log.configure(role, broker.settings.log_format, libraries=loglevel or logging.WARNING, file=logfile)


@signals.celeryd_after_setup.connect
def start_engine(sender: str, instance: Any, **_: object) -> None:
    global _engine
    # Celery writes its shutdown notices past the logger, which would break a stream of JSON lines.
    setattr(sys.modules["celery.apps.worker"], "safe_say", lambda said, *_: log.event("celery", said=said))  # noqa: B010
    if not issubclass(instance.pool_cls, TaskPool):
        sys.exit("error: Headway's workers need the threads pool; leave out --pool")
    if queues := _job_queues():
        from orchestrator.runtime.engine import Engine  # beat, the monitor and Flower are lighter without it

        _engine = Engine(broker.settings, broker.store, sender, queues, instance.concurrency, flower_view.show_child)
        _engine.start()
        liveness.keep(broker.settings, "worker", lambda: Consumer.turning() and engine().responds())
    if MONITOR_QUEUE in app.amqp.queues.consume_from:
        liveness.keep(broker.settings, "monitor", Consumer.turning)
    endpoint.serve(broker)


@signals.worker_ready.connect
def announce(sender: Any, **_: object) -> None:
    log.event("ready", node=sender.hostname, queues=",".join(app.amqp.queues.consume_from))


@signals.worker_shutting_down.connect
def drain_engine(how: str, **_: object) -> None:
    if _engine:
        _engine.drain(at_once=how != "Warm")


@signals.worker_shutdown.connect
def close_engine(**_: object) -> None:
    if _engine:
        _engine.close()
