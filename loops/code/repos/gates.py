"""What case law and the default gates say of a candidate. Code decides, from its changes alone."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from django.utils import timezone
from django.utils.text import Truncator

from loops.code.repos import autonomy
from loops.code.repos.git import SUBMODULE, SYMLINK, Change
from loops.code.repos.models import Candidate, Item
from loops.code.repos.rule_kinds import AutoMerge, ForbidPath, HumanGate, Patterns, binding_rules
from rulings.law import book
from rulings.law.judging import RulingObjection, cite
from rulings.law.models import Ruling
from rulings.law.rules import Attempt, Effect, Objection

MOST_NAMED = 5


def _as_whole_words(*words: str) -> list[str]:
    """Return patterns for these as whole words, so that `auth` is in `user_auth.py` and not in `authors.md`."""
    return [f"{before}{word}{after}" for word in words for before in ("", "*[._-]") for after in ("", "[._-]*")]


SECRETS = """
    .env .env.* *.env .envrc .netrc .npmrc .pypirc .htpasswd .ssh/ .aws/ id_rsa* id_ecdsa* id_ed25519*
    *.pem *.key *.p12 *.pfx *.jks *.keystore *.tfvars *secret* *credential*
"""
AUTH = "auth[!o]* *authoriz* *authoris* *authentic* *oauth* *login* *password* *permission*"
PAYMENTS = "*payment* *billing* *invoice* *payout* *refund* *stripe* *paypal*"
MIGRATIONS = "*migration* migrate/ alembic/ schema.rb schema.prisma schema.sql structure.sql"
DEPENDENCIES = """
    *.lock *.lockb *.lockfile *-lock.json *-lock.yaml *.lock.json pylock*.toml .gitmodules vendor/
    *requirements*.txt *requirements*.in requirements/ constraints*.txt pyproject.toml setup.py setup.cfg Pipfile
    environment.y*ml package.json npm-shrinkwrap.json deno.json go.mod go.sum go.work Cargo.toml Gemfile *.gemspec
    composer.json pom.xml *.gradle *.gradle.kts libs.versions.toml build.sbt *.csproj packages.config
    Directory.Packages.props Package.swift Package.resolved Podfile pubspec.yaml mix.exs conanfile.* vcpkg.json
