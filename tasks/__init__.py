"""Headway's Celery face. `celery -A tasks worker` and `celery -A tasks beat` start here."""

from tasks import attempt, control, deliver, hooks, monitor, ping
from tasks.celery_app import app

__all__ = ["app", "attempt", "control", "deliver", "hooks", "monitor", "ping"]
