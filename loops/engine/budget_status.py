"""Where the budgets stand, and whether one is holding a loop back."""

from datetime import datetime

from loops.budgets import ledger
from loops.budgets.ledger import NEARLY_SPENT, BudgetStatus
from loops.budgets.spec import BudgetSpec
from loops.engine.definitions import store
from loops.engine.definitions.loop import LoopSpec
from loops.engine.models import Definition, Reason, Run, State
from loops.engine.models.runs import RunQuerySet
from loops.engine.steps.base import every_step
from loops.engine.steps.generate import Prompted


def budget_statuses(now: datetime) -> list[BudgetStatus]:
    return [ledger.status_of(budget, now) for budget in store.all_of(BudgetSpec)]


def bears_on(standing: BudgetStatus, run: Run) -> bool:
    """The budget covers the run, or halted it through a loop that it called."""
    return ledger.covers(standing.budget.loops, run.lineage) or run.cause == standing.budget.cause


def loop_turned_away(run: Run) -> Definition | None:
    """The run's loop, if it was a budget that halted the run."""
    return run.loop if run.reason == Reason.BUDGET else None


def halted_by(standing: BudgetStatus) -> RunQuerySet:
    """The runs that the budget has halted in this period, since it was last changed."""
    budget = store.get("budget", standing.budget.name)
    assert budget.current
    since = max(standing.starts_at, budget.current.created_at)
    return Run.objects.filter(state=State.HALTED, cause=budget.subject, ended_at__gte=since)


def loops_turned_away(standing: BudgetStatus) -> list[str]:
    """The loops whose runs the budget halted. Whoever tests a model or runs an eval is told on the spot."""
    halted = halted_by(standing).real().filter(parent=None, loop__current__isnull=False)
    return list(halted.order_by("loop__name").values_list("loop__name", flat=True).distinct())


def is_spent(standing: BudgetStatus, loop: Definition | None = None) -> bool:
    """Spending never quite reaches a cap, so a budget also counts as spent once it has turned a call away.

    One outsized call says little about other loops, so below 80% that holds only for the loop that made it.
    """
    if standing.tightest.share >= 1:
        return True
    halted = halted_by(standing)
    if standing.tightest.share < NEARLY_SPENT:
        halted = halted.filter(loop=loop)
    return halted.exists()


def needs_a_model(loop: LoopSpec) -> bool:
    return any(
        isinstance(getattr(step, step.kind), Prompted)
        or ((called := step.calls()) and needs_a_model(store.named(LoopSpec, called)))
        for step in every_step(loop.steps)
    )


def budget_holding(loop: Definition, now: datetime) -> BudgetStatus | None:
    """The spent budget that would halt a new run of this loop."""
    if not needs_a_model(store.read(LoopSpec, loop.current)):
        return None
    covering = (standing for standing in budget_statuses(now) if ledger.covers(standing.budget.loops, loop.name))
    return next((standing for standing in covering if is_spent(standing, loop)), None)
