from django.apps import AppConfig


class BrainConfig(AppConfig):
    """Stores what is known about the market and its leads, and ranks the leads."""

    name = "loops.sales.brain"

    def ready(self) -> None:
        from loops.engine.applying import definition_changed
        from loops.engine.checks import CHECK_KINDS
        from loops.sales.brain import market, ranking, tools
        from loops.sales.brain.claims import TracedTo
        from loops.tools.catalog import BUILT_IN_TOOLS
        from rulings.feedback.models import feedback_given
        from rulings.law.book import law_changed
        from rulings.law.rules import RULE_KINDS

        CHECK_KINDS.add(TracedTo)
        RULE_KINDS.add(market.AllowValues, market.ForbidValues)
        BUILT_IN_TOOLS.add(tools.get_market, tools.list_leads, tools.get_lead, tools.get_document, tools.save_document)
        law_changed.connect(ranking.refresh_if_few)
        definition_changed.connect(ranking.refresh_for_a_new_market)
        feedback_given.connect(ranking.rank_after_feedback)
