"""Versions of a loop that are not its current one: candidates to try, and earlier ones to go back to."""

from django.db import transaction

from loops.engine.definitions import built_in_tools
from loops.engine.definitions.applying import announce_change, fields_of, validate
from loops.engine.models import Definition, Version
from rulings.connections import take_turns
from rulings.documents import Invalid, documents
from rulings.errors import Refused
from rulings.people.access import log, require
from rulings.people.models import Role, User


def get(loop: Definition, number: int) -> Version:
    if 0 < number < 2**31 and (version := loop.versions.filter(number=number).first()):
        return version
    raise Refused(f"'{loop}' has no version {number}.", f"Its latest is {loop.versions.count()}.")


def propose(by: User, loop: Definition, text: str) -> Version:
    """Store a candidate. It is valid and can be rehearsed, and no real run uses it until it is adopted."""
    require(by, Role.OWNER, "write a candidate version")
    document, *others = batch = documents(loop.name, text)
    if others or (str(document.data.get("kind")).lower(), document.data.get("name")) != (loop.kind, loop.name):
        raise Invalid([document.problem(("name",), f"A candidate is one document, with 'name: {loop.name}'.")])
    validate(batch)
    with transaction.atomic():
        take_turns("definitions")
        if twin := next((old for old in loop.versions.filter(candidate=True) if old.data == fields_of(document)), None):
            return twin
        version = loop.versions.create(
            number=loop.versions.count() + 1,
            source=document.source,
            data=fields_of(document),
            built_in_tools=built_in_tools.inherited_by(document),
            author=by.username,
            candidate=True,
        )
        log(by, f"wrote version {version.number} of the loop {loop} as a candidate", loop.subject)
    return version


@transaction.atomic
def adopt(by: User, version: Version, seen: int | None) -> None:
    """Make a candidate or an earlier version current. `seen` is the number that was current when the owner chose."""
    require(by, Role.OWNER, "adopt a version")
    take_turns("definitions")
    loop = Definition.objects.select_related("current").get(pk=version.definition_id)
    if (current := loop.current.number if loop.current else None) != seen:
        raise Refused(f"Version {current} of '{loop}' has become current meanwhile.", "Look at it, then choose again.")
    # What it refers to may be gone by now.
    validate(documents(loop.name, version.source), lambda document: version.built_in_tools)
    did = "adopted" if version.candidate else "went back to"
    Version.objects.filter(pk=version.pk).update(candidate=False)
    loop.current = version
    loop.save(update_fields=["current"])
    announce_change(by, loop, f"{did} version {version.number} of the loop {loop}")
