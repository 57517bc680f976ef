"""Regular expressions that a user or a server wrote. They are compiled here alone, and matched against the clock.

Python's `re` cannot be interrupted. The `regex` package can, and knows `\\p{L}` and `(?<name>...)`. But its time limit
counts the work of every thread, and it crawls if it shares the interpreter with busy ones. So a match gets a moment
with the interpreter to itself, and one that needs longer is made by a child process.
"""

import json
import re
import subprocess
import sys
from contextlib import suppress
from functools import lru_cache

import regex

from rulings.base.cpu_limits import CpuAllowance

LONGEST = 20_000
"""The most characters in a pattern, once each repeat such as {5} is written out, as compiling it does."""
SECONDS = 1
"""The processor time for one match."""
IN_PROCESS_SECONDS = 0.02
GLOB_SECONDS = 0.25
LONGEST_WAIT = 60  # Seconds, for a child on a busy machine.

# One step of a match can pass over the whole text, at a cost of up to the pattern's length times the text's, and
# `regex` reads the clock only every few hundred steps. These are sizes of that product.
SMALL, LARGE = 20_000, 1_000_000

CHILD = """
import json, signal, sys, time, regex
expression, text, seconds = json.load(sys.stdin)
if hasattr(signal, "setitimer"):  # It ends the process even in the middle of a step. Windows lacks it.
    signal.setitimer(signal.ITIMER_PROF, seconds)
began = time.process_time()
found = regex.search(expression, text, timeout=seconds)
print(json.dumps([bool(found), time.process_time() - began]))
"""

TOKEN = re.compile(
    r"""
    (?P<anything> \[\^\] (?=[*+?{)|$]|\Z) )
    | (?P<set> \[ \^?+ \]?+ (?: \\. | \[:\^?[a-z]+:\] | [^\]] )*+ \]? )
    | (?P<repeat> \{ (?=,?\d) (?P<least>\d*) (?:,\d*)? \} )
    | (?P<open> \( (?: \?(?: [:=!>] | <[=!] | P?<\w+> | P=\w+ | [aimsu]*-?[ims]*(?=[:)]) ) | (?![?*]) ) )
    | \\[pPuN]\{[\w =&-]*\} | \\k<\w+> | \\c[A-Za-z] | \\u[dD][89abAB]\w\w\\u[dD]\w{3} | \\. | .
    """,
    re.VERBOSE | re.DOTALL,
)
IN_SET = re.compile(r"-(?=\\[dwDW])|\\u\{\w+\}|\\c[A-Za-z]|\\u[dD][89abAB]\w\w\\u[dD]\w{3}|\\.", re.DOTALL)
SETS = ("[", r"\p", r"\P", r"\s", r"\S")
ASCII_SETS = {
    r"\d": "0-9",
    r"\w": "_a-zA-Z0-9",
    r"\D": r"\x00-/:-\U0010ffff",
    r"\W": r"\x00-/:-@\[-\^`{-\U0010ffff",
}

_compile_untranslated = lru_cache(maxsize=4096)(regex.compile)


class BadPattern(ValueError):
    """The pattern cannot be compiled."""


class SlowPattern(ValueError):
    """The pattern took too long to match."""


def search(pattern: str, text: str, allowance: CpuAllowance) -> bool:
    """Return whether a pattern in JavaScript's dialect, ECMA-262, matches anywhere in the text.

    Raise BadPattern, SlowPattern, or OutOfTime if the allowance was used up already.
    """
    size, seconds = len(pattern) * len(text), min(SECONDS, allowance.left())
    if size <= LARGE:
        with suppress(TimeoutError):
            compiled = compile(pattern, stepwise=size > SMALL)
            return bool(compiled.search(text, timeout=IN_PROCESS_SECONDS, concurrent=False))
    job = json.dumps([compile(pattern).pattern, text, seconds]).encode()
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-c", CHILD], input=job, capture_output=True, check=True, timeout=LONGEST_WAIT
        )
    except subprocess.SubprocessError:
        raise SlowPattern(
            f"The pattern {pattern[:120]!r} takes too long to match {text[:60]!r}. "
            "Rewrite it so that a text can match in only one way, or use it on shorter texts."
        ) from None
    found, used = json.loads(child.stdout)
    allowance.spend(used)
    return bool(found)


