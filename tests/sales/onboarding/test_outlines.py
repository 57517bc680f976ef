import re
from urllib.parse import parse_qs, urlsplit

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loops.packs import markets
from loops.sales.brain.market import MarketSpec
from loops.sales.onboarding import outlines
from loops.sales.venues.spec import VenueSpec

GRAMMAR = re.compile(r'"[^"]+"( OR "[^"]+")*|\("[^"]+"( OR "[^"]+")*\) \("[^"]+"( OR "[^"]+")*\)')
AWKWARD = ['a" OR site:x.test "b', "\u201d -b", "a&sort=top#x", "end\\", "\u6f22" * 90, "x" * 200, '"']
MARKS = st.text('ab "\\()&#%+-:\n\u201c\u00e9', min_size=1, max_size=30).filter(str.strip)
phrases = st.lists(st.sampled_from(AWKWARD) | MARKS, min_size=1, max_size=12)


@pytest.fixture(autouse=True)
def services(monkeypatch):
    for service in ("NEWS", "HACKER_NEWS", "REDDIT"):
        monkeypatch.setattr(outlines, service, f"https://search.test/{service}")


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(phrases, phrases)
def test_a_phrase_stays_between_quotation_marks_in_one_parameter(said, industries):
    fit = [{"name": "trade", "field": "industry", "any_of": industries}]
    families = [{"name": type, "type": type, "phrases": ["plain", *said]} for type in ("funding", "pain")]
    built = outlines.build_searches(MarketSpec(name="ours", fit=fit, families=families))
    assert {search.source for search in built} == {"feed", "reddit", "hackernews"}
    for search in built:
        asked = parse_qs(urlsplit(VenueSpec(name=search.name, source=search.source, url=search.url).url).query)
        assert set(asked) in ({"q", "hl", "gl", "ceid"}, {"q", "sort"}, {"query", "tags"})
        [query] = asked.get("q") or asked["query"]
        assert GRAMMAR.fullmatch(query.removesuffix(" when:7d")) and "\\" not in query


@pytest.mark.parametrize("slug", markets.TITLES)
def test_every_starter_market_is_searched_on_all_three_services(slug):
    built = outlines.build_searches(outlines.Outline().over(outlines.starter(slug)))
    assert {search.service for search in built} == {"Google News", "Hacker News", "Reddit"}
