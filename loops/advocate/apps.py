from django.apps import AppConfig


class AdvocateConfig(AppConfig):
    """Proposes changes to case law, from what people keep deciding and from runs that rulings halt."""

    name = "loops.advocate"

    def ready(self) -> None:
        from loops.advocate import exhibits, propose, watching
        from loops.engine.pauses import pause_decided
        from loops.engine.transitions import run_ended
        from loops.tools.catalog import BUILT_IN_TOOLS
        from rulings.proposals.evidence import EVIDENCE_KINDS

        BUILT_IN_TOOLS.add(propose.propose)
        EVIDENCE_KINDS.add(run=exhibits.runs, pause=exhibits.pauses, citation=exhibits.citations)
        pause_decided.connect(watching.weigh_decision)
        run_ended.connect(watching.weigh_halt)
