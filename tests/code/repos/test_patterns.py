from types import SimpleNamespace

from loops.code.repos import verifying
from loops.code.repos.rule_kinds import Patterns

MANY_STARS = "*a*a*a*a*a*a*a*a*a*a*b"


def test_a_path_pattern_with_many_stars_gets_its_answer():
    assert [Patterns([MANY_STARS]).catch("a" * 200 + end) for end in ("b", "bc")] == [True, False]


def test_so_does_a_line_of_the_repositorys_own_gitignore():
    repo = SimpleNamespace(check_files=[], checks=[])
    assert verifying.check_files_among(repo, ["a" * 200, "a" * 200 + "b"], ignored=MANY_STARS) == ["a" * 200 + "b"]