"""
CI = """
    .github/ !**/.github/ISSUE_TEMPLATE/ !**/.github/*.md .gitea/ .forgejo/ action.yml action.yaml
    .gitlab-ci*.y*ml *.gitlab-ci.y*ml .gitlab/ .gitlab-ci/ .circleci/ .buildkite/ buildkite.y*ml
    Jenkinsfile* *.jenkinsfile .jenkins/ .teamcity/ bamboo-specs/ .travis.y*ml appveyor.y*ml .appveyor.y*ml
    *azure-pipelines*.y*ml .azure-pipelines/ azure-pipelines/ .azuredevops/ .pipelines/ bitbucket-pipelines.y*ml
    .drone.* .woodpecker.y*ml .woodpecker/ .cirrus.* .semaphore/ .harness/ .tekton/ .build.yml .builds/
    .zuul.yaml zuul.yaml .zuul.d/ zuul.d/ cloudbuild*.y*ml cloudbuild*.json buildspec*.y*ml codefresh.y*ml
    bitrise.y*ml codemagic.y*ml ci_scripts/ netlify.toml vercel.json .readthedocs.y*ml .ci/ /ci/
"""
DEFAULTS = {
    "CI and workflow files": HumanGate(paths=CI.split()),
    "secrets": HumanGate(paths=SECRETS.split()),
    "auth": HumanGate(paths=[*AUTH.split(), *_as_whole_words("auth", "sso", "saml", "jwt")]),
    "payments": HumanGate(paths=PAYMENTS.split()),
    "migrations": HumanGate(paths=MIGRATIONS.split()),
    "dependency files": HumanGate(paths=DEPENDENCIES.split()),
    "large changes": HumanGate(max_files=10),
    "promotions": HumanGate(promotions=["staging", "prod", "production", "release", "release[/-]*"]),
}


@dataclass(frozen=True)
class Diff:
    changes: Sequence[Change]
    moves: Sequence[tuple[str, str]] = ()
    """The branches from and to which it would travel. A new change comes from no branch."""
    actions: Sequence[str] = ()
    """The folders of the base that hold a local action."""


@dataclass(frozen=True)
class Judgement:
    forbidden: list[str] = field(default_factory=list)
    """The reasons why the change may not land, whoever approves it."""
    gates: list[str] = field(default_factory=list)
    """The reasons why it needs a person at any level."""
    may_auto_merge: bool = False
    """Whether the loop is at L3, an allowlist covers every file, and nothing is forbidden or gated."""
    objections: list[RulingObjection] = field(default_factory=list)


def judge(candidate: Candidate, loops: tuple[str, ...], actions: Sequence[str] = ()) -> Judgement:
    """Judge a candidate for a run that will act on the answer, and cite each ruling that bears on it, once."""
    judgement = preview(candidate, loops, actions)
    if candidate.state == Candidate.State.OPEN:
        attempt = Attempt(timezone.now(), loops, (candidate.run_id,), str(candidate))
        cite(judgement.objections, attempt, f"{candidate.path}/.candidate-{candidate.pk}", resumes=0)
    return judgement


def preview(candidate: Candidate, loops: tuple[str, ...], actions: Sequence[str] = ()) -> Judgement:
    """Judge a candidate without recording any citation."""
    law, item = book.current(), candidate.item
    if law.fault:
        return Judgement(forbidden=["Case law fails verification, so nothing lands until an owner restores it."])
    moves = [("", candidate.branch)]
    if item.kind == Item.Kind.PULL and item.facts.get("base"):
        moves.append((str(item.facts.get("branch", "")), str(item.facts["base"])))
    diff = Diff([Change(**change) for change in candidate.changes], moves, actions)
    return judge_diff(diff, law.in_force(timezone.now()).rulings, loops, item.repo, autonomy.level_of(loops, item.repo))


def judge_diff(
    diff: Diff, rulings: Sequence[Ruling], loops: tuple[str, ...], repo: str, level: autonomy.Level
) -> Judgement:
    """Judge a diff by these rulings and the default gates. This is a pure function."""
    refusals = [
        RulingObjection(ruling, Objection(Effect.REFUSED, f"It touches {caught}."))
        for ruling, rule in binding_rules(rulings, ForbidPath, loops, repo)
        if (caught := touched(rule.paths, diff.changes))
    ]
    ruled = list(binding_rules(rulings, HumanGate, loops, repo))
    pauses = [
        RulingObjection(ruling, Objection(Effect.PAUSED, why))
        for ruling, rule in ruled
        if (why := " ".join(reasons(rule, diff)))
    ]
    gated = [_quote(each, "asks for a person") for each in pauses]
    if not any(rule.replaces_defaults for _, rule in ruled):
        gated += _default_gates(diff)
    # What a link or a submodule brings in is not in the diff, so no pattern can vouch for it.
    if links := [change for change in diff.changes if change.mode in (SYMLINK, SUBMODULE)]:
        gated.append(f"A link or a submodule always needs a person: {_name_changes(links)}.")
    if refusals or gated:
        forbidden = [_quote(each, "forbids this") for each in refusals]
        return Judgement(forbidden, gated, objections=[*refusals, *pauses])
    return _judge_by_level(diff, list(binding_rules(rulings, AutoMerge, loops, repo)), level)


def action_folders(paths: Iterable[str]) -> list[str]:
    """Return the folders that a workflow could run as actions. The top one, which holds all, is left out."""
    split = (path.rpartition("/") for path in paths)
    return [f"{folder}/" for folder, _, name in split if folder and name.lower() in ("action.yml", "action.yaml")]


def touched(lines: Sequence[str], changes: Sequence[Change]) -> str:
    """Name the changes that these patterns catch. The text is empty if they catch none."""
    patterns = Patterns(lines)
    return _name_changes([change for change in changes if _is_caught(patterns, change)])


def reasons(gate: HumanGate, diff: Diff) -> Iterator[str]:
    """Yield a sentence for each way in which the gate catches the diff."""
    if caught := touched(gate.paths, diff.changes):
        yield f"It touches {caught}."
    if gate.max_files is not None and len(diff.changes) > gate.max_files:
        yield f"It changes more files than {gate.max_files}: {len(diff.changes)}."
    for source, target in diff.moves:
        if any(_promotes(promotion, source, target) for promotion in gate.promotions):
            yield f"It promotes {source} to {target}." if source else f"It lands on {target}."


def _unlisted(allowlists: Sequence[Sequence[str]], changes: Sequence[Change]) -> list[Change]:
    lists = [Patterns(lines) for lines in allowlists]
    return [change for change in changes if not any(each.allow(change.path) for each in lists)]


def _is_caught(patterns: Patterns, change: Change) -> bool:
    if change.mode not in (SYMLINK, SUBMODULE):
        # What is gone or replaced may have been a submodule, which is a folder.
        return patterns.catch(change.path) or (change.status in "DT" and patterns.catch(f"{change.path}/"))
    places = [change.path]
    if change.mode == SYMLINK:
        places.append(posixpath.normpath(posixpath.join(posixpath.dirname(change.path), change.target)))
    return any(patterns.catch(path) or patterns.catch_folder(path) for path in places)


def _promotes(promotion: str, source: str, target: str) -> bool:
    start, _, end = (part.strip() for part in promotion.lower().rpartition("->"))
    return fnmatchcase(source.lower(), start or "*") and fnmatchcase(target.lower(), end)


def _default_gates(diff: Diff) -> Iterator[str]:
    for name, gate in DEFAULTS.items():
        if why := " ".join(reasons(gate, diff)):
            yield f"The default gate on {name} asks for a person. {why}"
    folders = tuple(folder.casefold() for folder in diff.actions)
    if inside := [change for change in diff.changes if change.path.casefold().startswith(folders)]:
        yield f"The default gate on local actions asks for a person. It touches {_name_changes(inside)}."


def _judge_by_level(diff: Diff, allowlists: list[tuple[Ruling, AutoMerge]], level: autonomy.Level) -> Judgement:
    if level.number < 3:
        effect = Effect.PAUSED if level.number == 2 else Effect.REFUSED
        objections = [RulingObjection(level.ruling, Objection(effect, level.why))] if level.ruling else []
        return Judgement(objections=objections)
    if outside := _unlisted([rule.paths for _, rule in allowlists], diff.changes):
        objection = Objection(Effect.PAUSED, f"No allowlist covers {_name_changes(outside)}.")
        return Judgement(objections=[RulingObjection(ruling, objection) for ruling, _ in allowlists])
    used = [ruling for ruling, rule in allowlists if _unlisted([rule.paths], diff.changes) != list(diff.changes)]
    permission = Objection(Effect.ALLOWED, f"Once verified, {_name_changes(diff.changes)} may merge without a person.")
    objections = [RulingObjection(ruling, permission) for ruling in [*used, level.ruling] if ruling]
    return Judgement(may_auto_merge=bool(used), objections=objections)


def _quote(cited: RulingObjection, does: str) -> str:
    words = Truncator(cited.ruling.text.strip()).chars(500)
    return f'{cited.ruling} {does}: "{words}" {cited.objection.why}'


def _name_changes(changes: Sequence[Change]) -> str:
    more = f" and {len(changes) - MOST_NAMED:,} more" if len(changes) > MOST_NAMED else ""
    return ", ".join(map(_in_words, changes[:MOST_NAMED])) + more


def _in_words(change: Change) -> str:
    how = {SYMLINK: f" (a link to {change.target[:200]})", SUBMODULE: " (a submodule)"}.get(change.mode, "")
    words = f"{change.path[:300]}{' (deleted)' if change.status == 'D' else how}"
    return words if words.isprintable() else repr(words)
