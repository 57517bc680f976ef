import threading

import pytest

from loops.tools import schemas
from loops.tools.schemas import check_schema, conform

DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"

ORDER = {
    "type": "object",
    "additionalProperties": False,
    "required": ["lines"],
    "properties": {
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
        "rush": {"type": "boolean", "default": False},
        "note": {"type": "string", "default": None},
    },
    "$defs": {"line": {"type": "object", "properties": {"count": {"type": "number", "default": 1}}}},
}


def test_defaults_are_filled_at_every_depth_in_a_copy():
    check_schema(ORDER)
    given = {"lines": [{}]}
    assert conform(ORDER, given) == {"lines": [{"count": 1}], "rush": False}
    assert given == {"lines": [{}]}


@pytest.mark.parametrize(
    ("value", "told"),
    [
        ({}, "'lines' is a required property"),
        ({"lines": [], "rusj": True}, "Did you mean 'rush'"),
        ({"lines": [{"count": "x" * 9000}]}, r"^lines.0.count: .{,300} is not of type 'number'.$"),
        ({"lines": [{"count": float("inf")}]}, "not a finite number"),
    ],
)
def test_a_wrong_value_is_explained_briefly_with_its_place(value, told):
    with pytest.raises(ValueError, match=told):
        conform(ORDER, value)


@pytest.mark.parametrize("schema", [[], {"type": "strnig"}, {"pattern": "("}, {"items": {"$ref": "#/nowhere"}}])
def test_a_wrong_schema_is_refused(schema):
    with pytest.raises(ValueError, match=r"[Ss]chema"):
        check_schema(schema)


def test_a_schema_that_refers_to_itself_for_ever_is_an_error_not_a_crash():
    with pytest.raises(ValueError, match="circle"):
        conform({"$ref": "#"}, 1)


def test_a_remote_reference_is_never_fetched(site):
    remote = {"$ref": site.serve("/schema", "{}")}
    with pytest.raises(ValueError, match="not in this schema"):
        check_schema({"items": remote})
    with pytest.raises(ValueError, match="outside"):
        conform({"not": remote}, 1)
    assert site.requests == []


SLOW, STUMBLES = r"^(a|a|aa)+\1$", "a" * 60 + "!"


def fits(schema, value):
    check_schema(schema)
    try:
        conform(schema, value)
    except ValueError as error:
        assert "too long" not in str(error)
        return False
    return True


