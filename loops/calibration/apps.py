from django.apps import AppConfig
from django.db.models.signals import post_save


class CalibrationConfig(AppConfig):
    """Moves the weights that rank leads, on people's verdicts and inside the bounds that the owner rules."""

    name = "loops.calibration"

    def ready(self) -> None:
        from loops.backlog.jobs import JOBS
        from loops.brain.reading import WEIGHT_SOURCES
        from loops.calibration import exhibits, narrating, notices, parameters, rule_kinds, staleness, sunday
        from loops.engine.definitions.applying import definition_changed
        from loops.tools.catalog import BUILT_IN_TOOLS
        from rulings.feedback.models import Correction, people_spoke
        from rulings.law.rules import RULE_KINDS
        from rulings.law.signals import law_changed
        from rulings.notices import NOTICE_SOURCES
        from rulings.proposals.evidence import EVIDENCE_KINDS

        RULE_KINDS.add(rule_kinds.BoundsRule, rule_kinds.Freeze, rule_kinds.CalibrationMode, rule_kinds.VerdictWorth)
        BUILT_IN_TOOLS.add(
            narrating.get_sunday_note, narrating.record_narration, sunday.review_calibrations, sunday.calibrate
        )
        JOBS.add(narrating.NARRATING)
        NOTICE_SOURCES.add(notices.pending)
        EVIDENCE_KINDS.add(
            verdict=exhibits.verdicts, note=exhibits.notes, venue=exhibits.venues, calibration=exhibits.calibrations
        )
        WEIGHT_SOURCES.add(parameters.weights)
        definition_changed.connect(sunday.install_with_the_first_venue)
        law_changed.connect(staleness.supersede_after_a_ruling)
        people_spoke.connect(staleness.supersede_after_feedback)
        post_save.connect(staleness.supersede_after_a_merge, sender=Correction)
