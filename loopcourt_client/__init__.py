"""Put an agent that runs elsewhere under a Loopcourt console's law. It needs only the standard library.

court = Court("https://court.example.com", token)

@court.tool(approval=True)
def refund(order: str, amount: float) -> str: ...

with court.run("support", {"ticket": "..."}) as run:
    run.output = refund("A-1", 40)
"""

import asyncio
import inspect
import json
import logging
import os
import re
import time
import typing
import urllib.request
from collections.abc import Collection, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, fields, is_dataclass, replace
from datetime import date, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from enum import Enum
from functools import partial, wraps
from http.client import HTTPException
from pathlib import PurePath
from typing import Any
from urllib.error import HTTPError
from uuid import UUID, uuid4

__all__ = ["Call", "Court", "CourtError", "Halted", "Refused", "Run", "current_run"]

RETRY_AFTER = (0.5, 1, 2, 4, 8, 15)  # Seconds. Every request is safe to repeat.
TIMEOUT = 30
LONGEST_RESULT = 150_000  # Characters. However they are escaped, that fits in a request.
# The classes and markers by which agent frameworks hand a tool their own state, which often holds keys.
FRAMEWORK_STATE = re.compile(
    r"\b(RunContext\w*|ToolContext|ToolRuntime|RunnableConfig|Injected\w+|Callbacks|\w*CallbackManager\w*)\b"
    r"|^(mcp|fastmcp|langgraph|llama_index)\..*\.(Context|Runtime)$"
)

_current: ContextVar["Run"] = ContextVar("loopcourt_run")


class CourtError(Exception):
    """The console could not be reached, or turned the request down. No call is made without its word."""


class Refused(Exception):
    """A ruling or a person refused this call. The run can go on, so tell the model why."""

    def __init__(self, why: str, ruling: int | None) -> None:
        super().__init__(why)
        self.ruling = ruling


class Halted(BaseException):
    """The run is over, for the named `reason`.

    Frameworks hand any `Exception` from a tool to the model, and go on. Like `KeyboardInterrupt`, this is not one.
    """

    def __init__(self, why: str, reason: str) -> None:
        super().__init__(why)
        self.reason = reason


