"""Templates and conditions, in sandboxed Jinja.

Only text written in a definition or a rule is ever compiled. Data goes in as values, so braces in it stay braces.
`meter.py` states the limits of an evaluation, `operations.py` lists what it may do, and `sandbox.py` joins the two.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import compress, islice
from typing import Any

from jinja2 import TemplateSyntaxError, meta, nodes

from rulings.base.cpu_limits import OutOfTime
from rulings.base.expressions.meter import SECONDS, EvaluationMeter, ExpressionError, current, to_plain_data
from rulings.base.expressions.sandbox import Sandbox

__all__ = ["LONE_EXPRESSION", "ExpressionError", "Sandbox", "evaluate", "references", "render", "sieve"]

MOST_TOKENS = 20_000
"""The most pieces of code in one template, which is what compiling it costs. A stretch of plain text is one."""
LONE_EXPRESSION = re.compile(r"\s*\{\{-?((?:(?!\{\{).)*?)-?\}\}\s*", re.DOTALL)

Names = Mapping[str, Any]
Compiled = Callable[[Names], Any]

_sandbox = Sandbox()


def _without_braces(source: str) -> str:
    """Return a condition without its braces. People write it with and without, and both mean the same."""
    return lone[1] if (lone := LONE_EXPRESSION.fullmatch(source)) else source


@lru_cache(maxsize=4096)
def _compile_expression(source: str, sandbox: Sandbox) -> Compiled:
    return sandbox.compile_expression(_without_braces(source).strip(), undefined_to_none=False)


@lru_cache(maxsize=4096)
def _compile_template(source: str, sandbox: Sandbox) -> Compiled:
    if LONE_EXPRESSION.fullmatch(source):
        body = sandbox.parse(source.strip()).body
        if len(body) == 1 and len(list(body[0].iter_child_nodes())) == 1:
            return _compile_expression(source, sandbox)
    template = sandbox.from_string(source)
    return lambda names: sandbox.concat(template.root_render_func(template.new_context(dict(names))))


def _as_expression_error(source: Any, error: Exception) -> ExpressionError:
    """Word an error for the template's author, whose mistake it is whenever a filter or an operator raises."""
    if isinstance(error, OutOfTime):
        cause = f"it takes more than {SECONDS} seconds. Loop over less, or do this work in a tool"
    elif isinstance(error, RecursionError):
        cause = "it is nested too deeply, or calls itself without end"
    else:
        cause = str(error)[:500].replace("'dict object' has no attribute", "there is no key")
        cause = cause.replace("'None' has no attribute", "the value is null, so it has no")
        cause = re.sub(r"'[\w.]+ object' has no attribute", "this value has no", cause)
    return ExpressionError(f"Could not work out {str(source).strip()[:120]!r}: {cause.rstrip('.')}.")


def _prepare(source: Any, compile: Callable[[str], Compiled]) -> Compiled:
    """Compile every string inside the source. The meter starts afterwards, since only a first use pays for this."""
    if isinstance(source, dict):
        fields = {key: _prepare(part, compile) for key, part in source.items()}
        return lambda names: {key: field(names) for key, field in fields.items()}
    if isinstance(source, list):
        items = [_prepare(part, compile) for part in source]
        return lambda names: [item(names) for item in items]
    if not isinstance(source, str):
        return lambda names: source
    try:
        compiled = compile(source)
    except Exception as error:
        raise _as_expression_error(source, error) from None

    def work_out(names: Names) -> Any:
        try:
            value = to_plain_data(compiled(names))
            # A text that was too long to make can only be one that was given, and is passed on as it is.
            return value if isinstance(value, str) else current.get().admit(value)
        except Exception as error:
            raise _as_expression_error(source, error) from None

    return work_out


def _run(source: Any, compile: Callable[[str], Compiled], names: Names) -> Any:
    prepared, meter = _prepare(source, compile), EvaluationMeter(names)
    token = current.set(meter)
    try:
        value = prepared(names)
    finally:
        current.reset(token)
    try:
        return meter.admit(value) if isinstance(source, dict | list) else value
    except (ExpressionError, OutOfTime) as error:
        raise _as_expression_error(source, error) from None


def evaluate(source: str, names: Names, sandbox: Sandbox = _sandbox) -> Any:
    """Return the value of an expression, or raise ExpressionError."""
    return _run(source, lambda text: _compile_expression(text, sandbox), names)


def render(template: Any, names: Names) -> Any:
    """Fill in every string inside `template`. A string that is one `{{ x }}` gives x itself, whatever its type."""
    return _run(template, lambda text: _compile_template(text, _sandbox), names)


def sieve(conditions: Sequence[str], sandbox: Sandbox = _sandbox) -> Callable[[Names], Iterable[int]]:
    """Return a function that gives the positions of the true conditions, or all if any cannot be worked out.

    Setting Jinja up costs twenty times what one comparison does, so they are all evaluated as one expression.
    """
    marks = ", ".join(f"'1' if ({_without_braces(condition)}) else ''" for condition in conditions)
    together = f"[{marks}]"

    def sift(names: Names) -> Iterable[int]:
        try:
            return compress(range(len(conditions)), evaluate(together, names, sandbox))
        except ExpressionError:
            return range(len(conditions))

    return sift


def references(source: str, *, expression: bool) -> Iterator[tuple[str, str | None]]:
    """Check the syntax, and yield each outside name that the source reads, alone and with each key that it takes."""
    whole = f"{{{{ {_without_braces(source)} }}}}" if expression else source
    try:
        if any(islice(_sandbox.lex(whole), MOST_TOKENS, None)):
            raise ExpressionError(f"This has more than {MOST_TOKENS:,} names, signs and spaces. Split it over steps.")
        (_compile_expression if expression else _compile_template)(source, _sandbox)
        tree = _sandbox.parse(whole)
    except TemplateSyntaxError as error:
        cause = str(error.message).rstrip(".")
        raise ExpressionError(f"This is not a valid {'expression' if expression else 'template'}: {cause}.") from None
    except (RecursionError, SyntaxError):  # Python itself compiles only so many brackets and blocks within each other.
        raise ExpressionError("This is nested too deeply. Split it over several steps.") from None
    outside = meta.find_undeclared_variables(tree)
    yield from ((name, None) for name in sorted(outside))
    for node in tree.find_all(nodes.Expr):
        match node:
            case nodes.Getattr(node=nodes.Name(name=name), attr=key) if name in outside:
                yield name, key
            case nodes.Getitem(node=nodes.Name(name=name), arg=nodes.Const(value=key)) if name in outside:
                yield name, str(key)
