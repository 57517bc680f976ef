import json

from hypothesis import given
from hypothesis import strategies as st

from loops.engine.values import same
from loops.traces import drafting
from loops.traces.graphs import CommentedStep
from loops.traces.wiring import Constant, Sighting, Wired, Written, find_origin, literal
from rulings.base.documents import parse_documents
from rulings.base.expressions import evaluate, render

PIECES = ["{{", "}}", "{%", "%}", "{#", "-", "\n", "\r", " ", "'", '"', "\\", "#", "---", ": ", "<<", "input", "\x85"]
texts = st.lists(st.sampled_from(PIECES) | st.characters(min_codepoint=1, codec="utf-8"), max_size=6).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-20, 20) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
RESULT = "steps.a.output"


def seen(*rows):
    return [Sighting({"x": x}, {"input": given, RESULT: result}, json.dumps(given)) for x, given, result in rows]


@given(values)
def test_a_constant_comes_back_from_the_yaml_exactly_and_is_never_evaluated(value):
    step = CommentedStep(json.dumps(value), {"id": "a", "transform": literal(value)})
    (document,) = parse_documents("draft", drafting.rewrite("steps:\n- id: a\n", {0: [step]}))
    assert same(render(document.data["steps"][0]["transform"], {}), value)


@given(st.lists(st.tuples(values, values), min_size=3, max_size=4), texts, st.booleans())
def test_a_value_planted_in_every_result_is_found_and_the_wire_gives_it_back(rows, key, as_json):
    rows = [([f"id-{n}", x], noise, {key: [noise, [f"id-{n}", x]]}) for n, (x, noise) in enumerate(rows)]
    rows = [(x, noise, json.dumps(result) if as_json else result) for x, noise, result in rows]
    wired = find_origin("x", seen(*rows))
    for x, noise, result in rows:
        assert same(evaluate(wired.expression, {"input": noise, "steps": {"a": {"output": result}}}), x)


def test_too_few_runs_or_one_that_differs_wire_nothing():
    rows = [(f"A{n}", {"order": f"A{n}"}, None) for n in range(3)]
    assert find_origin("x", seen(*rows)) == Wired("input", "input.order")
    assert isinstance(find_origin("x", seen(*rows[:2])), Written)
    assert isinstance(find_origin("x", seen(*rows, ("A8", {"order": "A9"}, None))), Written)


def test_a_flag_or_a_small_number_is_wired_only_under_its_own_name():
    assert isinstance(find_origin("x", seen(*((n > 0, {"n": n}, {"ok": n > 0}) for n in range(3)))), Written)
    assert find_origin("x", seen(*((n > 0, {"n": n}, {"x": n > 0}) for n in range(3)))) == Wired(RESULT, f"{RESULT}.x")


def test_the_input_is_preferred_to_a_constant():
    assert find_origin("x", seen(*(("EUR", {"n": n}, None) for n in range(3)))) == Constant("EUR")
    assert find_origin("x", seen(*(("EUR", {"n": n, "in": "EUR"}, None) for n in range(3)))) == Wired(
        "input", "input.in"
    )
    assert isinstance(find_origin("x", seen(*(("A1", {"text": f"{n}: order A1"}, None) for n in range(3)))), Written)
    assert isinstance(find_origin("x", seen(*[("EUR", {"n": 1}, None)] * 3)), Written)


def test_a_written_argument_needs_only_the_results_that_held_its_values():
    assert find_origin("x", seen(*((f"A{n}", f"About A{n}.", "None") for n in range(3)))) == Written(frozenset(), False)
    assert find_origin("x", seen(*((f"A{n}", n, f"It is A{n}.") for n in range(3)))) == Written(
        frozenset([RESULT]), False
    )
    assert find_origin("x", seen(*((f"A{n}", n, "None") for n in range(3)))).composed
