"""The two forms of the log. Both blank secrets, sign-in links and callback tokens, in tracebacks too."""

import json
import logging
import re
from datetime import UTC, datetime

from loops.engine.run_context import current_run

LINK_TOKEN = re.compile(r"(/(?:setup|invitation|reset|demo|note|callbacks/[^/\s]+)/)[\w-]{20,}")


def _redacted(text: str) -> str:
    from rulings.workspace.secrets import REDACTED, redact  # Logging is set up before models can be imported.

    return LINK_TOKEN.sub(rf"\1{REDACTED}", redact(text))


class Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _redacted(super().format(record))


class JSONLines(logging.Formatter):
    """One JSON object a line. Secrets are blanked before encoding, since escaping could make one unrecognisable."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": _redacted(record.getMessage()),
            "run_id": str(run) if (run := current_run.get()) else None,
        }
        if record.exc_info:
            line["traceback"] = _redacted(self.formatException(record.exc_info))
        return json.dumps(line)
