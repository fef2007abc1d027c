"""Logs as one JSON object a line. They carry no id, key or password."""

import json
import logging
import sys
import traceback
from typing import Any

from nownext_core.data.times import format_time

log = logging.getLogger("nownext")


class JsonFormatter(logging.Formatter):
    """Writes a log record as one line of JSON, or in a terminal as plain words."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(int(record.created * 1000)),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:
            # An exception's own message is left out, as it may quote the request.
            line |= {"error": record.exc_info[0].__name__, "trace": traceback.format_tb(record.exc_info[2])}
        if sys.stderr.isatty():  # A person is reading.
            return " ".join(str(value) for name, value in line.items() if name not in ("level", "request_id"))
        return json.dumps(line)


LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonFormatter}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"nownext": {"level": "INFO"}},
}
