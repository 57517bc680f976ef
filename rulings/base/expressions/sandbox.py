"""A Jinja environment in which nothing runs but listed operations, each under the meter."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import BuiltinMethodType, GeneratorType, MethodType
from typing import Any

from jinja2 import StrictUndefined, Undefined, nodes, pass_context, utils
from jinja2.compiler import CodeGenerator, Frame
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedFormatter
from jinja2.visitor import NodeTransformer

from rulings.base import text
from rulings.base.expressions import meter, operations
from rulings.base.expressions.meter import ExpressionError, current

MAPPING_METHODS = {"get", "items", "keys", "values"}
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "lteq": operator.le,
    "gt": operator.gt,
    "gteq": operator.ge,
    "in": lambda left, right: left in right,
    "notin": lambda left, right: left not in right,
}
COMPARING_TESTS = {
    "eq": ["==", "eq", "equalto"],
    "ne": ["!=", "ne"],
    "lt": ["<", "lt", "lessthan"],
    "lteq": ["<=", "le"],
    "gt": [">", "gt", "greaterthan"],
    "gteq": [">=", "ge"],
    "in": ["in"],
}


class MeteredSyntax(NodeTransformer):
    """A rewrite of the syntax for which Jinja's sandbox has no hook, so that it passes the meter as well."""

    def visit_List(self, node: nodes.Expr) -> nodes.Node:
        return _through("(admit)", self.generic_visit(node))

    visit_Dict = visit_List

    def visit_Tuple(self, node: nodes.Tuple) -> nodes.Node:
        return self.visit_List(node) if node.ctx == "load" else node

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        return self.visit_List(node) if isinstance(node.arg, nodes.Slice) else self.generic_visit(node)

    def visit_Name(self, node: nodes.Name) -> nodes.Node:
        """Measure the two names under which a macro gathers its extra arguments."""
        return self.visit_List(node) if node.ctx == "load" and node.name in ("varargs", "kwargs") else node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        return _through("join", self.visit(nodes.List(node.nodes, lineno=node.lineno)))

    def visit_Output(self, node: nodes.Output) -> nodes.Node:
        node.nodes = [_through("(print)", self.visit(part)) for part in node.nodes]
        return node

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.body.insert(0, nodes.ExprStmt(_through("(check)", nodes.Const(None)), lineno=node.lineno))
        node.test = node.test and _through("(check)", node.test)
        return node


def _through(filter: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, filter, [], [], None, None, lineno=node.lineno)


class MeteredCode(CodeGenerator):
    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        super().visit_Template(MeteredSyntax().visit(node).set_environment(self.environment), frame)

    def visit_Compare(self, node: nodes.Compare, frame: Frame) -> None:
        self.write("environment.compare_chain(")
        self.visit(node.expr, frame)
        for operand in node.ops:
            self.write(f", {operand.op!r}, ")
            self.visit(operand.expr, frame)
        self.write(")")


class Sandbox(ImmutableSandboxedEnvironment):
    code_generator_class = MeteredCode
    intercepted_binops = frozenset(ImmutableSandboxedEnvironment.default_binop_table)
    concat = staticmethod(meter.concatenate)

    def __init__(self) -> None:
        # The optimizer would work out constant expressions while it compiles, which is in the web process.
        super().__init__(undefined=StrictUndefined, keep_trailing_newline=True, optimized=False)
        filters = self.unmetered_filters()
        self.filters = {"(admit)": _admit, "(check)": _check, "(print)": _print}
        for name in operations.SELECTING_FILTERS:
            self.filters[name] = _timed(filters[name])
        for name in [*operations.PROPORTIONAL_FILTERS, *operations.STEPWISE_FILTERS, *operations.FILTER_FORECASTS]:
            self.filters[name] = _metered(name, filters[name])
        tests: dict[str, Any] = dict(self.tests)
        tests |= {name: partial(self.compare, how) for how, names in COMPARING_TESTS.items() for name in names}
        self.tests = {name: _timed(test) for name, test in tests.items()}
        self.globals = {
            "range": self.globals["range"],
            "dict": _mapping,
            "namespace": lambda *pairs, **named: Namespace(_mapping(*pairs, **named)),
            "cycler": lambda *items: utils.Cycler(*current.get().admit(items)),
            "joiner": utils.Joiner,
        }

    def unmetered_filters(self) -> dict[str, Callable[..., Any]]:
        """Return every filter. Those that `operations.py` lists are then metered, and the rest left out."""
        # Jinja's own `tojson` escapes for HTML, which models then read literally.
        ours = {"pick": self._pick, "fromjson": text.load_json, "tojson": meter.as_json, "pprint": meter.pretty}
        return self.filters | ours

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Jinja tries attributes first, which would make `feed.items` a method instead of the feed's items.
        if not isinstance(obj, dict):
            return super().getattr(obj, attribute)
        return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        current.get().check()  # Filters such as `sort(attribute=...)` come here for each item.
        return super().getitem(obj, argument)

    def compare(self, how: str, left: Any, right: Any) -> bool:
        """Make any comparison, whether it is written `a < b`, `a is lt b` or `select("lt", b)`."""
        return COMPARISONS[how](left, right)

    def compare_chain(self, left: Any, how: str, right: Any, *more: Any) -> bool:
        """Make a chain of comparisons such as `a < b < c`, whose later links are in `more`."""
        current.get().check()
        return self.compare(how, left, right) and (not more or self.compare_chain(right, *more))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "+" and type(left) is type(right) is list:
            return current.get().extended(left, right)
        return _perform(self.binop_table[operator], operations.OPERATOR_FORECASTS.get(operator), left, right)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Without such a key, `page.items` is undefined like any other, and `page.items()` is still the method.
        if isinstance(function, Undefined) and function._undefined_name in MAPPING_METHODS:
            function = getattr(function._undefined_obj, function._undefined_name, function)
        limits = current.get()
        limits.hold(meter.ITEM_BYTES * len(args))
        if not isinstance(function, BuiltinMethodType | MethodType):  # It is a macro, `loop` or one of the globals.
            return limits.admit(super().call(context, function, *args, **kwargs))
        name, call = function.__name__, partial(super().call, context, function)
        if forecast := operations.METHOD_FORECASTS.get(name):
            forecast = partial(forecast, function.__self__)
        elif name not in operations.PROPORTIONAL_METHODS:
            raise ExpressionError(f"a template cannot call the method '{name}'. Use a filter, or do this in a tool")
        # Inside a loop or a block, Jinja adds that scope's variables, which are not for a method.
        named = {key: value for key, value in kwargs.items() if key not in ("_loop_vars", "_block_vars")}
        return _perform(call, forecast, *limits.admit(args), **named)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if super().wrap_str_format(value) is None:
            return None

        def format(*args: Any, **kwargs: Any) -> str:
            given = ((), *args) if value.__name__ == "format_map" else (args, kwargs)
            return MeteredFormatter(self).vformat(value.__self__, *given)

        return format

    def _pick(self, value: Any, *keys: str) -> Any:
        """Return only these keys of a mapping, or of each mapping in a list."""
        value = meter.to_plain_data(value)
        if isinstance(value, list):
            return list(current.get().each(self._pick(item, *keys) for item in value))
        return {key: self.getattr(value, key) for key in keys}


