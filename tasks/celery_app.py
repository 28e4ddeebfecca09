"""The Celery app of this process."""

import sys

from orchestrator.config.settings import load_settings
from orchestrator.errors import HeadwayError
from orchestrator.runtime.broker import Broker

try:
    broker = Broker(load_settings())
except HeadwayError as error:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(error.exit_code)

app = broker.app
app.control_cls = "tasks.mailbox:Control"
