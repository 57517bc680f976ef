import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from loops.tools.addresses import Host, found_in, is_among, parse, spelling

PAGE = parse("https://docs.test/guide/intro")


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("See https://a.test/x.", "https://a.test/x"),
        ("(at https://a.test/Tree_(plant)), and", "https://a.test/Tree_(plant)"),
        ("(at https://a.test/x), and", "https://A.test:443/x#top"),
        ("[here](https://a.test/x?y=1)", "https://a.test/x?y=1"),
        ('<a href="https://a.test/?x=1&amp;y=2">', "https://a.test/?x=1&y=2"),
        ('{"link": "https:\\/\\/a.test\\/?x=1\\u0026y=2"}', "https://a.test/?x=1&y=2"),
        (json.dumps({"link": "https://a.test/two words"}), "https://a.test/two%20words"),
        (json.dumps("Try:\na.test/x\n"), "http://a.test/x"),
        ("A1,https://a.test/x,https://b.test/y,40", "https://b.test/y"),
        ("https://old.test/2020/https://a.test/x", "https://old.test/2020/https://a.test/x"),
        ("Start at a.test, please.", "https://a.test/"),
        ("https://bücher.test/é", "https://xn--bcher-kva.test/%C3%A9"),
        ("Next: /prices.", "https://docs.test/prices"),
        ("Read ../faq or setup.html", "https://docs.test/guide/setup.html"),
        ("Read ../faq or setup.html", "https://docs.test/faq"),
        ("More at ?page=2", "https://docs.test/guide/intro?page=2"),
    ],
)
def test_an_address_is_found_as_people_and_programs_write_it(text, address):
    assert spelling(parse(address)) in found_in(text, PAGE)


@pytest.mark.parametrize(
    "address",
    [
        "https://a.test/docs/x",
        "https://a.test/docs/x?y=12",
        "https://a.test/docs/x?y=1&z=40",
        "https://a.test/docs/x?y=1  #",
        "https://a.test/docs/X?y=1",
        "https://a.test/docs/%78?y=1",
        "https://a.test/",
        "https://40.a.test/docs/x?y=1",
        "https://a.test:40/docs/x?y=1",
        "https://40@a.test/docs/x?y=1",
        "http://a.test/docs/x?y=1",
    ],
)
def test_an_address_that_differs_in_anything_that_is_sent_is_another(address):
    assert spelling(parse(address)) not in found_in("See https://a.test/docs/x?y=1 for more.")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["http://", "a.test", "xn--", *"/?#@:[]%.\\ é\x00\ud800", "80", "::1"])).map("".join))
def test_no_text_breaks_the_search_and_what_is_found_is_an_address(text):
    assert all(address.startswith(("http://", "https://")) for address in found_in(text, PAGE))


@pytest.mark.parametrize(
    ("host", "address", "listed"),
    [
        ("A.test", "https://a.test:8443/x", True),
        ("a.test", "https://b.a.test/", False),
        ("a.test", "https://a.test.b.test/", False),
        ("a.test", "https://a.test@b.test/", False),
        ("*.a.test", "https://b.a.test/", True),
        ("*.a.test", "https://ba.test/", False),
        ("a.test:80", "http://a.test/", True),
        ("a.test:80", "https://a.test/", False),
        ("bücher.test", "https://BÜCHER.test/", True),
        ("[::1]", "http://[::1]:8080/", True),
    ],
)
def test_a_listed_host_covers_only_what_it_names(host, address, listed):
    assert is_among(parse(address), [TypeAdapter(Host).validate_python(host)]) is listed


@pytest.mark.parametrize("host", ["https://a.test", "a.test/docs", "*", "", "a.test, b.test", "a.test:x"])
def test_what_is_no_host_is_refused_with_an_example(host):
    with pytest.raises(ValidationError, match=r"like example\.com"):
        TypeAdapter(Host).validate_python(host)
