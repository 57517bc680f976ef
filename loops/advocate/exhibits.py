"""The engine's records, as evidence."""

from collections.abc import Iterator

from loops.engine.models import Pause, Run
from loops.engine.values import as_text
from rulings.law.models import Citation
from rulings.proposals import evidence
from rulings.proposals.evidence import Exhibit

Exhibits = Iterator[tuple[str, Exhibit]]


def runs(keys: list[str]) -> Exhibits:
    for run in Run.objects.filter(pk__in=evidence.ids(keys)).select_related("loop").defer("input", "output", "redo"):
        sentence = f"Run {run.pk} of {run.loop.name} {'is ' if run.is_live else ''}{run.state}"
        yield str(run.pk), Exhibit(sentence, run.get_absolute_url(), run.ended_at or run.created_at, run.detail)


def pauses(keys: list[str]) -> Exhibits:
    for pause in Pause.objects.filter(pk__in=evidence.ids(keys)):
        call = f"{pause.tool} in run {pause.run_id}"
        if pause.decided_by:
            did = pause.outcome if pause.edited_args is None else "edited and approved"
            sentence = f"{pause.decided_by} {did} {call}"
        else:
            sentence = f"{call} {'is waiting' if pause.is_open else 'waited'} for a person"
        arguments = " · ".join(f"{name}: {as_text(value)[:200]}" for name, value in pause.final_args.items())
        detail = f"“{pause.words}”" if pause.words else arguments
        yield str(pause.pk), Exhibit(sentence, pause.get_absolute_url(), pause.decided_at or pause.opened_at, detail)


def citations(keys: list[str]) -> Exhibits:
    for citation in Citation.objects.filter(pk__in=evidence.ids(keys)):
        yield (
            str(citation.pk),
            Exhibit(str(citation), Run(pk=citation.run).get_absolute_url(), citation.at, citation.why),
        )
