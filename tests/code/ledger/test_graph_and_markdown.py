import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loops.code.ledger import markdown
from loops.code.ledger.graph import Graph, Link, cycle
from loops.code.ledger.report import is_high
from rulings.base.errors import Refused

quick = settings(max_examples=100, derandomize=True, deadline=None)
goals = st.sampled_from("abcdef")
edges = st.lists(st.builds(Link, goals, st.sampled_from(["blocks", "requires"]), goals), max_size=12)
awkward = st.sampled_from(
    ["|", "\\", "\n", "\r", " ", "\xa0", "\u2028", "<br>", "<BR />", "&", "#32;", "&#38;", "-", "é"]
)
cells = st.lists(awkward, max_size=5).map("".join)


def reaches(links, start):
    found = {link.order[1] for link in links if link.order[0] == start}
    for _ in links:
        found |= {link.order[1] for link in links if link.order[0] in found}
    return found


@quick
@given(edges, st.sets(goals))
def test_cycles_and_readiness_agree_with_walking_every_edge(wanted, proven):
    links = []
    for link in wanted:
        first, then = link.order
        found = cycle([*links, link])
        assert bool(found) == (first == then or first in reaches(links, then))
        if not found:
            links.append(link)
    graph = Graph([*links, *(Link(key.upper(), "verifies", key) for key in "abcdef")], [key.upper() for key in proven])
    for key in "abcdef":
        free = all(other in proven for other in "abcdef" if key in reaches(links, other))
        assert (key in graph.done, graph.is_ready(key)) == (free and key in proven, free and key not in proven)
        assert set(graph.way_back(key)) <= reaches(links, key) - graph.done


@quick
@given(st.lists(st.lists(cells, min_size=3, max_size=3), max_size=4), st.sampled_from(["\n", "\r\n"]))
def test_a_table_comes_back_as_it_was_written(rows, newline):
    before, after = "# Plan\n\n| a | b |\n|-|-|\n| 1 | 2 |\n\n", "\nSee a | b."
    table = markdown.Table(["ID", "x | y", "Z"], [":--", "---", "--:"], rows, before, after, newline)
    assert markdown.read(markdown.write(table), lambda names: "ID" in names, "ids") == table


@pytest.mark.parametrize(
    ("rows", "why"), [("| a | b | c |", "Line 3 has more cells"), ("| a | b |\n\n| c | d |", "Line 5 looks like a row")]
)
def test_a_table_that_would_lose_cells_is_refused(rows, why):
    with pytest.raises(Refused, match=why):
        markdown.read(f"| ID | Title |\n|-|-|\n{rows}", bool, "ids")


def test_exactly_ten_percent_has_not_passed_it():
    assert [is_high(10, 100), is_high(11, 100), is_high(0, 0)] == [False, True, False]
