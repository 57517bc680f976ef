from collections.abc import Iterator

from django.db.models import Count, Min

from loops.calibration.models import Calibration
from rulings import notices
from rulings.formats import count
from rulings.notices import Notice, Severity


@notices.only_if(lambda now: Calibration.objects.pending())
def pending() -> Iterator[Notice]:
    found = Calibration.objects.pending().aggregate(number=Count("*"), since=Min("made_at"))
    if number := found["number"]:
        sentence, since = f"{count(number, 'calibration')} to review", found["since"]
        yield Notice("calibration:pending", Severity.ATTENTION, sentence, "/calibrations/", since, count=number)
