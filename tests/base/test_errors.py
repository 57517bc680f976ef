import ast
import pickle
import re
from pathlib import Path

import pytest

from loops.traces.drafting import Incomplete
from rulings.base.documents import Invalid, Problem
from rulings.base.errors import NotAllowed, Refused


@pytest.mark.parametrize(
    ("refusal", "text"),
    [
        (Refused("It has ended."), "It has ended."),
        (NotAllowed("It takes an owner.", "Ask one."), "It takes an owner. Ask one."),
        (Invalid([Problem("a.yaml", 2, "No name.")]), "a.yaml, line 2: No name.\nNothing was stored."),
        (Incomplete("kind: loop", ["Add a model."]), "The draft was not stored. Add a model."),
    ],
)
def test_a_refusal_reads_as_one_text_and_survives_pickling(refusal, text):
    copy = pickle.loads(pickle.dumps(refusal))
    assert (str(copy), type(copy), vars(copy)) == (text, type(refusal), vars(refusal))


@pytest.mark.slow
def test_no_refusal_writes_its_fix_into_its_cause():
    root = Path(__file__).parents[2]
    joined = [
        f"{path.relative_to(root)}:{node.lineno}"
        for package in ("console", "loops", "rulings")
        for path in (root / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in {"Refused", "NotAllowed"}
        if len(node.args) == 1 and re.search(r"[.?] ([A-Z`]|\{suggest)", ast.unparse(node.args[0]))
    ]
    assert not joined, "Write Refused(cause, fix), so that the API can give each by itself."
