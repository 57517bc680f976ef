"""Telling a failure of the database itself from a fault in what was asked of it, and saying what to do about it."""

from django.db import Error, InterfaceError, InternalError, OperationalError
from django.db.transaction import TransactionManagementError

from rulings.base.text import one_line

FULL = "The database's disk is full. Free some space on it."
DAMAGED = "The database is damaged. Restore it from a backup."
READ_ONLY = "The database cannot be written to. Check its permissions, and that it is not a replica."
ADVICE_BY_CODE = {
    "SQLITE_FULL": FULL,
    "SQLITE_IOERR": "The database's disk failed a read or a write. See whether it is full, or past a quota.",
    "SQLITE_CORRUPT": DAMAGED,
    "SQLITE_NOTADB": DAMAGED,
    "SQLITE_READONLY": READ_ONLY,
    "SQLITE_CANTOPEN": "The database's file cannot be opened. Check the permissions and free space of LOOPCOURT_HOME.",
    "SQLITE_BUSY": "Another process has kept the database locked. See which one has it open.",
    "53100": FULL,
    "25006": READ_ONLY,
    "XX001": DAMAGED,
    "XX002": DAMAGED,
}
"""The advice for each failure, by SQLite's name for the error or by PostgreSQL's SQLSTATE."""
GENERAL_ADVICE = "The database cannot be used. Check it, and DATABASE_URL or LOOPCOURT_HOME."


def advice(error: BaseException | None) -> str:
    """Return the cause and the fix, naming no host or path, or "" if this error is not a failure of the database."""
    if isinstance(error, TransactionManagementError):  # A transaction that failed cannot always be rolled back.
        return advice(error.__cause__ or error.__context__)
    if not isinstance(error, Error):
        return ""
    sqlite_name = "_".join(getattr(error.__cause__, "sqlite_errorname", "").split("_")[:2])
    if known := ADVICE_BY_CODE.get(sqlite_name or getattr(error.__cause__, "sqlstate", None) or ""):
        return known
    # An InternalError is how PostgreSQL says that it has ended a silent transaction.
    return GENERAL_ADVICE if isinstance(error, OperationalError | InterfaceError | InternalError) else ""


def explain(error: BaseException) -> str:
    """Return the advice, the database's own words and any notes on the error, for a terminal or the log."""
    said = one_line(str(error)).rstrip(".")
    return " ".join([advice(error), f"It said: {said}.", *getattr(error, "__notes__", [])])
