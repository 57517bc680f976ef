from django.apps import AppConfig


class ReaderConfig(AppConfig):
    """Reads teammates' notes on leads into verdicts, and asks them to confirm each."""

    name = "loops.reader"

    def ready(self) -> None:
        from loops.engine.transitions import run_ended
        from loops.reader import reading, tools, waiting
        from loops.tools.catalog import BUILT_IN_TOOLS
        from rulings.feedback.taxonomy import TaxonomyRule
        from rulings.law.rules import RULE_KINDS
        from rulings.law.signals import law_changed
        from rulings.notices import NOTICE_SOURCES

        RULE_KINDS.add(TaxonomyRule)
        BUILT_IN_TOOLS.add(tools.get_note, tools.propose_reading)
        NOTICE_SOURCES.add(waiting.waiting_for_a_word)
        law_changed.connect(reading.reread_after_a_ruling)
        run_ended.connect(reading.continue_after_a_run)
