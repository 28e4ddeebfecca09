"""The names of Celery's queues. They stand apart from the schema, which commands that only read need not load."""

DEFAULT_QUEUE = "default"
MONITOR_QUEUE = "monitor"
QUEUE_NAME = r"[\w.-]+"
