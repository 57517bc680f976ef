import pytest

from console.code.tags import split_patch
from loops.code.repos.models import Candidate
from tests.code.repos.repairing import does, finds, prepare, repair
from tests.code.repos.sample import FIX
from tests.support.operating import client_of


@pytest.mark.postgresql
def test_a_diff_stays_text_and_a_long_file_is_folded(engine, repository, viewer):
    prepare(engine, repository)
    change = r"printf '<script>\342\200\256\ndiff --git a/x b/x\n' > a.html; seq 6000 > long; printf '\0' > blob"
    run = repair(engine, does(f"{FIX}; {change}"), finds("echo '<b>'"))
    candidate, client = Candidate.objects.get(), client_of(viewer)

    for address in [candidate.get_absolute_url(), run.pauses.get().get_absolute_url()]:
        html = client.get(address).content.decode()
        assert "+&lt;script&gt;<mark" in html and "U+202E" in html and "<b>" not in html

    shown = list(split_patch(bytes(candidate.patch), candidate.changes))
    assert [(file.path, file.added, file.folded, bool(file.left_out)) for file in shown] == [
        ("a.html", 2, False, False),
        ("blob", 0, False, False),
        ("calc.sh", 1, False, False),
        ("long", 6000, True, True),
    ]
    assert client.get(f"/candidates/{candidate.pk}/patch/").content == bytes(candidate.patch)
    assert Candidate.objects.get().first_read_at is None
