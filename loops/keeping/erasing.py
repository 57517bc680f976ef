"""Erasing a person: the one exception to keeping people's words as they were said.

Mentions are sought in the text of every model, so that one added later is not forgotten.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.db import models, transaction

from loops.brain.reading import in_batches
from loops.engine.models import Run, Version
from loops.keeping.belongings import ALIAS, Person
from loops.keeping.holding import withdraw_unused_approvals
from rulings.errors import NotAllowed, Refused
from rulings.fields import JSONText
from rulings.keeping.models import Tombstone
from rulings.keeping.tombstones import IDENTIFIERS, WORD, blanked, in_place_of, mark_of
from rulings.law import guards
from rulings.law.models import Ruling
from rulings.people.access import log, require
from rulings.people.models import Role, User

MOST_NAMES, LONGEST_NAME, FEWEST_LETTERS = 20, 200, 3

UNTOUCHED = {
    "law.Ruling",
    "engine.Version",
    "workspace.Secret",
    "sessions.Session",
    "delivery.SavedServer",
    "people.User",
}
VERBATIM = {"feedback.Note", "hunting.Item", "research.Comment"}  # Somebody else may have said the same.
STRUCTURE = IDENTIFIERS | {"path", "parent_path", "lineage", "redo", "limit_values", "statuses", "venues", "marks"}
# Most short fields name a thing. These hold words.
SHORT_PROSE = {"title", "company", "role", "why", "why_not"}
NAMES_OF_LEADS = {"brain.Ranking", "prospecting.Card", "research.Comment"}
LABELS = {
    "brain.Record": "Brain records",
    "brain.Ranking": "Index of leads",
    "delivery.Delivery": "Mail",
    "engine.Body": "Journal bodies",
    "engine.Pause": "Approvals and questions",
    "hunting.Item": "Items from venues",
    "people.Activity": "Activity log",
    "people.User": "Account",
    "research.Assignment": "Research subjects",
    "research.Comment": "Engagement",
    "research.Draft": "Dossiers and other documents",
    "staff.Exchange": "Questions to the Chief of Staff",
}


@dataclass(frozen=True)
class Survey:
    found: dict[type[models.Model], set[Any]]
    samples: list[str]
    """A few of the mentions, with the words around them."""
    live_runs: list[int]
    rulings: list[int]
    definitions: list[str]

    @property
    def places(self) -> list[tuple[str, int]]:
        counts: Counter[str] = Counter()
        for model, rows in self.found.items():
            counts[LABELS.get(model._meta.label) or str(model._meta.verbose_name_plural).capitalize()] += len(rows)
        return sorted((+counts).items())


def preview(by: User, names: Sequence[str], account: User | None = None) -> Survey:
    return _survey(_person(by, names, account))


def erase(by: User, names: Sequence[str], account: User | None = None) -> tuple[Tombstone, Survey]:
    person = _person(by, names, account)
    survey = _survey(person)  # It reads everything, so it is done before the transaction that holds up workers.
    if survey.live_runs:
        raise Refused(
            f"Unfinished runs hold their name or words ({', '.join(map(str, survey.live_runs))}), and would write "
            "them again.",
            "Stop those runs or let them end, then erase.",
        )
    with transaction.atomic():
        tombstone = Tombstone.objects.create(marks=sorted(person.known.marks), by=by.username)
        for each in person.belongings():
            if each.becomes is None:
                each.rows.delete()
            else:
                each.rows.update(**{name: str(tombstone) if to is ALIAS else to for name, to in each.becomes.items()})
        for model, found in survey.found.items():
            for keys in in_batches(found):
                rows = model._default_manager.select_for_update().filter(pk__in=keys)
                for pk, changes, _ in list(_changes(person, rows, str(tombstone))):
                    model._default_manager.filter(pk=pk).update(**changes)
        for keys in in_batches(_runs_of(survey.found)):  # What was approved is no longer what would run.
            withdraw_unused_approvals(Run.objects.filter(pk__in=keys))
        log(by, f"erased a person, now {tombstone}")
    return tombstone, survey


def _person(by: User, names: Sequence[str], account: User | None) -> Person:
    require(by, Role.OWNER, "erase a person")
    if guards.is_machine():
        raise NotAllowed("A loop or a tool cannot erase a person.", "Ask an owner.")
    names = [name.strip().removeprefix("/").removeprefix("u/") for name in names if name.strip()]
    if not names and not account:
        raise Refused("Nobody is named.", "Give a name, a handle or a mail address, or choose an account.")
    if len(names) > MOST_NAMES or any(len(name) > LONGEST_NAME for name in names):
        raise Refused(f"Give at most {MOST_NAMES} names, of up to {LONGEST_NAME} characters each.")
    for name in names:
        if len("".join(WORD.findall(name))) < (FEWEST_LETTERS if name.isascii() else 2):
            raise Refused(f"{name!r} is too short to tell one person by.", "Give their whole name or handle.")
    if account and account.pk == by.pk:
        raise Refused("You cannot erase your own account.", "Ask another owner to.")
    marks = set(map(mark_of, names))
    for user in User.objects.exclude(pk__in=[account.pk] if account else []):
        if marks & {mark_of(user.username), mark_of(user.email)}:
            raise Refused(f"That is also the name or address of the account {user}.", "Choose that account as well.")
    return Person(names, account)


def _survey(person: Person) -> Survey:
    found: dict[type[models.Model], set[Any]] = {model: set() for model in apps.get_models()}
    samples: list[str] = []
    for each in person.belongings():
        found[each.rows.model].update(each.rows.values_list("pk", flat=True))
    for model, keys in found.items():
        for number, (pk, _, text) in enumerate(_changes(person, model._default_manager.all(), "")):
            keys.add(pk)
            if number < 2 and (mention := person.mentions.search(text)):
                samples.append(text[max(0, mention.start() - 40) : mention.end() + 40])
    live = set(Run.objects.live().values_list("pk", flat=True))
    rulings = Ruling.objects.order_by("number").values_list("number", "text", "author", "rule")
    versions = Version.objects.values_list("definition__name", "source", "author")
    return Survey(
        found,
        samples[:8],
        sorted(live & _runs_of(found)),
        [number for number, *texts in rulings if person.mentions.search(_as_text(texts))],
        sorted({name for name, *texts in versions.iterator() if person.mentions.search(_as_text(texts))}),
    )


def _runs_of(found: dict[type[models.Model], set[Any]]) -> set[int]:
    ways = {"engine.Run": "pk", "engine.Body": "entry__run", "engine.Pause": "run", "engine.Callback": "run"}
    return {
        run
        for model, rows in found.items()
        if (way := ways.get(model._meta.label))
        for keys in in_batches(rows)
        for run in model._default_manager.filter(pk__in=keys).values_list(way, flat=True)
    }


def _changes(person: Person, rows: models.QuerySet[Any], alias: str) -> Iterator[tuple[Any, dict[str, Any], str]]:
    """For each row that names or quotes them: its key, its new values, and the text that those replace."""
    label = rows.model._meta.label
    patterns = [person.mentions] if label in VERBATIM else [person.quotes, person.mentions]

    def blank(text: str) -> str:
        for pattern in patterns:
            text = pattern.sub(lambda found: in_place_of(found[0]), text)
        return text

    def new(name: str, value: Any) -> Any:
        if _is_a_signature(name):
            return alias if value and (value in person.usernames or value in person.known) else value
        return blanked(value, blank, name)

    names = [field.name for field in rows.model._meta.concrete_fields if _holds_words(field)]
    if label in UNTOUCHED or not names:
        return
    for pk, *values in rows.order_by().values_list("pk", *names).iterator(200):
        old = dict(zip(names, values, strict=True))
        if changes := {name: changed for name, value in old.items() if (changed := new(name, value)) != value}:
            yield pk, changes, _as_text([old[name] for name in changes])


def _holds_words(field: Any) -> bool:
    if field.unique or field.choices or field.name in STRUCTURE:
        return False
    if isinstance(field, models.CharField):
        is_a_name = field.name == "name" and field.model._meta.label in NAMES_OF_LEADS
        return is_a_name or field.name in SHORT_PROSE or _is_a_signature(field.name)
    return isinstance(field, models.TextField | JSONText)


def _is_a_signature(name: str) -> bool:
    return name in ("by", "who", "author", "username") or name.endswith("_by")


def _as_text(values: list[Any]) -> str:
    return " ".join(each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in values)
