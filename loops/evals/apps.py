from django.apps import AppConfig
from pydantic import Field


class EvalsConfig(AppConfig):
    """Tests loops against cases, scores their real runs, and tries a new version beside the current one."""

    name = "loops.evals"

    def ready(self) -> None:
        from loops.engine.checks import ScoredChecks
        from loops.engine.store import KINDS, add_fields
        from loops.engine.transitions import run_ended
        from loops.evals import scores, spec, trials
        from rulings.notices import NOTICE_SOURCES

        KINDS.add(eval=spec.EvalSpec)
        add_fields("loop", checks=(ScoredChecks, Field([], description="Every real run is scored on these.")))
        NOTICE_SOURCES.add(scores.failed_check_notices, trials.undecided_trial_notices)
        run_ended.connect(scores.score_case)
        run_ended.connect(scores.score_real_run)
