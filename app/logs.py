"""Structured logging to stderr. Logs carry ids, never a document's content."""

import logging
import sys
import traceback
from pathlib import Path

import structlog

from onrecord.errors import LedgerError


def configure_logs(level: int = logging.INFO) -> None:
    """Logs readable text to a terminal, and JSON lines anywhere else."""
    # httpx logs each request's URL, and a URL may hold a token.
    logging.getLogger("httpx2").setLevel(logging.WARNING)
    logging.lastResort = _StructlogHandler(logging.WARNING)
    renderer = (
        structlog.dev.ConsoleRenderer()
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda: structlog.PrintLogger(sys.stderr),
    )


class _StructlogHandler(logging.Handler):
    """Sends libraries' log records to structlog, without their tracebacks."""

    def emit(self, record: logging.LogRecord) -> None:
        log = structlog.get_logger().bind(logger=record.name)
        if record.exc_info and (error := record.exc_info[1]):
            log = log.bind(**describe_exception(error))
        # Only the first line: asyncio quotes the exception in later ones.
        message = record.getMessage().partition("\n")[0]
        (log.error if record.levelno >= logging.ERROR else log.warning)(message)


def describe_exception(error: BaseException) -> dict[str, object]:
    """An exception's kind and its frames. Its message is left out: it may quote a document."""
    if isinstance(error, LedgerError):
        return {"error": error.code, "detail": error.detail}
    frames = traceback.extract_tb(error.__traceback__)
    return {
        "error": type(error).__name__,
        "frames": [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames[-8:]],
    }
