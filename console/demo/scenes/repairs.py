"""A small repository with a failing test: a report at L1, then a verified change that waits for approval."""

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

from django.conf import settings

from console.demo.script import call, say
from console.demo.stage import Stage
from loops.commands import sandbox
from loops.packs import installing
from loops.providers.messages import Reply, ToolResult
from loops.repos import reviewing
from loops.repos.git import ALONE

REPO = "mug-shipping"
FILES = {
    "shipping.sh": """# The cost of shipping an order, in dollars. It is free from $50.
shipping() {
  if [ "$1" -gt 50 ]; then echo 0; else echo 6; fi
}
""",
    "tests/test_shipping.sh": """. ./shipping.sh
for case in 20:6 50:0 80:0; do
  order=${case%:*} wanted=${case#*:}
  [ "$(shipping "$order")" = "$wanted" ] || { echo "FAILED: an order of $order should ship for $wanted"; exit 1; }
done
echo "3 cases passed"
""",
}
TASK = {"repo": REPO, "item": "task:free-shipping", "task": "An order of exactly $50 is charged for shipping"}
RULING = {
    "text": "The repair loop may open changes to the shipping rules. I approve each one.",
    "rule": {"kind": "autonomy", "level": 2},
    "loops": ["repair"],
}


def _report(prompt: str, results: list[ToolResult]) -> Reply:
    failed = next((line for line in prompt.splitlines() if line.startswith("FAILED")), "The checks pass")
    return say(json.dumps({"priority": "high", "reason": f"{failed}.", "next_action": "Mend the comparison."}))


def _mend(prompt: str, results: list[ToolResult]) -> Reply:
    if not results:
        return call("write_file", path="shipping.sh", text=FILES["shipping.sh"].replace("-gt", "-ge"))
    return say("Shipping was free only above $50. It is now free at $50 too.")


def _review(prompt: str, results: list[ToolResult]) -> Reply:
    doubt = {
        "claim": "An order of $49 now ships free too.",
        "reproduction": '. ./shipping.sh; [ "$(shipping 49)" = 6 ]',
    }
    return say(json.dumps({"findings": [doubt]}))


def can_play() -> bool:
    return bool(shutil.which("git")) and sandbox.is_available()


def _connect(stage: Stage) -> None:
    folder = Path(settings.LOOPCOURT_HOME) / "sample" / REPO
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git = [str(shutil.which("git")), "-c", "user.name=sample-owner", "-c", "user.email=sample-owner@example.com"]
    for args in (["init", "--initial-branch=main"], ["add", "--all"], ["commit", "--message=Price the shipping"]):
        subprocess.run([*git, *args], cwd=folder, env=ALONE, check=True, capture_output=True)
    about = {"description": "The shipping rules of Moon Mugs, a made-up shop.", "checks": ["sh tests/test_shipping.sh"]}
    stage.apply(json.dumps({"kind": "repo", "name": REPO, "git": str(folder), **about}, indent=2))
    installing.ensure("repair")


def plan(stage: Stage) -> None:
    stage.parts["You say what you would do about one item of a code repository."] = _report
    stage.parts["You make one small change in a working copy of a code repository."] = _mend
    stage.parts[reviewing.SYSTEM.partition("\n\n")[0]] = _review
    if can_play():
        stage.at(stage.ago(days=3), partial(_connect, stage))
        stage.run(stage.ago(days=2), "repair", TASK)
        stage.rule(stage.ago(hours=3), RULING)
        stage.run(stage.ago(hours=2), "repair", TASK)
