import tracemalloc
from collections import Counter

import pytest

from loops.code.upkeep import junit
from rulings.base.errors import Refused

SUITE = '<testsuite tests="9"><testcase classname="café" name="a"><failure message="no"/></testcase></testsuite>'


@pytest.mark.parametrize(
    ("name", "figures", "distinct", "failed_tries"),
    [
        ("pulsar-testng", (793, 1, 0, 14), 670, []),
        ("pytest-horovod", (3, 1, 0, 1), 5, []),
        ("python-unittest", (4, 1, 1, 2), 8, []),
        ("jest", (1, 4, 0, 1), 6, []),
        ("surefire-flaky", (2, 0, 0, 0), 2, [4]),
    ],
)
def test_published_reports_give_their_figures(public_data, name, figures, distinct, failed_tries):
    cases = junit.read((public_data / "junit" / f"{name}.xml").read_bytes())

    counts = Counter(case.outcome for case in cases)
    assert tuple(counts[outcome] for outcome in ["passed", "failed", "error", "skipped"]) == figures
    assert len({case.name for case in cases}) == distinct
    assert [case.failed_tries for case in cases if case.failed_tries] == failed_tries


@pytest.mark.parametrize(
    "content",
    [
        SUITE.encode("utf-8-sig"),
        SUITE.encode("utf-16"),
        f'\r\n<?xml version="1.0" encoding="windows-1252"?>{SUITE}'.encode("cp1252"),
        f'<testsuites xmlns="urn:x"><testsuite>{SUITE}</testsuite></testsuites>'.encode(),
    ],
)
def test_a_report_reads_the_same_however_it_was_saved(content):
    assert junit.read(content) == [junit.CaseResult("café.a", "failed", "no")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not well-formed"),
        (SUITE.encode()[:-5], "not well-formed"),
        (b'<?xml version="1.0" encoding="nope"?><testsuite/>', "not well-formed"),
        (b"<coverage/>", "not JUnit"),
        (b'<!DOCTYPE t [<!ENTITY a "aaa">]><testsuite>&a;</testsuite>', "entities"),
        (b"<testsuite>" * 51, "nests over"),
        (b" " * (junit.LARGEST + 1), "bytes"),
    ],
    ids=range(7),
)
def test_what_is_no_report_is_refused_with_its_cause(content, cause):
    with pytest.raises(Refused, match=cause):
        junit.read(content)


def test_variants_of_one_test_that_differ_are_a_failure_and_no_flake():
    results = junit.Results.of([junit.CaseResult("a", "passed"), junit.CaseResult("a", "failed", "no")])

    assert results == ({"a": "no"}, [], [])


@pytest.mark.parametrize(
    "opening", ["<!DOCTYPE t [<!ATTLIST a b CDATA '{long}'>]><testsuite>", "<testsuite xmlns='{long}'>"]
)
def test_one_long_declaration_is_not_copied_into_every_element(opening):
    elements = "".join(f"<a/><a{number}/>" for number in range(1000))
    report = f"{opening.format(long='x' * 100_000)}{elements}<testcase name='a'/></testsuite>".encode()
    tracemalloc.start()
    try:
        assert junit.read(report) == [junit.CaseResult("a", "passed")]
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
