import pytest
from hypothesis import given
from hypothesis import strategies as st

from rulings.base.errors import Refused
from rulings.law import chain
from rulings.law.recording import longest_trusted_chain

texts = st.lists(st.text(max_size=5), min_size=1, max_size=6)


def chained(texts):
    entries = []
    for number, text in enumerate(texts, 1):
        entry = {"number": number, "text": text, "previous": chain.head_of(entries)["hash"]}
        entries.append(entry | {"hash": chain.hash_of(entry)})
    return entries


@given(texts, st.data(), st.sampled_from(["number", "text", "previous", "hash", "removed", "rehashed"]))
def test_any_one_change_is_named_and_any_export_that_holds_the_ruling_undoes_it(texts, data, change):
    good, damaged = chained(texts), chained(texts)
    head, index = chain.head_of(good), data.draw(st.integers(0, len(good) - 1))
    assert chain.first_fault(good, head) is None
    if change == "removed":
        del damaged[index]
    elif change == "rehashed":
        damaged[index] = chained([*texts[:index], texts[index] + "!"])[-1]
    else:
        damaged[index][change] = 0 if change == "number" else damaged[index][change] + "!"
    assert chain.first_fault(damaged, head).number == index + 1
    age = data.draw(st.integers(0, len(good)))
    assert longest_trusted_chain(damaged, head, good[:age]) == (good if age > index else good[:index])


@given(texts, texts)
def test_rulings_past_the_head_are_never_kept_however_well_they_chain_on(texts, forged):
    good, longer = chained(texts), chained(texts + forged)
    assert chain.first_fault(longer, chain.head_of(good)).number == len(good) + 1
    assert (
        longest_trusted_chain(longer, chain.head_of(good), [])
        == longest_trusted_chain(longer, chain.head_of(good), good)
        == good
    )


def test_an_export_cannot_replace_a_ruling_that_is_intact():
    with pytest.raises(Refused, match=r"differ .*ruling 2\b"):
        longest_trusted_chain(chained("ab"), chain.head_of(chained("abc")), chained("axc"))
