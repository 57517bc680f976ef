from django.apps import AppConfig


class NotesConfig(AppConfig):
    """Reads teammates' notes on leads into verdicts, and asks them to confirm each."""

    name = "loops.sales.notes"
    label = "reader"

    def ready(self) -> None:
        from loops.engine.transitions import run_ended
        from loops.sales.notes import answers, reading
        from loops.tools.catalog import BUILT_IN_TOOLS
        from rulings.feedback.taxonomy import TaxonomyRule
        from rulings.law.book import law_changed
        from rulings.law.rules import RULE_KINDS
        from rulings.notices import NOTICE_SOURCES

        RULE_KINDS.add(TaxonomyRule)
        BUILT_IN_TOOLS.add(reading.get_note, reading.propose_reading)
        NOTICE_SOURCES.add(answers.waiting_for_a_word)
        law_changed.connect(reading.reread_after_a_ruling)
        run_ended.connect(reading.continue_after_a_run)
