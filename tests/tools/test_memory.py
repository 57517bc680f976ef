import pytest

from loops.tools import ToolError, builtin

pytestmark = [pytest.mark.django_db, pytest.mark.postgresql]


def test_a_loop_recalls_its_own_last_value_and_no_other_loops(use):
    use("remember", key="seen\0", value=1)
    use("remember", key="seen\0", value={"ids": ["a\0"]})
    assert use("recall", key="seen\0") == {"ids": ["a\0"]}
    assert use("recall", key="seen\0", default=[], loop="another") == []


def test_a_value_past_the_limit_is_refused_and_the_old_one_kept(use):
    use("remember", key="k", value=0)
    with pytest.raises(ToolError, match="limit is 256,000"):
        use("remember", key="k", value="x" * 256_000)
    assert use("recall", key="k", default=5) == 0


def test_a_full_memory_can_still_be_changed_and_cleared(use, monkeypatch):
    monkeypatch.setattr(builtin, "MAX_KEYS", 1)
    use("remember", key="a", value=1)
    use("remember", key="a", value=2)
    with pytest.raises(ToolError, match=r"\b1 keys"):
        use("remember", key="b", value=3)
    use("remember", key="a", value=None)
    use("remember", key="b", value=3)
    assert (use("recall", key="a"), use("recall", key="b")) == (None, 3)
