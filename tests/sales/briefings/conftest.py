import pytest
import time_machine

from tests.sales.briefings.sent_mail import MONDAY


@pytest.fixture
def clock():
    with time_machine.travel(MONDAY) as clock:
        yield clock
