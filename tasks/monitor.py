"""The monitor task, which beat sends every HEADWAY_MONITOR_INTERVAL."""

from orchestrator.errors import HeadwayError
from orchestrator.runtime import deadman
from orchestrator.runtime.broker import MONITOR_TASK
from orchestrator.runtime.monitor import sweep
from orchestrator.store import runs
from tasks import flower_view
from tasks.celery_app import app, broker


@app.task(name=MONITOR_TASK, send_events=False, throws=(HeadwayError,))
def monitor() -> None:
    for claim in sweep(broker.store, broker.settings.lease):
        flower_view.show_lost(claim)
    runs.expire(broker.store, broker.settings.keep_runs, broker.settings.keep_for)
    deadman.ping_if_due(broker)