def search_for_glob(glob: object, expression: str, path: str) -> regex.Match | None:
    """Match the expression, in Python's dialect, that a library has made of a glob, or raise SlowPattern."""
    try:
        return _compile_untranslated(expression).search(path, timeout=GLOB_SECONDS, concurrent=False)
    except TimeoutError:
        raise SlowPattern(f"The pattern {glob!r:.120} takes too long to match. Use fewer stars.") from None


@lru_cache(maxsize=128)
def compile(pattern: str, *, stepwise: bool = False) -> regex.Pattern:
    """Compile a pattern, or raise BadPattern. Python's additions, such as `(?i)` and `(?P<name>...)`, are accepted.

    With `stepwise`, each character that a set matches is a step of its own. That is slower, but can be interrupted.
    """
    if len(pattern) > LONGEST or _length_written_out(tokens := list(TOKEN.finditer(pattern))) > LONGEST:
        raise BadPattern(f"with its repeats written out, it is over {LONGEST:,} characters. Use minLength for a length")
    flags = "".join(token[0][2:] for token in tokens if token["open"] and token[0][2:].isalpha())
    try:
        parts = [_translate(token, flags) for token in tokens]
        if stepwise:
            parts = [rf"(?:{part}(?!(?!)))" if part.startswith(SETS) else part for part in parts]
        return regex.compile("".join(parts), cache_pattern=False)
    except (regex.error, ValueError, OverflowError) as error:
        raise BadPattern(getattr(error, "msg", str(error))) from None
    except RecursionError:
        raise BadPattern("its groups are nested too deeply") from None


def _length_written_out(tokens: list[re.Match[str]]) -> int:
    groups, last = [0], 0
    for token in tokens:
        if token["open"]:
            groups.append(0)
        elif token[0] == ")" and len(groups) > 1:
            last = groups.pop() + 1
            groups[-1] += last
        elif token["repeat"] or token[0] == "+":
            copies = int((token["least"] or "0")[:9]) if token["repeat"] else 1
            groups[-1] += last * copies
            last *= copies + 1
        else:
            last = len(token[0]) // 20 + 1
            groups[-1] += last
        if groups[-1] > LONGEST:
            break
    return sum(groups)


def _translate(token: re.Match[str], flags: str) -> str:
    """Return the token as `regex` must be given it, where the two dialects differ."""
    if token["anything"]:
        return "(?s:.)"
    if token["set"]:
        return IN_SET.sub(lambda found: ASCII_SETS.get(found[0]) or _escape(found[0]), token[0])
    match text := token[0]:
        case "(" if not token["open"]:  # `regex` would read recursion, or another of its own additions.
            raise ValueError("it has a kind of group that JSON Schema does not know")
        case "$" if "m" not in flags:  # In Python it also matches before a last line break.
            return r"\Z"
        case "." if "s" not in flags:
            return r"[^\n\r\u2028\u2029]"
        case "{":  # `regex` would read {id} as leave to match with mistakes.
            return r"\{"
        case r"\b" | r"\B":
            return f"(?a:{text})"
        case _ if text in ASCII_SETS:
            return f"[{ASCII_SETS[text]}]"
    return _escape(text) if text.startswith("\\") else text


def _escape(text: str) -> str:
    if text == "-":
        return r"\-"
    if text.startswith(r"\k<"):
        return f"(?P={text[3:-1]})"
    if text.startswith(r"\u{"):
        return rf"\U{int(text[3:-1], 16):08x}"
    if text.startswith(r"\u") and len(text) > 2:  # It is a surrogate pair.
        return bytes.fromhex(text.replace(r"\u", "")).decode("utf-16-be")
    if text.startswith(r"\c") and len(text) > 2:
        return rf"\x{ord(text[2]) % 32:02x}"
    return text
