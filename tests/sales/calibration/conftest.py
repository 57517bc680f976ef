import pytest
import time_machine

from tests.sales.calibration.judging import SUNDAY


@pytest.fixture
def clock():
    """Noon on a Sunday. It ticks, so that what happens next is later."""
    with time_machine.travel(SUNDAY) as clock:
        yield clock
