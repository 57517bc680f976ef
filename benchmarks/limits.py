"""What it costs to turn away one input that asks for endless time or memory. Each case has a process of its own."""

import io
import os
import resource
import zipfile
from collections.abc import Callable
from tempfile import TemporaryDirectory

import django
import openpyxl

CAP_SECONDS, CAP_BYTES = 20, 2_500_000_000


def workbook_with(rows: str) -> io.BytesIO:
    book = openpyxl.Workbook()
    book.active.append(["name"])
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as parts, zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as changed:
        for name in parts.namelist():
            changed.writestr(name, parts.read(name).decode().replace("</sheetData>", f"{rows}</sheetData>"))
    return io.BytesIO(file.getvalue())


def cases() -> dict[str, Callable[[], object]]:
    from loops.code.upkeep import junit
    from loops.tools.feeds import parse_feed
    from loops.tools.schemas import conform
    from rulings.base import tables
    from rulings.base.expressions import render

    sentence = "please refund my order from last week because it broke!"
    choices = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": {"type": "null"}}
    loops = "{% for a in range(100000) %}{% for b in range(100000) %}{% endfor %}{% endfor %}"
    entity = f'<!DOCTYPE rss [\n<!ENTITY a "{"x" * 100_000}">\n]>\n<rss><item><title>{"&a;" * 20_000}</title></item>'
    defaults = f"<!DOCTYPE t [<!ATTLIST a b CDATA '{'x' * 10**6}'>]><testsuite>{'<a/>' * 200_000}</testsuite>"
    return {
        "Nothing": lambda: None,
        "`^([a-z]+ ?)+$` on a sentence": lambda: conform({"pattern": "^([a-z]+ ?)+$"}, sentence),
        "A pattern with no quick answer": lambda: conform({"pattern": r"^(a|a|aa)+\1$"}, "a" * 60 + "!"),
        "`anyOf` doubled 40 times": lambda: conform({"$ref": "#/$defs/0", "$defs": choices}, 1),
        "`uniqueItems` on 20,000 objects": lambda: conform({"uniqueItems": True}, [{"n": n} for n in range(20_000)]),
        "Two nested `range(100000)`": lambda: render(loops, {}),
        "`[[[0]*1000]*1000]*1000`": lambda: render("{{ [[[0]*1000]*1000]*1000 }}", {}),
        "`replace('a', s)` on 30 kB": lambda: render("{{ s | replace('a', s) }}", {"s": "a" * 30_000}),
        "A row of 5,000,000 empty cells": lambda: tables.read(workbook_with(f"<row>{'<c/>' * 5_000_000}</row>"), {}),
        "A feed that repeats a long entity": lambda: parse_feed(entity.encode()),
        "JUnit XML with a long default attribute": lambda: junit.read(defaults.encode()),
    }


def measure(case: Callable[[], object]) -> str:
    if not (child := os.fork()):
        resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))
        resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
        try:
            case()
            os._exit(0)
        except MemoryError:
            os._exit(2)
        except Exception:
            os._exit(1)
    _, status, used = os.wait4(child, 0)
    outcome = {0: "Accepted", 1: "Refused"}.get(os.waitstatus_to_exitcode(status), "Hit the cap")
    return f"{outcome} | {used.ru_utime + used.ru_stime:.2f} | {used.ru_maxrss // 1000:,}"


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        os.environ |= {"LOOPCOURT_HOME": home, "DJANGO_SETTINGS_MODULE": "console.settings"}
        django.setup()
        print("| Input | Outcome | Processor seconds | Peak MB |\n|---|---|---|---|", flush=True)
        for name, case in cases().items():
            print(f"| {name} | {measure(case)} |", flush=True)
