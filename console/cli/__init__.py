"""The `loopcourt` command. Each module that `console.commands` imports adds its own commands to `root.loopcourt`."""

import gc
import logging
import sys
from collections.abc import Sequence
from itertools import takewhile

import click

from console.cli import output
from console.cli.root import loopcourt
from rulings import outages
from rulings.base.errors import Refused

logger = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Without `argv`, take over this process's arguments and output."""
    gc.set_threshold(20_000)  # At the default of 700, start-up spends a good part of its time collecting nothing.
    words = list(sys.argv[1:] if argv is None else argv)
    # Looked for before parsing, so that a command which cannot be parsed still answers in JSON.
    as_json = "--json" in takewhile(lambda word: word != "--", words)  # What follows may be the command of `exec`.
    invocation = output.Invocation(as_json=as_json, out=sys.stdout, owns_process=argv is None)
    try:
        return loopcourt.main(words, "loopcourt", standalone_mode=False, obj=invocation) or 0
    except click.UsageError as error:
        error.show()
        invocation.print({"error": error.format_message()}, "")
        return 2
    except Refused as error:
        why = str(error)
    except click.Abort:
        why = "Interrupted."
    except Exception as error:
        why = outages.explain(error) if outages.advice(error) else _own_fault(error)
    output.warn(why)
    invocation.print({"error": why}, "")
    return 1


def _own_fault(error: Exception) -> str:
    logger.error("The command met a fault in Loopcourt.", exc_info=error)
    return f"Loopcourt met a fault of its own ({type(error).__name__}). Please report it with the traceback above."
