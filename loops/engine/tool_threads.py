"""Running a tool in a thread of its own, so that the walk can stop waiting for it."""

import threading
import time
from concurrent import futures
from dataclasses import dataclass
from typing import Any

from django.db import connection

from loops.engine.law import Forbidden
from loops.engine.values import as_result, as_text, shorten
from loops.tools.base import Call, NothingHappened, OutcomeUnknown, Tool, ToolError, TryLater
from loops.tools.files import raised_at
from rulings import expressions, formats
from rulings.law.guards import mark_as_machine
from rulings.logs import current_run

LOOK_EVERY = 0.05  # Seconds. This is how soon a stop is noticed; a result is noticed at once.

# How httpx, http.client, aiohttp and subprocess say that the other side fell silent, when no socket error lies beneath.
CUT_SHORT = {"RemoteProtocolError", "IncompleteRead", "ServerDisconnectedError", "TimeoutExpired"}


@dataclass(frozen=True)
class Ending:
    ok: bool
    value: Any
    """The result, or the text of the error."""
    in_doubt: bool = False
    """It may have had its effect all the same."""
    ruling: int | None = None
    """The ruling that stopped it half way."""
    traceless: bool = False
    """It gave up when asked to, with no effect."""
    put_off: TryLater | None = None
    """Set if the call was turned away for now."""


def start(tool: Tool, args: dict[str, Any], call: Call) -> futures.Future[Ending]:
    ending: futures.Future[Ending] = futures.Future()
    run_id = current_run.get()

    def run() -> None:
        mark_as_machine()
        current_run.set(run_id)
        try:
            outcome = _judged(tool, as_result(tool.run(args, call)))
        except Forbidden as refusal:
            outcome = Ending(False, as_result(str(refusal)), ruling=refusal.ruling)
        except TryLater as later:
            outcome = Ending(False, as_result(str(later)), put_off=later)
        except NothingHappened:
            outcome = Ending(False, "It was interrupted.", traceless=True)
        except BaseException as error:  # sys.exit() in a tool is only that tool's error.
            meant = isinstance(error, ToolError | OutcomeUnknown)
            text = str(error) if meant else f"{type(error).__name__}: {error}{raised_at(error)}"
            outcome = Ending(False, as_result(text), _lost_its_answer(error))
        connection.close()  # A tool may leave a transaction open, which would block the journal.
        ending.set_result(outcome)
        connection.close()  # Recording a late result opens it again.

    # Python cannot kill a thread. As a daemon, one that never returns at least cannot keep the process alive.
    threading.Thread(target=run, name=f"tool-{tool.name}", daemon=True).start()
    return ending


def _judged(tool: Tool, result: Any) -> Ending:
    try:
        refused = tool.refused_when and expressions.evaluate(tool.refused_when, {"result": result})
    except expressions.ExpressionError as error:  # It has run, and now nobody can say whether it did anything.
        return Ending(False, f"{error} The result was: {shorten(as_text(result), 2000)}", in_doubt=True)
    return Ending(False, f"{tool.name} refused: {as_text(result)}") if refused else Ending(True, result)


def wait(ending: futures.Future[Ending], tool: Tool, call: Call, interrupted: threading.Event) -> Ending | None:
    """None if the run was interrupted and the call is safe to make again. A `once` call is always seen out."""
    deadline = time.monotonic() + tool.timeout
    while not futures.wait([ending], timeout=LOOK_EVERY).done:
        if interrupted.is_set():
            call.abandoned.set()
            if tool.effect != "once":
                return None
        if time.monotonic() >= deadline:
            call.abandoned.set()
            why = f"{tool.name} did not answer within its time limit of {formats.duration(tool.timeout)}."
            return Ending(False, why, in_doubt=True)
    return ending.result()


def _lost_its_answer(error: BaseException) -> bool:
    """HTTP and database libraries wrap a socket's error in their own, so look down the chain of causes."""
    seen: list[BaseException] = []
    cause: BaseException | None = error
    while cause and cause not in seen and not isinstance(cause, ToolError | ConnectionRefusedError):
        if isinstance(cause, OutcomeUnknown | TimeoutError | ConnectionError) or type(cause).__name__ in CUT_SHORT:
            return True
        seen.append(cause)
        cause = cause.__cause__ or cause.__context__
    return False
