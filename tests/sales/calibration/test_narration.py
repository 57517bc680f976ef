import pytest

from loops.engine import applying, store, worker
from loops.engine.models import Run
from loops.packs import installing
from loops.sales.calibration import tools
from loops.sales.calibration.models import Narration
from rulings import notices
from tests.sales.calibration.sundays import judge
from tests.standins.models import says
from tests.support.operating import client_of, words

TRUE = "A quiet week: 4 verdicts came in, and nothing moved."
INVENTED = "Sales rose 37% this week."


def narrate(engine, *replies):
    engine.model.script = list(map(says, replies))
    week = tools.calibrate_now(engine.owner).week
    worker.work_until_idle()
    return week


def note_of(engine, week):
    return words(client_of(engine.owner).get(week.get_absolute_url()))


def test_an_invented_figure_is_sent_back_by_name_and_the_mended_narration_is_shown(engine):
    judge(engine, "fair", "closed-won", 4)
    week = narrate(engine, INVENTED, TRUE)
    assert "37%" in engine.last_told()
    assert TRUE in note_of(engine, week)
    assert "37%" not in note_of(engine, week)


def test_after_one_retry_the_computed_note_stands_alone_and_says_why(engine):
    week = narrate(engine, INVENTED, INVENTED, TRUE)
    page = note_of(engine, week)
    assert len(engine.model.requests) == 2
    assert "computed note alone" in page
    assert "“37%”" in page
    assert "Sales rose" not in page
    assert "halt" not in [notice.topic for notice in notices.current()]


@pytest.mark.postgresql
def test_a_narration_goes_when_the_note_is_rewritten_and_the_same_note_is_not_narrated_twice(engine):
    judge(engine, "fair", "closed-won", 4)
    narrate(engine, TRUE)
    assert TRUE in note_of(engine, narrate(engine))
    assert len(engine.model.requests) == 1

    applying.set_enabled(engine.owner, store.get("loop", tools.NARRATOR), False)
    judge(engine, "fair", "closed-won", 1)
    page = note_of(engine, narrate(engine))
    assert TRUE not in page
    assert "was rewritten" in page


def test_a_loop_edited_to_skip_the_check_still_cannot_show_an_invented_figure(engine):
    source = installing.ensure(tools.NARRATOR).current.source
    engine.apply(source.replace("traced_to: steps.note.output.text", "traced_to: steps.write.output"))
    narrate(engine, INVENTED)
    narration = Narration.objects.get()
    assert narration.text == "" and "“37%”" in narration.why_not


def test_with_no_model_nothing_is_started_or_said(engine):
    applying.remove(engine.owner, "model", "default")
    assert "narration" not in note_of(engine, narrate(engine))
    assert not Run.objects.exists()
