"""The shape of each kind of knowledge. Raise a contract's `version` whenever a stored record could stop fitting it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

from django.db.models import TextField
from django.db.models.functions import Cast
from pydantic import AwareDatetime, Field, StringConstraints, ValidationError

from loops.sales.brain.models import Record
from rulings.base.specs import Spec, in_one_line

T = TypeVar("T")

Key = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]
Quote = Annotated[str, Field(min_length=1, max_length=2000)]
Link = Annotated[str, Field(max_length=4000, pattern=r"^(https?://\S+)?$")]
Domain = Annotated[str, StringConstraints(to_lower=True, max_length=253, pattern=r"^[\w-]+(\.[\w-]+)+$")]
Band = Literal["none", "venting", "frustrated", "actively-seeking"]


class Fact(Spec, Generic[T]):
    """A claim about the world, with the words in which code found it."""

    value: T
    quote: Quote
    link: Link = ""


class Contract(Spec):
    kind: ClassVar[str]
    version: ClassVar[int] = 1
    correctable: ClassVar[dict[str, Any]] = {}
    """The fields that a person may correct, each with the type of its value."""

    key: Key

    def filed_under(self) -> tuple[str, str, datetime | None]:
        """The lead it is about, the venue it came from, and when it happened."""
        return "", "", None


class Company(Contract):
    """It has the key of its lead."""

    kind = "company"
    correctable = {
        "name": Text,
        "domain": Domain,
        "industry": Text,
        "size": Annotated[int, Field(ge=1, le=10**7)],
        "location": Text,
    }

    name: Text
    domain: Fact[Domain] | None = None
    industry: Fact[Text] | None = None
    size: Fact[Annotated[int, Field(ge=1, le=10**7)]] | None = None
    location: Fact[Text] | None = None
    enriched_at: AwareDatetime | None = None
    """When its own site was last read, whatever came of it."""


class Lead(Contract):
    kind = "lead"
    correctable = {"merged_into": Key}

    venue: Text
    """Where it was first found."""
    found_at: AwareDatetime
    imported: bool = False

    def filed_under(self) -> tuple[str, str, datetime]:
        return self.key, self.venue, self.found_at


class Signal(Contract):
    kind = "signal"
    correctable = {"lead": Key}

    lead: Key | None = None
    """With no company named, it is a mention."""
    venue: Text
    channel: Text
    """What its venue's weight is kept under: the venue's name, or for a job board its source."""
    family: Text
    type: Literal["hiring", "funding", "leadership", "pain"]
    phrase: str = Field("", max_length=200)
    date: AwareDatetime
    """When it happened, or for open roles when they were last seen open. Never in the future."""
    found_at: AwareDatetime
    link: Link = ""
    title: str = Field("", max_length=1000)
    quote: Quote
    band: Band = "none"
    roles: int | None = Field(None, ge=1)
    story: Key | None = None
    """What it tells of. A lead's signals that tell one story at about one time count once."""

    def filed_under(self) -> tuple[str, str, datetime]:
        return self.lead or "", self.venue, self.date


class Person(Contract):
    kind = "person"
    correctable = {"name": Text, "role": Text}

    name: Text
    lead: Key | None = None
    role: Fact[Text] | None = None

    def filed_under(self) -> tuple[str, str, None]:
        return self.lead or "", "", None


class Document(Contract):
    kind = "document"

    title: Text
    text: str = Field(max_length=500_000)
    lead: Key | None = None
    link: Link = ""

    def filed_under(self) -> tuple[str, str, None]:
        return self.lead or "", "", None


CONTRACTS: dict[str, type[Contract]] = {each.kind: each for each in (Company, Lead, Signal, Person, Document)}


# MERGED compliance: Does what is stored fit the contracts, and is everything in the contracts really in use?


MOST_EXAMPLES = 10


@dataclass
class Compliance:
    """On one kind of record."""

    kind: str
    version: int | None
    """Of its contract, if it has one."""
    records: int = 0
    broken: int = 0
    examples: list[str] = field(default_factory=list)
    unused_fields: list[str] = field(default_factory=list)
    """In the contract, and in no record."""

    @property
    def state(self) -> Literal["compliant", "violated", "not_deployed"]:
        """With nothing stored there is nothing wrong, and that is not the same as being right."""
        return "violated" if self.broken else "compliant" if self.records else "not_deployed"


def check_records() -> list[Compliance]:
    findings = {kind: Compliance(kind, contract.version) for kind, contract in CONTRACTS.items()}
    used: dict[str, set[str]] = {kind: set() for kind in CONTRACTS}
    stored = Record.objects.values_list("kind", "key", Cast("data", TextField()))
    for kind, key, text in stored.iterator(chunk_size=5000):
        finding = findings.setdefault(kind, Compliance(kind, None))
        finding.records += 1
        try:
            if kind not in CONTRACTS:
                raise LookupError
            used[kind] |= CONTRACTS[kind].model_validate_json(text).model_fields_set
        except (ValidationError, LookupError) as error:
            finding.broken += 1
            if len(finding.examples) < MOST_EXAMPLES:
                why = in_one_line(error) if isinstance(error, ValidationError) else "This kind has no contract."
                finding.examples.append(f"{key}: {why}")
    for kind, contract in CONTRACTS.items():
        if findings[kind].records:
            findings[kind].unused_fields = [name for name in contract.model_fields if name not in used[kind]]
    return list(findings.values())
