"""A release that waits for a parity proof, whose agent finds that staging comes first. That detour has just ended."""

from functools import partial

from console.demo.script import call, say
from console.demo.stage import Stage
from loops.goals import files, jobs, proving
from loops.providers.messages import Reply, ToolResult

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


def plan(stage: Stage) -> None:
    stage.parts[PROVER] = _work
    stage.at(stage.ago(days=10), partial(stage.apply, LOOP))
    stage.at(stage.ago(days=9), partial(files.import_table, stage.operator, TABLE.encode()))
    stage.at(stage.ago(days=2), partial(jobs.start, stage.operator))
    stage.at(stage.ago(hours=3), partial(proving.attest, stage.operator, "staging.check", "I counted 412 orders."))
