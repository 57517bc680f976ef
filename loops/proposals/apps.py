from django.apps import AppConfig


class DetectorsConfig(AppConfig):
    """Proposes changes to case law, from what people keep deciding and from runs that rulings halt."""

    name = "loops.proposals"
    label = "advocate"

    def ready(self) -> None:
        from loops.engine.pauses import pause_decided
        from loops.engine.transitions import run_ended
        from loops.proposals import detectors, tools
        from loops.tools.catalog import BUILT_IN_TOOLS
        from rulings.proposals.filing import EVIDENCE_KINDS

        BUILT_IN_TOOLS.add(tools.propose)
        EVIDENCE_KINDS.add(run=tools.run_exhibits, pause=tools.pause_exhibits, citation=tools.citation_exhibits)
        pause_decided.connect(detectors.weigh_decision)
        run_ended.connect(detectors.weigh_halt)
