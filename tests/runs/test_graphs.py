import re
from itertools import combinations, count, pairwise

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from hypothesis import strategies as st

from console.runs import graph
from console.runs.graph_layout import lay_out
from loops.engine import runs
from loops.engine.loop_spec import LoopSpec, every_step
from loops.engine.rehearsals import Script
from loops.engine.statistics import node_of
from tests.engine.test_calls import SAY, call, define
from tests.support.browser import sign_in
from tests.support.operating import client_of, echo_step, failed_run


def plain(id, value=1, **more):
    return {"id": id, "transform": value, **more}


def steps_of(*steps):
    return LoopSpec.model_validate({"name": "test", "steps": list(steps)}).steps


@st.composite
def definitions(draw):
    ids = count()

    def some(depth, least=1):
        return [step(depth) for _ in range(draw(st.integers(least, 2)))] or None

    def ways(depth):
        return [{"id": "w" * draw(st.integers(1, 40)) + str(n), "steps": some(depth, 0)} for n in range(draw(WAYS))]

    def step(depth):
        kinds = {
            "transform": lambda: 1,
            "for_each": lambda: {"items": [1], "steps": some(depth - 1)},
            "branch": lambda: [{**way, "when": "input.a"} for way in ways(depth - 1)],
            "decide": lambda: {"prompt": "?", "branches": ways(depth - 1)},
            "repeat": lambda: {"steps": some(depth - 1), "check": "output", "escalate": some(depth - 1, 0)},
        }
        kind = draw(st.sampled_from(list(kinds))) if depth else "transform"
        when = draw(st.sampled_from([None, "input.a", "input." + "a" * 80]))
        return {"id": f"s{next(ids)}", "when": when, kind: kinds[kind]()}

    return steps_of(*some(3))


WAYS = st.integers(2, 3)


def corners(box):
    return box.x, box.y, box.x + box.width, box.y + box.height


def overlap(one, other):
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(definitions())
def test_every_step_is_drawn_once_nothing_overlaps_and_no_line_crosses_a_card(steps):
    block = lay_out(steps, 72)
    cards = [box for box in block.boxes if box.step]
    assert sorted(card.text for card in cards) == sorted(step.id for step in every_step(steps))
    for one, other in combinations(block.boxes, 2):
        if overlap(corners(one), corners(other)):
            frame, held = sorted([one, other], key=lambda box: (box.shape != "frame", -box.width))
            assert frame.shape == "frame" and f"{held.nodes[0]}/".startswith(f"{frame.nodes[0]}/")
    for edge in block.edges:
        for (x1, y1), (x2, y2) in pairwise(edge.points):
            stretch = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
            assert not any(overlap(stretch, corners(card)) for card in cards)


ROUTE = {
    "id": "route",
    "branch": [{"id": "big", "when": "input.n > 5", "steps": [plain("pay")]}, {"id": "rest", "steps": [plain("pay")]}],
}
EACH = {"id": "each", "for_each": {"items": [1, 2], "steps": [ROUTE]}}
FIX = {"id": "fix", "repeat": {"steps": [plain("try", "{{ attempt }}")], "check": "output == input.n", "attempts": 2}}


@pytest.mark.parametrize(
    ("path", "node"),
    [
        ("each/.items", "each"),
        ("each/1/.handled", "each"),
        ("each/1/route/.choice/try-1", "each/route"),
        ("each/0/route/big/pay/.transform", "each/route/big/pay"),
        ("each/0/route/rest/pay", "each/route/rest/pay"),
        ("fix/attempt-2/try/turn-2/call-1", "fix/try"),
        ("fix/attempt-2/.check", "fix"),
        ("gone/.when", None),
        ("", None),
    ],
)
def test_a_journal_path_belongs_to_its_innermost_step(path, node):
    assert node_of(steps_of(EACH, FIX), path) == node


def figures(drawn):
    return {shape.box.nodes[0]: [words for words, _ in shape.figures] for shape in drawn.shapes if shape.box.step}


@pytest.mark.postgresql
def test_nodes_count_real_runs_failures_and_what_called_loops_cost_in_a_fixed_number_of_queries(engine):
    define(engine, "inner", SAY)
    define(engine, "outer", call("inner"), EACH, FIX)
    version = engine.run("outer", {"n": 1}).version
    with CaptureQueriesContext(connection) as for_one:
        graph.of_version(version)
    engine.run("outer", {"n": 2})
    engine.run("outer", {"n": 9})
    engine.settle(runs.rehearse(version, {"n": 9}, Script(), started_by="eval"))
    with CaptureQueriesContext(connection) as for_three:
        shown = figures(graph.of_version(version))
    assert len(for_three) == len(for_one)
    assert shown["sub"] == ["3 runs", "0 failed", "$0.0004"]
    assert (shown["each/route/big/pay"][0], shown["each/route/rest/pay"][0]) == ("1 run", "2 runs")
    assert (shown["fix"][:2], shown["fix/try"][:2]) == (["3 runs", "1 failed"], ["3 runs", "0 failed"])
    page = client_of(engine.owner).get("/loops/outer/").text
    assert 'href="/loops/inner/" class="card' in page and "3 real runs" in page


def test_a_run_lights_the_way_it_went_and_says_so_in_words(engine):
    steps = [plain("maybe", when="input.n > 99"), plain("bad", "{{ input.no }}", on_error="continue"), ROUTE, FIX]
    drawn = graph.of_run(engine.run_steps(*steps, plain("last"), given={"n": 9}), ())
    assert {node: words[0] for node, words in figures(drawn).items()} == {
        "maybe": "Skipped",
        "bad": "Handled failure",
        "route": "Taken",
        "route/big/pay": "Taken",
        "route/rest/pay": "Not taken",
        "fix": "Halted here",
        "fix/try": "Taken",
        "last": "Not taken",
    }
    dark = {edge.nodes[0] for edge, lit in drawn.edges if not lit}
    assert dark == {"maybe", "route/rest", "route/rest/pay", "fix/.verified", "last", ".end"}


def test_a_loop_of_one_step_has_no_path_to_show(engine):
    assert "<figure" not in client_of(engine.owner).get(failed_run(engine).get_absolute_url()).text


def test_a_node_leads_to_its_entry_even_inside_a_fold_on_another_page(engine):
    inner = [echo_step("x", when="index == 130")]
    run = engine.run_steps(
        {"id": "each", "for_each": {"items": [0] * 131, "max_items": 200, "parallel": 1, "steps": inner}}
    )
    client = client_of(engine.owner)
    first = client.get(run.get_absolute_url()).text
    query, anchor = re.search(r'href="(\?at=\d+)#(entry-\d+)"[^>]*data-node="each/say"', first).groups()
    assert f'id="{anchor}"' not in first
    assert f'id="{anchor}"' in client.get(run.get_absolute_url() + query).text


def test_a_huge_and_hostile_graph_stays_text_and_scrolls_only_in_its_own_box_on_a_phone(engine, page):
    ways = [{"id": f"w{n}", "when": "input.a == '</title><script>'", "steps": [plain("W" * 64)]} for n in range(5)]
    hostile = [plain(f"s{n}", '</text></svg><img src=x onerror="boom()">') for n in range(199)]
    define(engine, "huge", {"id": "route", "branch": ways}, *hostile)
    sign_in(page, engine.owner)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/loops/huge/")
    assert (page.locator(".graph .card").count(), page.locator(".graph :is(img, script)").count()) == (205, 0)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    start = page.locator(".graph .is-end > rect").first.bounding_box()
    assert 0 < start["x"] < 360 - start["width"]
