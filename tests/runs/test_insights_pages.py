import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from loops.engine import runs
from loops.engine.models import Run, Version
from loops.engine.rehearsals import Script
from tests.standins.models import calls, says
from tests.support.operating import client_of, words
from tests.traces.transcripts import lines, take, transcript

PAGE = "/loops/test/insights/"


@pytest.mark.postgresql
def test_insights_count_real_and_imported_runs_and_never_rehearsals(engine, viewer):
    engine.model.script = [*[calls(("echo", {"value": 1})) for _ in range(3)], says("Done."), says("Rehearsed.")]
    real = engine.run_agent("echo")
    assert engine.settle(runs.rehearse(real.version, {}, Script(), started_by="an eval")).output == "Rehearsed."
    take(engine.owner, lines(transcript(tool="<b>find", gave="Error: no.")), loop="test")
    client = client_of(viewer)
    both = client.get(PAGE)
    assert "From 2 runs" in words(both) and "Wasted 2 calls · 240 tokens · $0.0003" in words(both)
    assert "100% (1 of 1)" in words(both) and "&lt;b&gt;find" in both.text and f"{PAGE}draft/" not in both.text
    assert f"{PAGE}draft/" in client_of(engine.owner).get(PAGE).text
    imported = words(client.get(PAGE, {"source": "import"}))
    assert "not known" in imported and "$0" not in imported and "echo" not in imported
    assert "find" not in words(client.get(PAGE, {"version": 1}))
    none = client.get(PAGE, {"version": 1, "source": "import"})
    assert none.context["matching"] == 0 and f'class="button" href="{PAGE}"' in none.text


@pytest.mark.postgresql
def test_more_runs_take_no_more_queries(owner):
    client, counts = client_of(owner), []
    for many in (1, 30):
        take(owner, lines(*(transcript(n, tool=f"tool{n}") for n in range(many))), loop="test")
        with CaptureQueriesContext(connection) as queries:
            assert client.get(PAGE).status_code == 200
        counts.append(sum("engine_" in query["sql"] for query in queries))  # Case law is read again by the clock.
    assert counts[0] == counts[1] > 0


@pytest.mark.postgresql
def test_an_upload_names_its_damage_and_its_runs_show_what_the_user_said_later(operator, viewer):
    def upload(user, text):
        return client_of(user).post(
            "/loops/-/import/", {"loop": "test", "file": SimpleUploadedFile("a", text.encode())}
        )

    good = lines(transcript(more=[{"role": "user", "content": "And hurry."}]))
    assert upload(viewer, good).status_code == 403
    assert "Line 2:" in words(upload(operator, f"{good}\n{{"))
    assert upload(operator, good).url == PAGE
    assert "nothing was imported" in words(upload(operator, "Hello"))
    assert "And hurry." in words(client_of(viewer).get(Run.objects.get().get_absolute_url()))


def test_a_draft_leads_to_the_candidate_or_shows_what_is_missing(engine):
    take(engine.owner, lines(transcript(), transcript(tool="absent")), loop="test")
    client = client_of(engine.owner)
    missing = words(client.post(f"{PAGE}draft/", {"tool": ["absent"]}))
    assert "no tool &#x27;absent&#x27;" in missing and "takes 3 runs" in missing
    drafted = client.post(f"{PAGE}draft/", {"tool": ["find_order"]}, follow=True)
    assert "id: find_order_args" in drafted.text and Version.objects.get(candidate=True).number == 2
    engine.apply("{kind: loop, name: test, steps: [{id: work, agent: {prompt: Go, tools: [find_order]}}]}")
    again = client.post(f"{PAGE}draft/", {"tool": ["find_order"]}, follow=True)
    assert again.redirect_chain == [("/trials/new/?loop=test&candidate=4", 302)] and again.status_code == 200
