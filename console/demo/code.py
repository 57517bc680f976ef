"""Scenes of a small repository with a failing test, and of the work ledger."""

import json
import shutil
import subprocess
from pathlib import Path

from django.conf import settings

from console.demo.script import Timeline, call, say, say_json
from loops.code.ledger import editing, markdown
from loops.code.ledger.steps import start_next_goal
from loops.code.repos import steps
from loops.code.repos.git import NO_CONFIG
from loops.code.upkeep.setup import TRIAGE_LOOP
from loops.packs import installing
from loops.providers.messages import Reply, ToolResult
from loops.sandbox import bubblewrap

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
    return say_json({"priority": "high", "reason": f"{failed}.", "next_action": "Mend the comparison."})


def _mend(prompt: str, results: list[ToolResult]) -> Reply:
    if not results:
        return call("write_file", path="shipping.sh", text=FILES["shipping.sh"].replace("-gt", "-ge"))
    return say("Shipping was free only above $50. It is now free at $50 too.")


def _review(prompt: str, results: list[ToolResult]) -> Reply:
    doubt = {
        "claim": "An order of $49 now ships free too.",
        "reproduction": '. ./shipping.sh; [ "$(shipping 49)" = 6 ]',
    }
    return say_json({"findings": [doubt]})


def _triage(prompt: str, results: list[ToolResult]) -> Reply:
    item, _ = json.JSONDecoder().raw_decode(prompt)
    return _diagnose(item["text"], results)


def _diagnose(prompt: str, results: list[ToolResult]) -> Reply:
    said = [line.removeprefix("FAILED: ") for line in prompt.splitlines() if line.startswith("FAILED: ")]
    reason = f"The main branch is broken: {said[0] if said else 'a check fails'}."
    return say_json({"priority": "high", "reason": reason, "next_action": "Mend the code that the test covers."})


def _connect(demo: Timeline) -> None:
    folder = Path(settings.LOOPCOURT_HOME) / "sample" / REPO
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git = [str(shutil.which("git")), "-c", "user.name=sample-owner", "-c", "user.email=sample-owner@example.com"]
    for args in (["init", "--initial-branch=main"], ["add", "--all"], ["commit", "--message=Price the shipping"]):
        subprocess.run([*git, *args], cwd=folder, env=NO_CONFIG, check=True, capture_output=True)
    about = {"description": "The shipping rules of Moon Mugs, a made-up shop.", "checks": ["sh tests/test_shipping.sh"]}
    demo.apply(json.dumps({"kind": "repo", "name": REPO, "git": str(folder), **about}, indent=2))
    installing.ensure("repair")


def plan_repository(demo: Timeline) -> None:
    """Plan a report at L1, then a verified change that waits for approval, and the morning's triage."""
    demo.parts["You say what you would do about one item of a code repository."] = _report
    demo.parts["You make one small change in a working copy of a code repository."] = _mend
    demo.parts[steps.SYSTEM.partition("\n\n")[0]] = _review
    demo.parts["You triage one item of a code repository for its maintainers."] = _triage
    demo.parts["You say why the checks of a code repository failed."] = _diagnose
    if shutil.which("git") and bubblewrap.is_available():
        demo.at(demo.ago(days=3), _connect, demo)
        demo.run(demo.ago(days=2), "repair", TASK)
        demo.rule(demo.ago(hours=3), RULING)
        demo.run(demo.ago(hours=2), "repair", TASK)
        demo.at(demo.ago(minutes=14), installing.ensure, TRIAGE_LOOP)
        demo.run(demo.ago(minutes=13), TRIAGE_LOOP)


PROVER = "You work on one goal of the new web shop of Moon Mugs, a made-up shop."
LOOP = f"""
kind: loop
name: prove-parity
description: Works on a goal from the ledger. The sample has no staging to compare with.
steps:
  - id: work
    agent:
      system: {PROVER}
      prompt: "{{{{ input.goal }}}}"
      tools: [read_ledger, add_goal, note_goal]
"""
TABLE = """# The new web shop (sample)

| ID | Title | Blocks | Verifies | Loop | Owner |
| --- | --- | --- | --- | --- | --- |
| release | Release the new shop | | | | sample-owner |
| live | The new shop has taken its first order | | release | | |
| parity-proof | Prove parity with the old shop | release | | prove-parity | sample-operator |
| same-totals | Both shops give the same totals for last month | | parity-proof | | |
| photos | Photograph the winter mugs | | | | sample-seller |
| photos-up | Every winter mug has a photograph | | photos | | |
"""


def _work(goal: str, results: list[ToolResult]) -> Reply:
    if results:
        return say("Staging has no orders to compare. I have recorded that as a detour, and stopped.")
    detour = {"title": "Load last month's orders into staging", "done_when": "Staging lists last month's orders"}
    return call("add_goal", key="staging", blocks=goal, **detour)


def plan_ledger(demo: Timeline) -> None:
    """Plan a release that waits for a proof, whose agent finds a detour. That detour has just ended."""
    demo.parts[PROVER] = _work
    demo.at(demo.ago(days=10), demo.apply, LOOP)
    demo.at(demo.ago(days=9), markdown.import_table, demo.operator, TABLE.encode())
    demo.at(demo.ago(days=2), start_next_goal, demo.operator)
    demo.at(demo.ago(hours=3), editing.attest, demo.operator, "staging.check", "I counted 412 orders.")
