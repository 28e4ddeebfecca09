"""Log lines: one line per event, with a stable event name and `key=value` fields."""

import json
import logging
import re
import sys
from datetime import UTC, datetime, timedelta

from orchestrator.config.durations import show_duration
from orchestrator.core.text import printable

_logger = logging.getLogger("headway")


def event(name: str, level: int = logging.INFO, /, *, trace: bool = False, **fields: object) -> None:
    _logger.log(level, "%s", name, extra={"fields": fields}, exc_info=trace)


def _value(value: object) -> str:
    if isinstance(value, timedelta):
        return show_duration(value.total_seconds())
    text = "-" if value is None else str(value)
    return text if re.fullmatch(r"[\w./:@+#-]+", text) else json.dumps(text, ensure_ascii=False)


def _json_value(value: object) -> object:
    return value.total_seconds() if isinstance(value, timedelta) else str(value)


class _Formatter(logging.Formatter):
    def __init__(self, role: str, style: str) -> None:
        super().__init__()
        self._role = role
        self._as_json = style == "json"

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        fields = getattr(record, "fields", None)
        message = " ".join(record.getMessage().split())
        # Celery attaches a traceback to each lost connection, which it then mends by itself.
        trace = self.formatException(record.exc_info) if record.exc_info and record.levelno >= logging.ERROR else ""
        if self._as_json:
            said = {"event": record.name, "message": message} if fields is None else {"event": message} | fields
            line = {"time": time, "level": record.levelname.lower(), "role": self._role} | said
            return json.dumps(line | ({"traceback": trace} if trace else {}), default=_json_value)
        pairs = "".join(f" {key}={_value(value)}" for key, value in (fields or {}).items())
        return printable(f"{time} {record.levelname:<7} {self._role:<7} {message}{pairs}\n{trace}".rstrip())


class _Stderr(logging.Handler):
    """Looks the stream up each time, so that lines land above a live display instead of inside it."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self.format(record) + "\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)


def configure(
    role: str, style: str, *, level: int = logging.INFO, libraries: int = logging.WARNING, file: str | None = None
) -> None:
    handler = logging.FileHandler(file, encoding="utf-8") if file else _Stderr()
    handler.setFormatter(_Formatter(role, style))
    logging.basicConfig(level=libraries, handlers=[handler], force=True)
    logging.captureWarnings(True)
    _logger.setLevel(level)
