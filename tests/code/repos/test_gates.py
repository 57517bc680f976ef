import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from loops.code.repos import gates
from loops.code.repos.autonomy import Level
from loops.code.repos.gates import Diff, judge, judge_diff, preview
from loops.code.repos.git import SUBMODULE, SYMLINK, Change, Mirror
from loops.code.repos.models import Candidate
from loops.code.repos.rule_kinds import ForbidPath
from loops.code.repos.spec import RepoSpec
from loops.engine import store
from rulings.law.models import Citation, Ruling
from tests.code.repos.sample import Repository, an_item
from tests.law.test_new_ruling import NEW, as_filled_in, signed
from tests.support.operating import client_of, words

EVERYTHING = {"kind": "auto_merge", "paths": ["*"]}


def edit(path):
    return Change(path, "M", "100644")


def link(path, target):
    return Change(path, "A", SYMLINK, target)


def forbid(*paths, **more):
    return {"kind": "forbid_path", "paths": paths, **more}


def weighed(changes, *rules, level=3, moves=(), loops=()):
    rulings = [Ruling(number=n, text="So ruled.", rule=rule, loops=loops) for n, rule in enumerate(rules, 1)]
    return judge_diff(Diff(changes, moves), rulings, ("sweeper", "repair"), "calc", Level(level, ""))


@pytest.mark.parametrize(
    ("pattern", "change", "caught"),
    [
        ("deploy/", edit("ops/Deploy/run.sh"), True),
        ("deploy/", edit("deployment.md"), False),
        ("/deploy/", edit("ops/deploy/run.sh"), False),
        ("deploy/*", edit("deploy/eu/run.sh"), True),
        ("*.pem", edit("two\nlines/a.pem"), True),
        ("café/", edit("cafe\u0301/menu"), True),
        ("deploy/", Change("deploy", "A", SUBMODULE), True),
        ("deploy/", Change("deploy", "D", "000000"), True),
        ("lib/tls/key.c", Change("lib", "M", SUBMODULE), True),
        ("deploy/", link("docs/x", "../deploy/run.sh"), True),
        ("deploy/", link("docs/x", "../deploy"), True),
        ("config/live.yaml", link("x", "config"), True),
        ("config/live.yaml", link("config", "elsewhere"), True),
        ("**/config/live.yaml", link("x", "app/config"), True),
        ("**/config/live.yaml", Change("app/old.py", "D", "000000"), False),
        ("src/**/keys.py", Change("src/app/old.py", "D", "000000"), False),
        ("src/*/keys.py", Change("src/old.py", "D", "000000"), False),
        ("config/live.yaml", link("docs/x", "config"), False),
    ],
)
def test_a_forbidden_path_is_caught_however_it_is_reached(pattern, change, caught):
    assert bool(weighed([change], forbid(pattern)).forbidden) is caught


@pytest.mark.parametrize(
    ("path", "gate"),
    [
        (".env.local", "secrets"),
        ("app/auth/views.py", "auth"),
        ("src/AuthService.ts", "auth"),
        ("src/user_auth.py", "auth"),
        ("shop/Payments/card.rb", "payments"),
        ("app/migrations/0002.py", "migrations"),
        ("web/package-lock.json", "dependency files"),
        ("requirements-dev.txt", "dependency files"),
        (".github/workflows/test.yml", "CI and workflow files"),
        (".github/actions/setup/run.sh", "CI and workflow files"),
        (".github/scripts/release.py", "CI and workflow files"),
        ("tools/greet/action.yaml", "CI and workflow files"),
        (".gitlab-ci.yml", "CI and workflow files"),
        (".circleci/config.yml", "CI and workflow files"),
        (".forgejo/workflows/test.yaml", "CI and workflow files"),
        ("build/Jenkinsfile.nightly", "CI and workflow files"),
        ("azure-pipelines.yml", "CI and workflow files"),
        ("bitbucket-pipelines.yml", "CI and workflow files"),
        (".github/ISSUE_TEMPLATE/bug.yml", None),
        (".github/CONTRIBUTING.md", None),
        ("docs/ci/workflows.md", None),
        ("AUTHORS.md", None),
        ("src/lesson.py", None),
    ],
)
def test_the_default_gates_hold_with_no_ruling_and_beat_the_allowlist(path, gate):
    judgement = weighed([edit(path)], EVERYTHING)
    assert [f"on {gate} " in why and path in why for why in judgement.gates] == ([True] if gate else [])
    assert judgement.may_auto_merge is (gate is None)


def test_ten_files_pass_and_eleven_do_not_until_a_ruling_replaces_the_defaults():
    files = [edit(f"{n}.md") for n in range(11)]
    wider = {"kind": "human_gate", "max_files": 20}
    assert weighed(files[:10], EVERYTHING).may_auto_merge
    assert not weighed(files, EVERYTHING, wider).may_auto_merge
    assert weighed(files, EVERYTHING, wider | {"replaces_defaults": True}).may_auto_merge