class MeteredFormatter(SandboxedFormatter):
    """The formatter of one `"{}".format(...)`, which counts the characters as it goes."""

    length = 0

    def format_field(self, value: Any, format_spec: str) -> str:
        limits = current.get()
        limits.check()
        limits.size(value)
        # A date's layout can have many widths, and Python lets the result be 256 times as long as the layout.
        limits.expect(max([256 * len(format_spec), *map(int, re.findall(r"\d+", format_spec))]))
        field = super().format_field(value, format_spec)
        self.length += len(field)
        limits.expect(self.length)
        return field

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        current.get().size(value)
        return super().convert_field(value, conversion)


class Namespace(utils.Namespace):
    def __repr__(self) -> str:
        """Hide the contents, which Jinja would print though nothing has measured them."""
        return "<Namespace>"


def _mapping(pairs: Any = (), /, **named: Any) -> dict[Any, Any]:
    return dict(pairs if isinstance(pairs, Mapping) else current.get().each(pairs), **named)


def _perform(operation: Callable[..., Any], forecast: operations.Forecast | None, /, *args: Any, **kwargs: Any) -> Any:
    limits = current.get()
    given: Sequence[Any] = args
    if forecast:
        given = [list(each) if isinstance(each, Iterator) and meter.is_data(each) else each for each in args]
        try:
            characters = forecast(*given, **kwargs)
        except TypeError:
            raise ExpressionError("an operator, a filter or a method is given a value of the wrong kind") from None
        limits.expect(characters)
    return limits.admit(operation(*given, **kwargs))


def _metered(name: str, filter: Callable[..., Any]) -> Callable[..., Any]:
    forecast, stepwise = operations.FILTER_FORECASTS.get(name), name in operations.STEPWISE_FILTERS

    @pass_context
    def metered(context: Context, value: Any, /, *args: Any, **kwargs: Any) -> Any:
        limits = current.get()
        if not isinstance(value, str | list | dict):
            limits.size(value)
        value = limits.each(value) if stepwise else value
        return _perform(partial(context.call, filter), forecast, value, *args, **kwargs)

    return metered


def _timed(function: Callable[..., Any]) -> Callable[..., Any]:
    wants_more = hasattr(function, "jinja_pass_arg")

    @pass_context
    def timed(context: Context, /, *args: Any, **kwargs: Any) -> Any:
        limits = current.get()
        limits.check()
        result = context.call(function, *args, **kwargs) if wants_more else function(*args, **kwargs)
        return limits.paced(result) if isinstance(result, GeneratorType) else result

    return timed


# Jinja never runs a filter that takes the context while it compiles. No template can spell these three's names.
@pass_context
def _admit(context: Context, value: Any) -> Any:
    return current.get().admit(value)


@pass_context
def _check(context: Context, value: Any) -> Any:
    current.get().check()
    return value


@pass_context
def _print(context: Context, value: Any) -> str:
    text, limits = meter.as_text(value), current.get()
    limits.check()
    limits.hold(meter.ITEM_BYTES + len(text))
    return text
