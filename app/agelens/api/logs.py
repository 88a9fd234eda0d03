"""One JSON object a line. No photo, file name, query or client address is ever logged."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

LOG_FIELDS = "agelens.log"  # the key, in a request's scope, of what its log line says


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "pid": record.process,
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_config(level: str) -> dict[str, Any]:
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": JsonFormatter}},
        # Standard error is left to the image libraries, which print their own warnings there.
        "handlers": {"out": {"class": "logging.StreamHandler", "formatter": "json", "stream": "ext://sys.stdout"}},
        "root": {"handlers": ["out"], "level": "WARNING"},
        # The form parser's warnings quote bytes of the upload.
        "loggers": {name: {"level": level.upper()} for name in ("agelens", "uvicorn")}
        | {"python_multipart": {"level": "CRITICAL"}},
    }
