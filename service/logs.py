"""Logs as one JSON object a line. They hold IDs, codes and counts: never a token, a query or a sample."""

import json
import logging
import traceback
from datetime import UTC, datetime

log = logging.getLogger("vermis")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message may quote a sample, so only its type and place are kept.
            line["exception"] = type(error).__name__
            line["stack"] = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
        return json.dumps(line)


def event(name: str, level: int = logging.INFO, error: BaseException | None = None, **fields: object) -> None:
    log.log(level, name, exc_info=error, extra={"fields": fields})


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    log.setLevel(logging.INFO)
