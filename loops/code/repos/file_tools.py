"""Reading and changing a working copy's files. These run outside the sandbox, so they follow no link at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import Field

from loops.code.repos import working_copies
from loops.code.repos.working_copies import Checkout
from loops.sandbox.bubblewrap import WORK
from loops.tools import Call, ToolError, tool

LARGEST_FILE = 1_000_000  # Bytes.
MOST_CHARACTERS, MOST_FILES, MOST_MATCHES, LONGEST_MATCH = 40_000, 500, 100, 300
SECONDS = 900  # The copy may have to be fetched first.

Relative = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00]+$")]
Content = Annotated[str, Field(max_length=LARGEST_FILE)]


@tool(effect="read", timeout=SECONDS, echoes=True)
def list_files(call: Call, path: Relative = ".") -> dict[str, Any]:
    """List the working copy's files under a folder, at any depth, without those that git ignores."""
    with _locate(call, path) as (checkout, folder):
        names = _names_under(checkout, folder)
    return {"files": names[:MOST_FILES], "left_out": max(0, len(names) - MOST_FILES)}


@tool(effect="read", timeout=SECONDS, echoes=True)
def read_file(path: Relative, call: Call, from_line: Annotated[int, Field(ge=1)] = 1) -> str:
    """Read a text file of the working copy. A long one comes in parts, and says where to go on from."""
    with _locate(call, path) as (_, file):
        rest = "\n".join(_text_of(file).split("\n")[from_line - 1 :])
    if len(rest) <= MOST_CHARACTERS:
        return rest
    part = rest[:MOST_CHARACTERS].rsplit("\n", 1)[0]
    following = from_line + part.count("\n") + 1
    return f"{part}\n[Cut short. Go on with from_line {following}.]"


@tool(effect="read", timeout=SECONDS, echoes=True)
def search_files(
    text: Annotated[str, Field(min_length=1, max_length=1000)], call: Call, path: Relative = "."
) -> dict[str, Any]:
    """Find the lines of the working copy that hold some text.

    Args:
        text: Taken literally, in any case.
        path: The folder or file to look in.
    """
    with _locate(call, path) as (checkout, folder):
        found = list(islice(_matches(checkout, folder, text.casefold()), MOST_MATCHES + 1))
    return {"matches": found[:MOST_MATCHES], "more": len(found) > MOST_MATCHES}


@tool(effect="idempotent", timeout=SECONDS)
def write_file(path: Relative, text: Content, call: Call) -> str:
    """Create or replace a file of the working copy."""
    with _locate(call, path, to_change=True) as (_, file):
        _write(file, text)
    return f"Wrote {path}."


@tool(effect="once", timeout=SECONDS)
def edit_file(path: Relative, old: Annotated[Content, Field(min_length=1)], new: Content, call: Call) -> str:
    """Replace one passage in a file of the working copy.

    Args:
        old: The exact text, which must be in the file just once.
    """
    with _locate(call, path, to_change=True) as (_, file):
        text = _text_of(file)
        if text.count("\r\n") == text.count("\n") > 0:  # Models write LF, whatever they have read.
            old, new = (each.replace("\r\n", "\n").replace("\n", "\r\n") for each in (old, new))
        if (times := text.count(old)) != 1:
            advice = "Give more of what surrounds it." if times else "Read the file, and copy the text exactly."
            raise ToolError(f"That text is in {path} {times} times. {advice}")
        _write(file, text.replace(old, new))
    return f"Edited {path}."


@tool(effect="idempotent", timeout=SECONDS)
def delete_file(path: Relative, call: Call) -> str:
    """Delete one file of the working copy."""
    with _locate(call, path, to_change=True) as (_, file):
        if not os.path.lexists(file):
            return f"There is no {path}."
        file.unlink()
    return f"Deleted {path}."


@contextmanager
def _locate(call: Call, path: str, *, to_change: bool = False) -> Iterator[tuple[Checkout, Path]]:
    """Give the path's place in the working copy. No command runs meanwhile, so none can swap a link in."""
    copy = working_copies.for_call(call)
    with copy.using(call, to_change=to_change) as place:
        try:
            yield copy.checkout, _inside(place.folder, path)
        except OSError as error:  # Its own message would give away where the copy is.
            raise ToolError(f"{path}: {error.strerror}.") from None


def _inside(folder: Path, path: str) -> Path:
    relative = PurePosixPath(path.removeprefix(f"{WORK}/"))  # As commands see it.
    if relative.is_absolute() or ".." in relative.parts:
        raise ToolError(f"{path} is not within the working copy. Give a path from its top, without '..'.")
    if any(part.lower() == ".git" for part in relative.parts):
        raise ToolError("Nothing in .git is part of the work. Change the files themselves.")
    for parent in reversed(relative.parents[:-1]):
        if (folder / parent).is_symlink():
            raise ToolError(f"{parent} is a link, and links are not followed. Give the real path.")
    return folder / relative


def _require_plain(file: Path) -> None:
    if file.is_symlink():
        raise ToolError(f"{file.name} is a link to {file.readlink()}, and links are not followed. Give the real path.")
    if not stat.S_ISREG(file.lstat().st_mode):
        raise ToolError("That is not a plain file. `list_files` lists a folder.")


def _text_of(file: Path) -> str:
    _require_plain(file)
    if file.stat().st_size > LARGEST_FILE:
        raise ToolError(f"{file.name} is over {LARGEST_FILE:,} bytes. Use a command on it.")
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := file.read_bytes().decode()):
            return text
    raise ToolError(f"{file.name} is not UTF-8 text. Use a command on it.")


def _write(file: Path, text: str) -> None:
    if len(content := text.encode()) > LARGEST_FILE:
        raise ToolError(f"{file.name} would be over {LARGEST_FILE:,} bytes. Split it.")
    if os.path.lexists(file):
        _require_plain(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)


def _names_under(checkout: Checkout, folder: Path) -> list[str]:
    folder.lstat()  # A wrong name is an error, not an empty list.
    top = folder.relative_to(checkout.folder)
    return [name for name in checkout.files() if PurePosixPath(name).is_relative_to(top)]


def _matches(checkout: Checkout, folder: Path, text: str) -> Iterator[str]:
    for name in _names_under(checkout, folder):
        with suppress(ToolError, OSError):
            for number, line in enumerate(_text_of(_inside(checkout.folder, name)).split("\n"), 1):
                if text in line.casefold():
                    yield f"{name}:{number}: {line.strip()[:LONGEST_MATCH]}"
