"""Log lines: one line per event, with a stable event name and `key=value` fields."""

import json
import logging
import re
import sys
from datetime import UTC, datetime

from orchestrator.core.text import printable

_logger = logging.getLogger("headway")


def event(name: str, level: int = logging.INFO, /, *, trace: bool = False, **fields: object) -> None:
    _logger.log(level, "%s", name, extra={"fields": fields}, exc_info=trace)


def _value(value: object) -> str:
    text = "-" if value is None else str(value)
    return text if re.fullmatch(r"[\w./:@+#-]+", text) else json.dumps(text, ensure_ascii=False)


class _Formatter(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = "".join(f" {key}={_value(value)}" for key, value in getattr(record, "fields", {}).items())
        message = " ".join(record.getMessage().split())
        line = f"{time.replace('+00:00', 'Z')} {record.levelname:<7} {self._role:<7} {message}{fields}"
        # Celery attaches a traceback to each lost connection, which it then mends by itself.
        if record.exc_info and record.levelno >= logging.ERROR:
            line += "\n" + self.formatException(record.exc_info)
        return printable(line)


def configure(role: str, level: int = logging.INFO, libraries: int = logging.WARNING, file: str | None = None) -> None:
    handler = logging.FileHandler(file, encoding="utf-8") if file else logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(role))
    logging.basicConfig(level=libraries, handlers=[handler], force=True)
    logging.captureWarnings(True)
    _logger.setLevel(level)
