"""Every operator, filter and method that a template may use, by what it can cost.

The meter looks between operations, and cannot interrupt one. So each either takes time and memory in proportion to
values that the meter has admitted, or has a forecast, by which it is refused before it starts.
"""

import re
from collections.abc import Callable, Mapping, Sized
from typing import Any

from rulings.base.expressions.meter import ExpressionError, current

Forecast = Callable[..., int]
"""A function from an operation's own arguments to the most characters that it makes, or the equal in work."""

SLOW_FILTER_CHARACTERS = 5_000

SELECTING_FILTERS = {
    *("attr", "count", "d", "default", "first", "last", "length", "max", "min"),
    *("reject", "rejectattr", "select", "selectattr"),
}
"""The filters that give a count, or part of what they were given, so that their results need no measuring."""
STEPWISE_FILTERS = {"sum", "unique"}
"""The filters in which an item can cost as much as all before it. They get their items one by one from the meter."""
PROPORTIONAL_FILTERS = {
    *("abs", "capitalize", "dictsort", "e", "escape", "filesizeformat", "float", "forceescape", "fromjson", "int"),
    *("items", "lower", "map", "pprint", "reverse", "safe", "slice", "string"),
    *("striptags", "title", "truncate", "upper", "urlencode", "wordcount", "xmlattr"),
}
PROPORTIONAL_METHODS = {
    *("capitalize", "casefold", "count", "endswith", "find", "index", "lower", "partition", "removeprefix"),
    *("removesuffix", "split", "splitlines", "startswith", "swapcase", "title", "upper"),
    *("isalnum", "isalpha", "isascii", "isdecimal", "isdigit", "isidentifier", "islower", "isnumeric", "isprintable"),
    *("isspace", "istitle", "isupper"),
    *("copy", "get", "items", "keys", "values", "difference", "intersection", "isdisjoint", "issubset", "union"),
    *("is_integer", "date", "isoformat", "isoweekday", "time", "timestamp", "total_seconds", "weekday"),
    *("changed", "cycle", "next", "reset"),  # Those of `loop` and of a `cycler`.
}


def _size(value: Any) -> int:
    return len(value) if isinstance(value, str) else current.get().size(value)


def _repetition_size(left: Any, right: Any) -> int:
    items, times = (right, left) if isinstance(left, int) else (left, right)
    return len(items) * times if isinstance(items, Sized) and isinstance(times, int) else 0


def _power_size(base: Any, exponent: Any) -> int:
    return base.bit_length() * exponent * 100 if isinstance(base, int) and isinstance(exponent, int) else 0


def _interpolation_size(text: Any, values: Any) -> int:
    if not isinstance(text, str):
        return 0
    named = isinstance(values, Mapping)
    given = list(values.values()) if named else values if isinstance(values, tuple) else [values]
    # A width or a precision follows the % and its flags, or else the bracket that ends a name.
    fields = re.findall(rf"[%{')' if named else ''}][-#0 +]*+([\d*]*)\.?([\d*]*)", text)
    starred = max((abs(value) for value in given if isinstance(value, int)), default=0)
    widths = sum(starred if "*" in width else int(width or 0) for field in fields for width in field)
    sizes = [_size(value) for value in given]
    return widths + (text.count("%") * max(sizes, default=0) if named else sum(sizes))


def _padding_size(text: Any, width: int = 0, *fill: Any) -> int:
    return width


def _replacement_size(text: Any, old: Any, new: Any, count: int | None = None) -> int:
    found = str(text).count(str(old))
    if count is not None and count >= 0:
        found = min(found, count)
    return _size(text) + found * (_size(new) - _size(old))


def _join_size(value: Any, d: Any = "", attribute: Any = None) -> int:
    return _list_size(value) + (len(value) - 1) * _size(d)


def _list_size(value: Any) -> int:
    """Count each character of a text as an item, with quotes and a comma."""
    return 4 * len(value) if isinstance(value, str) else 0


def _indent_size(text: Any, width: int | str = 4, first: bool = False, blank: bool = False) -> int:
    return (len(str(text).splitlines()) + 1) * (len(width) if isinstance(width, str) else width)


def _search_work(text: Any, *sought: Any, **named: Any) -> int:
    """Count the worst case, in which each character is compared with each that is sought. A hundred count as one."""
    return _size(text) * sum(len(each) for each in (*sought, *named.values()) if isinstance(each, str)) // 100


def _sort_size(value: Any, reverse: bool = False, case_sensitive: bool = False, attribute: Any = None) -> int:
    """Count a lower-case copy of the value for each attribute after the first. Ten characters count as one."""
    return _list_size(value) + str(attribute).count(",") * _size(value) // 10


def _grouping_size(value: Any, attribute: Any, default: Any = None, case_sensitive: bool = False) -> int:
    return _list_size(value) + len(value) * _size(default or "")


def _wrapping_size(
    text: str,
    width: int = 79,
    break_long_words: bool = True,
    wrapstring: str | None = None,
    break_on_hyphens: bool = True,
) -> int:
    _refuse_long_text(max(re.findall(r"[^ \t\n]+|[ \t]+", text), key=len, default=""))
    return 2 * len(text) // max(width, 2) * len(wrapstring or "") + text.count("\n") * len(wrapstring or "")


def _refuse_long_text(*values: Any, **named: Any) -> int:
    if sum(map(_size, (*values, *named.values()))) > SLOW_FILTER_CHARACTERS:
        raise ExpressionError(f"this filter takes at most {SLOW_FILTER_CHARACTERS:,} characters at once. Cut the text")
    return 0


OPERATOR_FORECASTS: dict[str, Forecast] = {"*": _repetition_size, "**": _power_size, "%": _interpolation_size}
FILTER_FORECASTS: dict[str, Forecast] = {
    "batch": lambda value, linecount, fill_with=None: _list_size(value) + (0 if fill_with is None else linecount),
    "center": _padding_size,
    "format": lambda text, *values, **named: _interpolation_size(str(text), named or values),
    "groupby": _grouping_size,
    "indent": _indent_size,
    "join": _join_size,
    "list": _list_size,
    "pick": lambda value, *keys: len(value) * len(keys) if isinstance(value, list) else 0,
    "replace": _replacement_size,
    "round": lambda value, precision=0, method="common": precision**2,
    "sort": _sort_size,
    "tojson": lambda value, indent=None: (len(indent) if isinstance(indent, str) else indent or 0) ** 2,
    "trim": _search_work,
    "urlize": _refuse_long_text,
    "wordwrap": _wrapping_size,
}
METHOD_FORECASTS: dict[str, Forecast] = {
    **dict.fromkeys(["center", "ljust", "rjust", "zfill"], _padding_size),
    **dict.fromkeys(["lstrip", "rstrip", "strip", "rfind", "rindex", "rpartition", "rsplit"], _search_work),
    "expandtabs": lambda text, tabsize=8: text.count("\t") * tabsize,
    "join": lambda separator, items: _join_size(items, separator),
    "replace": _replacement_size,
    "strftime": lambda moment, layout: 256 * len(layout),
}
