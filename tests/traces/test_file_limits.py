from io import BytesIO

import pytest

from loops.traces import importing
from rulings.base.errors import Refused


@pytest.mark.parametrize(("line", "cause"), [(b"[]\n", "opening brackets"), (b"1\n", "or damaged lines")])
def test_a_file_of_millions_of_tiny_values_is_refused(line, cause):
    with pytest.raises(Refused, match=cause):
        importing.read(BytesIO(line * 3_100_000))
