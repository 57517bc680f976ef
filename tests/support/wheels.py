"""The wheel, built from this checkout and installed where the checkout and the development tools cannot be seen."""

import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import Distribution, distribution
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def build(folder):
    return Path(next(WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])))


def install(wheel, folder):
    """Install the wheel in a new virtualenv, and return its `loopcourt` command.

    The packages that it declares are linked in from this virtualenv, so that no network is needed.
    """
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", "--no-index", "--no-compile", wheel], check=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (ours,) = Distribution.discover(path=[str(packages)])
    for needed in needed_by(ours):
        for top in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(needed.locate_file(top))
    return folder / "bin" / "loopcourt"


def needed_by(package, extra="", seen=None):
    """Yield the installed distributions that a package requires, directly or not."""
    seen = set() if seen is None else seen
    for wanted in map(Requirement, package.requires or []):
        if not wanted.marker or wanted.marker.evaluate({"extra": extra}):
            for its_extra in ["", *wanted.extras]:
                if (key := (canonicalize_name(wanted.name), its_extra)) not in seen:
                    seen.add(key)
                    yield (found := distribution(wanted.name))
                    yield from needed_by(found, its_extra, seen)
