import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def test_every_dependency_is_pinned_by_version_alone():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pinned = (line.split("==") for line in lines if not line.startswith("#"))
    pins = {canonicalize_name(name): version for name, version in pinned}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    for wanted in map(Requirement, project["dependencies"] + project["optional-dependencies"]["dev"]):
        version = pins.get(canonicalize_name(wanted.name))
        assert version and version in wanted.specifier, f"Run `make pins` for {wanted}."
