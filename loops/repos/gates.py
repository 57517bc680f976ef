"""What in a change a rule catches, and the gates that hold with no ruling. Pure functions."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from loops.repos.git import SUBMODULE, SYMLINK, Change
from loops.repos.patterns import Patterns
from loops.repos.rule_kinds import HumanGate

MOST_NAMED = 5


def _words(*words: str) -> list[str]:
    """Each as a whole word of a name, so that `auth` is in `user_auth.py` and not in `authors.md`."""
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
    "auth": HumanGate(paths=[*AUTH.split(), *_words("auth", "sso", "saml", "jwt")]),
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
    """From which branch to which it would travel. A new change comes from none."""
    actions: Sequence[str] = ()
    """The folders of the base that hold a local action."""


def action_folders(paths: Iterable[str]) -> list[str]:
    """A workflow can run any folder that has an action file. The top one is left out, since it holds everything."""
    split = (path.rpartition("/") for path in paths)
    return [f"{folder}/" for folder, _, name in split if folder and name.lower() in ("action.yml", "action.yaml")]


def in_local_actions(diff: Diff) -> list[Change]:
    folders = tuple(folder.casefold() for folder in diff.actions)
    return [change for change in diff.changes if change.path.casefold().startswith(folders)]


def touched(lines: Sequence[str], changes: Sequence[Change]) -> str:
    """The changes that these patterns catch, in words. Empty if they catch none."""
    patterns = Patterns(lines)
    return named([change for change in changes if _is_caught(patterns, change)])


def reasons(gate: HumanGate, diff: Diff) -> Iterator[str]:
    if caught := touched(gate.paths, diff.changes):
        yield f"It touches {caught}."
    if gate.max_files is not None and len(diff.changes) > gate.max_files:
        yield f"It changes more files than {gate.max_files}: {len(diff.changes)}."
    for source, target in diff.moves:
        if any(_promotes(promotion, source, target) for promotion in gate.promotions):
            yield f"It promotes {source} to {target}." if source else f"It lands on {target}."


def leading_elsewhere(changes: Sequence[Change]) -> list[Change]:
    """What a link or a submodule brings in is not in the diff, so no pattern can vouch for it."""
    return [change for change in changes if change.mode in (SYMLINK, SUBMODULE)]


def unlisted(allowlists: Sequence[Sequence[str]], changes: Sequence[Change]) -> list[Change]:
    lists = [Patterns(lines) for lines in allowlists]
    return [change for change in changes if not any(each.allow(change.path) for each in lists)]


def named(changes: Sequence[Change]) -> str:
    more = f" and {len(changes) - MOST_NAMED:,} more" if len(changes) > MOST_NAMED else ""
    return ", ".join(map(_in_words, changes[:MOST_NAMED])) + more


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


def _in_words(change: Change) -> str:
    how = {SYMLINK: f" (a link to {change.target[:200]})", SUBMODULE: " (a submodule)"}.get(change.mode, "")
    words = f"{change.path[:300]}{' (deleted)' if change.status == 'D' else how}"
    return words if words.isprintable() else repr(words)
