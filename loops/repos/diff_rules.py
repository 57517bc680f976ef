"""What case law says of a candidate. Code decides, from its changes alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from django.utils import timezone
from django.utils.text import Truncator

from loops.repos import autonomy, gates
from loops.repos.gates import Diff
from loops.repos.git import Change
from loops.repos.models import Candidate, Item
from loops.repos.rule_kinds import AutoMerge, ForbidPath, HumanGate, among
from rulings.law import book
from rulings.law.citations import cite
from rulings.law.judging import Finding
from rulings.law.models import Ruling
from rulings.law.rules import Attempt, Effect, Objection


@dataclass(frozen=True)
class Judgement:
    forbidden: list[str] = field(default_factory=list)
    """Why it may not land, whoever approves it."""
    gates: list[str] = field(default_factory=list)
    """Why it needs a person at any level."""
    may_auto_merge: bool = False
    """The loop is at L3, the allowlist covers every file, and nothing above stands in the way."""
    findings: list[Finding] = field(default_factory=list)


def judge(candidate: Candidate, loops: tuple[str, ...], actions: Sequence[str] = ()) -> Judgement:
    """For a run that will act on the answer: the rulings that bear on it are cited, once for each candidate."""
    judgement = look_at(candidate, loops, actions)
    if candidate.state == Candidate.State.OPEN:
        attempt = Attempt(timezone.now(), loops, (candidate.run_id,), str(candidate))
        cite(judgement.findings, attempt, f"{candidate.path}/.candidate-{candidate.pk}", resumes=0)
    return judgement


def look_at(candidate: Candidate, loops: tuple[str, ...], actions: Sequence[str] = ()) -> Judgement:
    """For a page. It writes nothing."""
    law, item = book.current(), candidate.item
    if law.fault:
        return Judgement(forbidden=["Case law fails verification, so nothing lands until an owner restores it."])
    moves = [("", candidate.branch)]
    if item.kind == Item.Kind.PULL and item.facts.get("base"):
        moves.append((str(item.facts.get("branch", "")), str(item.facts["base"])))
    diff = Diff([Change(**change) for change in candidate.changes], moves, actions)
    return weigh(diff, law.in_force(timezone.now()).rulings, loops, item.repo, autonomy.level(loops, item.repo))


def weigh(diff: Diff, rulings: Sequence[Ruling], loops: tuple[str, ...], repo: str, level: autonomy.Level) -> Judgement:
    refusals = [
        Finding(ruling, Objection(Effect.REFUSED, f"It touches {caught}."))
        for ruling, rule in among(rulings, ForbidPath, loops, repo)
        if (caught := gates.touched(rule.paths, diff.changes))
    ]
    ruled = list(among(rulings, HumanGate, loops, repo))
    pauses = [
        Finding(ruling, Objection(Effect.PAUSED, why))
        for ruling, rule in ruled
        if (why := " ".join(gates.reasons(rule, diff)))
    ]
    gated = [_cited(each, "asks for a person") for each in pauses]
    if not any(rule.replaces_defaults for _, rule in ruled):
        gated += _by_default(diff)
    if links := gates.leading_elsewhere(diff.changes):
        gated.append(f"A link or a submodule always needs a person: {gates.named(links)}.")
    if refusals or gated:
        forbidden = [_cited(each, "forbids this") for each in refusals]
        return Judgement(forbidden, gated, findings=[*refusals, *pauses])
    return _by_level(diff, list(among(rulings, AutoMerge, loops, repo)), level)


def _by_default(diff: Diff) -> Iterator[str]:
    for name, gate in gates.DEFAULTS.items():
        if why := " ".join(gates.reasons(gate, diff)):
            yield f"The default gate on {name} asks for a person. {why}"
    if inside := gates.in_local_actions(diff):
        yield f"The default gate on local actions asks for a person. It touches {gates.named(inside)}."


def _by_level(diff: Diff, allowlists: list[tuple[Ruling, AutoMerge]], level: autonomy.Level) -> Judgement:
    if level.number < 3:
        effect = Effect.PAUSED if level.number == 2 else Effect.REFUSED
        return Judgement(findings=[Finding(level.ruling, Objection(effect, level.why))] if level.ruling else [])
    if outside := gates.unlisted([rule.paths for _, rule in allowlists], diff.changes):
        objection = Objection(Effect.PAUSED, f"No allowlist covers {gates.named(outside)}.")
        return Judgement(findings=[Finding(ruling, objection) for ruling, _ in allowlists])
    used = [ruling for ruling, rule in allowlists if gates.unlisted([rule.paths], diff.changes) != list(diff.changes)]
    leave = Objection(Effect.ALLOWED, f"Once verified, {gates.named(diff.changes)} may merge without a person.")
    findings = [Finding(ruling, leave) for ruling in [*used, level.ruling] if ruling]
    return Judgement(may_auto_merge=bool(used), findings=findings)


def _cited(finding: Finding, does: str) -> str:
    words = Truncator(finding.ruling.text.strip()).chars(500)
    return f'{finding.ruling} {does}: "{words}" {finding.objection.why}'
