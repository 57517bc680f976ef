import pytest

from rulings.base import documents

ALIASES = "---\na0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(6))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ALIASES * 100, "aliases written out"),
        ("---\na: 1\n" * 10_001, "more than 10,000 documents"),
        (f"a: [{'1, ' * 3000} this is never reached", "This holds more than"),
    ],
    ids=["aliases", "documents", "values"],
)
def test_a_file_that_asks_too_much_is_refused_before_it_is_all_read(text, cause, monkeypatch):
    monkeypatch.setattr(documents, "MOST_VALUES", 1000)
    assert len(documents.parse_documents("loops.yaml", ALIASES * 2)) == 2
    with pytest.raises(documents.Invalid, match=cause):
        documents.parse_documents("loops.yaml", text)
