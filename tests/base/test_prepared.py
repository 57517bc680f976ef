import pytest
from django.utils import timezone

from loops.engine.models import Run
from rulings.base.prepared import insert, prepared, update
from rulings.people.models import Activity

pytestmark = pytest.mark.postgresql
AWKWARD = "100%s of 'it' $1 %"


def named(loop, ids, before):
    runs = Run.objects.filter(pk__in=ids, created_at__lt=before, loop__name=loop, state__in=["succeeded", "halted"])
    return runs.exclude(detail=AWKWARD).select_related("loop__current", "parent")


def fields(row):
    return row and {name: value for name, value in vars(row).items() if name != "_state"}


def test_a_prepared_query_gives_what_the_orm_does_for_any_arguments(engine):
    ids = [engine.run_steps({"id": "say", "transform": n}, name=name).pk for n, name in enumerate("aab")]
    now, find = timezone.now(), prepared(named)
    found = []
    for arguments in [("a", ids, now), ("b", ids, now), ("a", ids[1:], now), ("a", [], now), (AWKWARD, ids, now)]:
        ours, orms = (
            [list(map(fields, [run, run.loop, run.loop.current, run.parent])) for run in runs]
            for runs in (find(*arguments), named(*arguments))
        )
        assert ours == orms
        found.append(len(ours))
    assert found == [2, 1, 1, 0, 0]


def test_rows_are_stored_and_changed_as_the_orm_reads_them(db):
    row, other = insert(Activity(who="a", did=AWKWARD)), insert(Activity(who="b", did=""))
    update(row, {"subject": AWKWARD, "at": other.at})
    assert list(map(fields, Activity.objects.order_by("pk"))) == [fields(row), fields(other)]
    assert prepared(lambda who: Activity.objects.filter(who=who).values_list("at", "did"))("a") == [(other.at, AWKWARD)]


def test_a_row_that_has_changed_meanwhile_can_be_left_alone(db):
    row = insert(Activity(who="a", did="first"))
    update(row, {"did": "second"}, only_if_same="who")
    Activity.objects.update(who="b")
    update(row, {"did": "third"}, only_if_same="who")
    assert Activity.objects.get().did == "second"
