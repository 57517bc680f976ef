"""A real git repository whose one test fails."""

import subprocess

from loops.code.repos.models import Item
from tests.support.needs import skip_without_repositories

FILES = {
    "calc.sh": "add() { echo $(($1 - $2)); }\n",
    "tests/test_calc.sh": '. ./calc.sh\n[ "$(add 2 3)" = 5 ] || { echo "FAILED: add 2 3 gave $(add 2 3)"; exit 1; }\n',
    ".gitignore": "built/\n",
}
FIX = "sed -i 's/ - / + /' calc.sh"


class Repository:
    def __init__(self, folder):
        skip_without_repositories()
        self.folder = folder
        folder.mkdir()
        self.git("init", "--initial-branch=main")
        self.commit(FILES)

    def git(self, *args):
        who = ["-c", "user.name=Sample", "-c", "user.email=sample@example.com"]
        return subprocess.run(
            ["git", *who, *args], cwd=self.folder, check=True, capture_output=True, text=True
        ).stdout.strip()

    def commit(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--message", "Sample")
        return self.git("rev-parse", "HEAD")

    def definition(self, more=""):
        return f"kind: repo\nname: calc\ngit: {self.folder}\nchecks: [sh tests/test_calc.sh]\n{more}"


def an_item(key="task:add", **more):
    return Item.objects.create(repo="calc", key=key, kind=key.partition(":")[0], title="Mend add", **more)