def doubling(keyword, last):
    """A schema whose work doubles with each of its 40 definitions."""
    parts = {str(depth): {keyword: [{"$ref": f"#/$defs/{depth + 1}"}] * 2} for depth in range(40)}
    return {"$ref": "#/$defs/0", "$defs": parts | {"40": last}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        ("^([a-z]+ ?)+$", "please refund my order", "please refund my order from last week because it broke!"),
        (r"^[\p{L} ]+$", "Zoë Ann", "Zoë 2"),
        (r"^\p{Script=Greek}\P{L}$", "λ1", "a1"),
        (r"^(?<twice>.)\k<twice>$", "aa", "ab"),
        (r"^(?!\.)(?!.*\.\.)[\w.]+(?<!_)$", "a.b", "a..b"),
        (r"^\d+$", "12", "12\n"),
        (r"^\d$", "1", "\N{ARABIC-INDIC DIGIT ONE}"),
        (r"^[\w-.]+\W$", "a-b.é", "é!"),
        (r"^[.-\d][^\D]$", "-1", "/1"),
        (r"\bb\b", "éb", "ab"),
        (r"^a.b$", "a b", "a\rb"),
        (r"^a[^]*b$", "a\nb", "a\n"),
        (r"^\u{1F600}[\uD83D\uDE00]\u00e9\cJ$", "😀😀é\n", "😀"),
        (r"^/users/{id}$", "/users/{id}", "/users/"),
        (r"^[$.]\$a{2,3}$", "$$aa", "x$aa"),
        (r"(?i)^(?P<word>yes)\Z", "YES", "no"),
        (r"^[A-Za-z0-9+/]*={0,2}$", "ab+/" * 20_000, "ab+/" * 20_000 + "!"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_pattern_means_what_it_does_in_javascript(pattern, good, bad):
    assert fits({"pattern": pattern}, good) and not fits({"pattern": pattern}, bad)


@pytest.mark.slow
def test_busy_threads_use_up_none_of_a_patterns_time(monkeypatch):
    monkeypatch.setattr(schemas, "MOST_SECONDS", 0.3)
    done = threading.Event()

    def keep_busy():
        while not done.is_set():
            pass

    (busy := threading.Thread(target=keep_busy)).start()
    try:
        assert all(fits({"pattern": "^[^<>]*$"}, "Some words. " * times) for times in (5_000, 50_000))
    finally:
        done.set()
        busy.join()


@pytest.mark.parametrize("closed", ["additionalProperties", "unevaluatedProperties"])
def test_so_does_a_pattern_for_the_names_of_fields(closed):
    schema = {"patternProperties": {r"^\p{Lu}": {"type": "integer"}}, closed: False}
    assert [fits(schema, value) for value in ({"É": 1}, {"É": "one"}, {"é": 1})] == [True, False, False]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": SLOW}, STUMBLES),
        ({"not": {"pattern": SLOW}}, STUMBLES),
        ({"pattern": "[a-z]+[0-9]"}, "a" * 500_000),
        ({"items": {"not": {"pattern": SLOW}}}, ["a" * 14 + "!"] * 2000),
        ({"propertyNames": {"pattern": SLOW}}, {STUMBLES: 1}),
        ({"patternProperties": {SLOW: {}}}, {STUMBLES: 1}),
        ({"additionalProperties": False, "patternProperties": {SLOW: {}}}, {STUMBLES: 1}),
        ({"unevaluatedProperties": False, "allOf": [{"patternProperties": {SLOW: {}}}]}, {STUMBLES: 1}),
        (
            {"$schema": DRAFT_2019, "unevaluatedProperties": False, "patternProperties": {SLOW: {}}},
            {STUMBLES: 1},
        ),
        ({"$schema": DRAFT_2019, "items": {"$ref": "#"}, "pattern": SLOW}, [STUMBLES]),
        ({"$schema": DRAFT_2019, **doubling("anyOf", {"type": "null"})}, 1),
        (doubling("allOf", {}), 1),
        ({"unevaluatedItems": False, "prefixItems": [True], "contains": True}, [0] * 50_000),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_check_that_would_go_on_and_on_is_refused(schema, value, monkeypatch):
    check_schema(schema)
    monkeypatch.setattr(schemas, "MOST_SECONDS", 0.05)
    with pytest.raises(ValueError, match="takes too long"):
        conform(schema, value)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("((a{1000}){1000}){1000}", "with its repeats written out"),
        ("(" * 30 + "a" + ")+" * 30, "with its repeats written out"),
        ("(?R)", "a kind of group"),
        ("[a", "unterminated"),
        (r"\p{Nonsense}", "unknown property"),
    ],
)
def test_a_pattern_that_cannot_be_compiled_is_refused_with_the_cause(pattern, cause):
    for schema in ({"pattern": pattern}, {"patternProperties": {pattern: {}}}):
        with pytest.raises(ValueError, match=f"usable pattern: .*{cause}"):
            check_schema(schema)


def test_many_objects_are_checked_for_duplicates_as_json_sees_them():
    unique = {"uniqueItems": True}
    assert fits(unique, [{"id": number} for number in range(20_000)])
    assert fits(unique, [1, True, "1", [1], [True], {"a": 0}, {"a": False}, None, "None"])
    assert not fits(unique, [{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}])


def test_defaults_cannot_make_a_small_value_huge():
    with pytest.raises(ValueError, match="defaults would add"):
        conform({"items": {"properties": {"note": {"default": "x" * 100_000}}}}, [{} for _ in range(1000)])