class _HaltedError(Halted, Exception):
    """A halt that has left its run. From there on it is an ordinary error, which a server may log and survive."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would carry the token to the new address."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


class Court:
    def __init__(self, url: str | None = None, token: str | None = None, *, ask_every: float = 1) -> None:
        """Connect to a console, by default the one that LOOPCOURT_URL and LOOPCOURT_TOKEN name.

        A call that waits asks again every `ask_every` seconds.
        """
        self.url = (url or os.environ.get("LOOPCOURT_URL", "")).rstrip("/")
        self._token = (token or os.environ.get("LOOPCOURT_TOKEN", "")).strip()
        self.ask_every = ask_every
        if not (self.url.startswith(("http://", "https://")) and self._token):
            raise CourtError("The console's address or token is missing. Set LOOPCOURT_URL and LOOPCOURT_TOKEN.")

    @contextmanager
    def run(self, loop: str, input: Any = None, *, key: str | None = None) -> Iterator["Run"]:
        """Open a run, and close it with its `output`, or as failed. A `key` that was used before gives that run."""
        run = Run(self, self.post("runs", loop=loop, input=input, key=key or uuid4().hex)["id"])
        outer = _current.set(run)
        try:
            yield run
        except BaseException as error:
            with suppress(CourtError):  # The agent's own error matters more, and the console will notice the silence.
                run.post("close", error=_in_words(error))
            if halt := _halt_in(error):
                raise _HaltedError(str(halt), halt.reason) from error
            raise
        else:
            run.post("close", output=_reportable(run.output))
        finally:
            _current.reset(outer)

    def tool(
        self,
        function: Any = None,
        /,
        *,
        name: str | None = None,
        effect: str = "once",
        approval: bool = False,
        hide: Collection[str] = (),
    ) -> Any:
        """Have a function, plain or async, ask before each call and report after it.

        The console is not shown a framework's own state, nor the parameters that `hide` names.
        """
        if function is None:
            return partial(self.tool, name=name, effect=effect, approval=approval, hide=hide)
        signature, hidden = inspect.signature(function), {hide} if isinstance(hide, str) else set(hide)
        # A ruling names a keyword as `args.amount`, whether or not the function gathers it with **.
        rest = next((each.name for each in signature.parameters.values() if each.kind is each.VAR_KEYWORD), "")
        if not rest and (unknown := hidden - signature.parameters.keys()):
            raise ValueError(f"{function.__name__} has no parameter {min(unknown)!r} to hide. Check its spelling.")
        hidden |= {"self", "cls", rest, *_framework_parameters(function)}

        def ask(*args: Any, **kwargs: Any) -> tuple[Call, inspect.BoundArguments]:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()  # A person approves the whole call.
            gathered = bound.arguments.get(rest, {})
            given = {key: value for key, value in (gathered | bound.arguments).items() if key not in hidden}
            shown = {key: _as_argument(value) for key, value in given.items() if not _is_framework_state(type(value))}
            tool = name or function.__name__
            call = current_run().ask("tool", tool=tool, args=shown, effect=effect, approval=approval)
            for key, edit in call.edits.items():
                try:
                    (bound.arguments if key in bound.arguments else gathered)[key] = _edited(given[key], edit)
                except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                    why = f"A person changed {key} to {edit!r}, which {tool} cannot take, so the call was not made."
                    call.report(refusal := Refused(why, None))
                    raise refusal from error
            return call, bound

        @wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            call, bound = ask(*args, **kwargs)
            with call.reported():
                call.result = function(*bound.args, **bound.kwargs)
            return call.result

        @wraps(function)
        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            call, bound = await asyncio.to_thread(ask, *args, **kwargs)
            try:
                call.result = await function(*bound.args, **bound.kwargs)
            except Exception as error:
                await asyncio.to_thread(call.report, error)
                raise
            await asyncio.to_thread(call.report)
            return call.result

        return guarded_async if inspect.iscoroutinefunction(function) else guarded

    @contextmanager
    def model(self, model: str = "default", *, input_tokens: int) -> Iterator["Call"]:
        """Around one model call. `input_tokens` is the most that its prompt can hold. Set `result` and `usage`."""
        call = current_run().ask("model", model=model, input_tokens=input_tokens)
        with call.reported():
            yield call

    def post(self, path: str, /, **body: Any) -> Any:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        data = json.dumps(body, default=_as_json).encode()
        request = urllib.request.Request(f"{self.url}/api/v1/outside/{path}", data, headers)
        for pause in (0, *RETRY_AFTER):
            time.sleep(pause)
            try:
                with urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT) as response:
                    return json.load(response)
            except HTTPError as error:
                trouble = f"It answered {error.code}: {error.read(2000).decode(errors='replace')}"
                if error.code < 500 and error.code != 429:
                    break
            except (OSError, HTTPException, ValueError) as error:
                trouble = _in_words(error)
        raise CourtError(f"The console at {self.url} did not take the request. {trouble}")


@dataclass
class Run:
    court: Court
    id: str
    output: Any = None

    def post(self, path: str, /, **body: Any) -> Any:
        return self.court.post(f"runs/{self.id}/{path}", **body)

    def ask(self, kind: str, /, **request: Any) -> "Call":
        """Returns once the call is allowed, however long a person takes."""
        path = f"calls/{uuid4().hex}"
        while (said := self.post(f"{path}/{kind}", **request))["answer"] == "wait":
            time.sleep(self.court.ask_every)
        if said["answer"] == "refused":
            raise Refused(said["why"], said["ruling"])
        if said["answer"] != "allowed":
            raise Halted(said["why"], said["reason"])
        return Call(self, path, said["edits"], said["instructions"], said["max_output_tokens"])


@dataclass
class Call:
    run: Run
    path: str
    edits: dict[str, Any]
    instructions: str
    """Advisory rulings. Put them in the model's system prompt."""
    max_output_tokens: int | None
    result: Any = None
    usage: dict[str, int] | None = None
    """`input` and `output` tokens, and optionally `cached` and `cache_write`."""

    def report(self, error: Exception | None = None) -> None:
        """The call has been made. Were this to raise, the agent would take it for failed, and might make it again."""
        told = {"result": _reportable(self.result), "error": None if error is None else _in_words(error)}
        try:
            self.run.post(f"{self.path}/result", usage=self.usage, **told)
        except CourtError as trouble:
            logging.getLogger(__name__).error("A call of run %s was made, but not reported. %s", self.run.id, trouble)

    @contextmanager
    def reported(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.report(error)
            raise
        self.report()


def current_run() -> Run:
    if run := _current.get(None):
        return run
    raise CourtError(
        "No run is open here. Call this inside `with court.run(...)`, and start threads with `copy_context().run`."
    )


def _halt_in(error: BaseException) -> Halted | None:
    """Find a halt, also in the group that a framework's parallel tool calls raise together."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(_halt_in, error.exceptions)), None)
    return error if isinstance(error, Halted) else None


def _framework_parameters(function: Any) -> set[str]:
    """Name the parameters whose annotations ask a framework for its state."""
    hints = {name: each.annotation for name, each in inspect.signature(function).parameters.items()}
    with suppress(NameError, TypeError):  # An annotation that cannot be resolved is judged by its text.
        hints |= typing.get_type_hints(function, include_extras=True)
    return {name for name, hint in hints.items() if _is_framework_state(hint)}


def _is_framework_state(hint: Any) -> bool:
    if isinstance(hint, str | typing.ForwardRef):
        return bool(FRAMEWORK_STATE.search(str(hint)))
    if (origin := typing.get_origin(hint)) is typing.Literal:
        return False
    if origin is typing.Annotated:  # Text among its marks is a description.
        return any(_is_framework_state(part) for part in typing.get_args(hint) if not isinstance(part, str))
    if origin:
        return any(map(_is_framework_state, (origin, *typing.get_args(hint))))
    classes = (hint if isinstance(hint, type) else type(hint)).__mro__
    return any(FRAMEWORK_STATE.search(f"{each.__module__}.{each.__name__}") for each in classes)


def _as_argument(value: Any) -> Any:
    """Spell a value as JSON that rulings can compare. An object with no spelling of its own gives only its class."""
    match value:
        case Enum():
            return _as_argument(value.value)
        case None | str() | int() | float():
            return value
        case date() | time_of_day():
            return value.isoformat()
        case timedelta():
            return f"{'-' * (value.days < 0)}PT{abs(value).total_seconds():f}S"
        case Mapping():
            return {str(_as_argument(key)): _as_argument(item) for key, item in value.items()}
        case bytes() | bytearray():
            return value.decode(errors="replace")
        case Sequence() | Set() | ValuesView():
            return [_as_argument(item) for item in value]
    if not _is_framework_state(type(value)):
        if hasattr(value, "model_dump"):
            return value.model_dump(mode="json")
        if is_dataclass(value):
            return {each.name: _as_argument(getattr(value, each.name)) for each in fields(value) if each.repr}
        if type(value).__str__ is not object.__str__:  # A mere repr may list a client's address and key.
            return str(value)
    return f"<{type(value).__name__} object>"  # A ruling that reads this refuses the call.


def _edited(value: Any, edit: Any) -> Any:
    """Give a person's edit, which is JSON, in the types of the value that it replaces."""
    if json.dumps(edit) == json.dumps(_as_argument(value)):
        return value
    match value, edit:
        case _, None:
            return None
        case Enum(), _:
            return type(value)(edit)
        case None | str() | int() | float(), _:
            return edit
        case bytes(), str():
            return edit.encode()
        case Decimal() | UUID() | PurePath(), str() | int() | float():
            return type(value)(str(edit))
        case date() | time_of_day(), _:
            return type(value).fromisoformat(edit)
        case timedelta(), str() if seconds := re.fullmatch(r"(-?)PT([\d.]+)S", edit):
            return timedelta(seconds=float("".join(seconds.groups())))
        case Mapping(), dict():
            return {key: _edited(value.get(key), item) for key, item in edit.items()}
        case list() | tuple() | set() | frozenset(), list():
            likes = list(value) or [None]
            return type(value)(_edited(likes[min(index, len(likes) - 1)], item) for index, item in enumerate(edit))
        case _, _ if hasattr(value, "model_validate_json"):
            return value.model_validate_json(json.dumps(edit))
        case _, dict() if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{key: _edited(getattr(value, key), item) for key, item in edit.items()})
    raise TypeError(f"{edit!r} does not spell a {type(value).__name__}.")


def _reportable(value: Any) -> Any:
    """The effect has happened by now, so what is too long or is not JSON goes as text."""
    try:
        text = json.dumps(value, default=_as_json, allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        text = value = str(value)
    return value if len(text) <= LONGEST_RESULT else f"{text[:LONGEST_RESULT]} [… cut short]"


def _as_json(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _in_words(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:4000]
