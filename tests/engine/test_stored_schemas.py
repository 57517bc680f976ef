import json

import pytest

from loops.engine.definitions import kinds
from rulings.errors import Refused

LOOP = {"name": "codes", "input": {"pattern": "^a{30000}$"}, "steps": [{"id": "one", "transform": 1}]}


def test_a_pattern_that_apply_refuses_does_not_keep_a_stored_loop_from_loading(engine):
    with pytest.raises(Refused, match="not a usable pattern"):
        engine.apply(json.dumps({"kind": "loop", **LOOP}))
    assert kinds.parse("loop", LOOP).input == LOOP["input"]
