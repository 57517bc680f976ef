"""Prometheus metrics, read from the database so that every web process gives the same. Labels come from fixed lists."""

from collections.abc import Iterable, Iterator, Mapping

from django.db.models import Count, QuerySet, Sum
from django.utils import timezone
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from loops.budgets.models import Spend
from loops.engine.models import Pause, Pulse, Reason, Run, State, StopSwitch
from loops.ops import health
from loops.ops.findings import DOLLAR
from loops.ops.models import Finding


def exposition() -> bytes:
    return generate_latest(ConsoleCollector())


class ConsoleCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        now, runs = timezone.now(), Run.objects.real()
        yield _gauges("runs", "Runs in each state.", "state", _counts(runs, "state", State.values))
        halted = _counts(runs.filter(state=State.HALTED), "reason", Reason.values)
        yield _gauges("halted_runs", "Runs that stand halted for each reason.", "reason", halted)
        pauses = _counts(Pause.objects.real().open(), "kind", Pause.Kind.values)
        yield _gauges("open_pauses", "Calls that wait for a person.", "kind", pauses)
        yield _gauge(
            "queue_age_seconds", "The longest wait of a run to begin.", health.queue_status(now)[1].total_seconds()
        )
        yield _gauge("missed_slots", "Missed slots that nobody has dismissed.", health.missed_slots())
        yield _gauge("stopped", "1 while everything is stopped.", StopSwitch.objects.count())

        spent = Spend.objects.aggregate(usd=Sum("usd", default=0), tokens=Sum("tokens", default=0))
        yield CounterMetricFamily("loopcourt_spent_usd", "Spent on models.", spent["usd"] / DOLLAR)
        yield CounterMetricFamily("loopcourt_spent_tokens", "Tokens in and out.", spent["tokens"])

        pulses = {pulse.job: pulse.at.timestamp() for pulse in Pulse.objects.all()}
        seen = {job: pulses.get(job, 0) for job in ("worker", "scheduler")}
        yield _gauges("last_pulse_timestamp_seconds", "When one last answered, or 0.", "process", seen)
        failing = {check.name: check.state == "failing" for check in health.examine(served=True)}
        yield _gauges("check_failing", "1 if this check on the Health page fails.", "check", failing)
        found = _counts(Finding.objects.filter(dismissed_by=""), "severity", [1, 2, 3])
        graded = {f"S{grade}": count for grade, count in found.items()}
        yield _gauges("findings", "Findings that nobody has dismissed.", "severity", graded)


def _counts(rows: QuerySet, field: str, values: Iterable[object]) -> dict[str, float]:
    """Count the rows with each value. Zeros are kept, since a series that comes and goes is hard to alert on."""
    counted = dict(rows.order_by().values_list(field).annotate(Count("pk")))
    return {str(value): counted.get(value, 0) for value in values}


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"loopcourt_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"loopcourt_{name}", meaning, labels=[label])
    for labelled, value in values.items():
        gauge.add_metric([labelled], value)
    return gauge
