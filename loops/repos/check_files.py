"""Which of a change's files could sway the checks. The verifier takes those from the base."""

import re
from collections.abc import Iterable

from pathspec import GitIgnoreSpec

from loops.repos.gates import DEPENDENCIES
from loops.repos.patterns import GitLine
from loops.repos.spec import RepoSpec

RUNNER_FILES = """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py setup.cfg pyproject.toml .coveragerc
    sitecustomize.py usercustomize.py *.pth /*.dist-info/ /*.egg-info/ /pytest.py /pytest/ /_pytest/ /unittest.py
    /unittest/ ruff.toml .ruff.toml mypy.ini .mypy.ini .flake8 Makefile makefile GNUmakefile justfile Rakefile .rspec
    package.json .npmrc jest.config.* vitest.config.* vite.config.* .mocharc* eslint.config.* .eslintrc* tsconfig.json
    .cargo/ phpunit.xml* pom.xml build.gradle* .gitattributes
""".split()  # noqa: SIM905
"""Whatever a repository lists, these can tell a runner to run nothing."""

SCRIPT = re.compile(
    r"(?:^|[;&|\n])\s*(?:\w+=\S*\s+)*(?:(?:\S*/)?(?:\w*sh|python[\d.]*|node|ruby|perl)\s+(?:-\w\s+)*)?(\S+)"
)


def scripts_of(checks: Iterable[str]) -> set[str]:
    """What the checks run, such as `./ci.sh` or `python run.py`, as against what they are run on."""
    return {word.strip("\"';").removeprefix("./") for check in checks for word in SCRIPT.findall(check)}


def among(repo: RepoSpec, paths: Iterable[str], ignored: str = "") -> list[str]:
    """`ignored` is the base's .gitignore. What it covers is the setup's to make, such as an installed runner."""
    lists = repo.check_files, RUNNER_FILES, ignored.splitlines()
    specs = [GitIgnoreSpec.from_lines(lines, GitLine) for lines in lists]
    scripts = scripts_of(repo.checks)
    return [path for path in paths if path in scripts or any(spec.match_file(path) for spec in specs)]


def steers_the_runner(path: str) -> bool:
    return GitIgnoreSpec.from_lines(RUNNER_FILES).match_file(path)


def names_dependencies(path: str) -> bool:
    return GitIgnoreSpec.from_lines(DEPENDENCIES.split()).match_file(path)