def test_a_promotion_is_gated_only_between_the_named_branches():
    gate = {"kind": "human_gate", "promotions": ["dev -> main"]}
    assert "dev to main" in weighed([edit("a")], gate, moves=[("dev", "main")]).gates[0]
    assert not weighed([edit("a")], gate, moves=[("topic", "main"), ("", "main"), ("main", "dev")]).gates
    assert "lands on release/2" in weighed([edit("a")], moves=[("", "release/2")]).gates[0]


def test_a_rule_binds_only_its_repository_and_loops():
    assert not weighed([edit("a")], forbid("a", repo="other")).forbidden
    assert not weighed([edit("a")], forbid("a"), loops=["other"]).forbidden
    assert weighed([edit("a")], forbid("a", repo="calc"), loops=["repair"]).forbidden


def test_an_allowlist_is_empty_by_default_and_read_strictly():
    docs = {"kind": "auto_merge", "paths": ["docs/", "!docs/law/"]}
    assert weighed([edit("docs/a.md")], docs).may_auto_merge and not weighed([edit("docs/a.md")]).may_auto_merge
    for other in [edit("Docs/a.md"), edit("docs/law/a.md"), edit("docs/LAW/a.md"), link("docs/b", "/etc")]:
        assert not weighed([edit("docs/a.md"), other], docs).may_auto_merge


@pytest.mark.parametrize("paths", [[], ["./src"], ["src\\auth"], ["# a"], ["!a"], ["a/, b/"], ["*.{js,ts}"], ["a\\"]])
def test_a_pattern_that_would_quietly_match_nothing_is_refused(paths):
    with pytest.raises(ValidationError):
        ForbidPath(paths=paths)


names = st.text("abéZ ._\n", min_size=1, max_size=4).filter(lambda name: name.strip("."))
paths = st.lists(names, min_size=1, max_size=3).map("/".join)
edits = st.lists(paths.map(edit), max_size=4)


@given(paths, paths, edits, st.sampled_from([str.upper, str.lower, str.title]), st.integers(0, 2))
def test_nothing_else_in_a_change_excuses_a_forbidden_path(above, below, others, spell, way):
    path = f"{above}/{spell('vault')}/{below}"
    change = [edit(path), Change(path, "D", "000000"), link("x/y", f"../{path}")][way]
    judgement = weighed([*others, change], EVERYTHING, forbid("vault/"))
    assert judgement.forbidden and not judgement.may_auto_merge


@given(st.lists(st.tuples(st.sampled_from(["docs", "src"]), paths), max_size=12), st.integers(1, 3))
def test_a_change_merges_alone_exactly_when_it_is_small_and_all_listed_at_l3(files, level):
    judgement = weighed(
        [edit("/".join(each)) for each in files], {"kind": "auto_merge", "paths": ["/docs/"]}, level=level
    )
    assert judgement.may_auto_merge is (level == 3 and len(files) <= 10 and {top for top, _ in files} == {"docs"})


def test_a_real_rename_and_symlink_are_caught(engine, tmp_path):
    repository = Repository(tmp_path / "calc")
    base = repository.git("rev-parse", "HEAD")
    repository.git("mv", "tests/test_calc.sh", "moved.sh")
    (repository.folder / "way").symlink_to("./tests")
    head = repository.commit({})
    engine.apply(repository.definition())
    mirror = Mirror(store.named(RepoSpec, "calc"))
    mirror.fetch()
    assert (
        gates.touched(["tests/"], mirror.changes(base, head)) == "tests/test_calc.sh (deleted), way (a link to ./tests)"
    )


def test_each_kind_is_recorded_by_the_form_and_cited_once_when_it_bears_on_a_candidate(engine):
    client, run = client_of(engine.owner), engine.run_steps({"id": "say", "transform": "Hello."})
    blank = as_filled_in(client, NEW)
    for kind, field, value in [
        ("forbid_path", "paths", "deploy/\r\n*.bak"),
        ("human_gate", "paths", "infra/"),
        ("auto_merge", "paths", "docs/"),
        ("autonomy", "level", "3"),
    ]:
        typed = {name: value for name, value in blank.items() if value is not False}
        typed |= {"text": "So ruled.", "kind": kind, f"{kind}-{field}": value, f"{kind}-repo": "calc"}
        assert client.post(NEW, signed(client, typed)).status_code == 302
    for path in ["deploy/<b>.sh", "infra/a", "docs/a", "src/a"]:
        item, changes = an_item(f"task:{path}"), [edit(path)._asdict()]
        candidate = Candidate.objects.create(item=item, branch="main", changes=changes, run=run, path=path)
        assert preview(candidate, run.loops).objections and not Citation.objects.filter(path__startswith=path)
        assert judge(candidate, run.loops) == judge(candidate, run.loops)
    cited = [(1, "refused"), (2, "paused"), (3, "allowed"), (3, "paused"), (4, "allowed")]
    assert sorted(Citation.objects.values_list("ruling", "effect")) == cited
    page = client.get("/rulings/1/")
    assert "Refused candidate" in words(page) and b"It touches deploy/&lt;b&gt;.sh." in page.content
    assert client.get(run.get_absolute_url()).status_code == 200
