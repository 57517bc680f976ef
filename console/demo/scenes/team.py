"""The owner installs the rest of the team, and the operator is alerted to what waits."""

from console.demo.stage import Stage
from loops.alerts import dispatching
from loops.engine.definitions import applying, store
from loops.staff import team


def plan(stage: Stage) -> None:
    def install() -> None:
        if "influencer-sweep" in team.install(stage.owner):  # It would fetch threads, and the demo fetches nothing.
            applying.set_enabled(stage.owner, store.get("loop", "influencer-sweep"), False)

    stage.give_address(stage.operator)
    stage.at(stage.ago(hours=5), dispatching.send_due)
    stage.at(stage.ago(seconds=30), install)
    stage.at(stage.ago(seconds=20), dispatching.send_due)
