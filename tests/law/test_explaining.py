import pytest

from rulings.law.explaining import in_words


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("args.amount > 100", "its amount is above 100"),
        ("args.amount<=99.5 and loop != 'refunds'", 'its amount is at most 99.5 and the loop is not "refunds"'),
        ("args.code == '40' or args.code == 40", 'its code is "40" or its code is 40'),
        ("args.to not in ['a', 'b']", 'its to is none of "a", "b"'),
        ('"acme" in args.body|lower', 'its body contains "acme" in upper or lower case'),
        ("'Acme' not in args.body", 'its body does not contain "Acme"'),
    ],
)
def test_a_simple_condition_is_said_in_words(condition, words):
    assert in_words(condition) == words


@pytest.mark.parametrize(
    "condition",
    [
        "args.a > 1 and (args.b > 2 or args.c > 3)",
        "not args.a > 1",
        "1 < args.a < 5",
        "args.a > args.b",
        "args.a * 2 > 1",
        "args.a > 1 if args.b else false",
        "'Acme' in args.body|lower",
        "args.a > 1 args.b",
        "args.a >",
    ],
)
def test_a_condition_that_words_could_blur_is_shown_as_written(condition):
    assert in_words(condition) == condition
