"""Headway's Celery face. `celery -A tasks worker` and `celery -A tasks beat` start here."""

from tasks import attempt, hooks, monitor
from tasks.celery_app import app

__all__ = ["app", "attempt", "hooks", "monitor"]
