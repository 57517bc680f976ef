import json

import pytest

from loops.engine import store
from loops.tools.schemas import conform
from rulings.base.errors import Refused

LOOP = {"name": "codes", "input": {"pattern": "^a{30000}$"}, "steps": [{"id": "one", "transform": 1}]}


def test_a_pattern_that_apply_refuses_does_not_keep_a_stored_loop_from_loading(engine):
    with pytest.raises(Refused, match="usable pattern"):
        engine.apply(json.dumps({"kind": "loop", **LOOP}))
    assert store.parse("loop", LOOP).input == LOOP["input"]


def test_a_value_that_meets_such_a_pattern_is_refused_with_the_pattern_named():
    with pytest.raises(ValueError, match=r"pattern '\(\?x\) a'"):
        conform({"pattern": "(?x) a"}, "a")
