import pytest
from django.db import OperationalError

from console.processes.lifetime import Chore, repeating
from tests.support.processes import wait_until


@pytest.mark.postgresql
def test_a_chore_that_fails_holds_up_no_other_and_its_outage_is_logged_once(transactional_db, caplog):
    ticks = []

    def down_at_first():
        if len(ticks) < 3:
            raise OperationalError("The server went away.")

    with repeating(0.01, Chore("reach it", down_at_first), Chore("count", lambda: ticks.append(1))):
        wait_until(lambda: len(ticks) > 4)

    down, back = caplog.records
    assert down.levelname == "ERROR" and "reach it" in down.message and "The server went away." in down.message
    assert back.levelname == "WARNING" and "reach it again" in back.message
