import pytest

from loops.engine import applying, pauses
from loops.packs import starters
from loops.tools.models import Message
from rulings.base.errors import NotAllowed, Refused
from tests.standins.models import says
from tests.standins.web import running_site

PHRASES = ["google", "server", "engineer", "release", "slack", "governo", "open source", "v3", "coffee"]


@pytest.fixture
def site(settings):
    with running_site() as site:
        settings.LOOPCOURT_PRIVATE_HOSTS = [site.host]
        yield site


def serve_feed(site, *titles):
    items = "".join(f"<item><title>{title}</title><link>/{title.split()[-1]}</link></item>" for title in titles)
    return site.serve("/feed", f'<rss version="2.0"><channel><title>News</title>{items}</channel></rss>', "text/xml")


def watch(engine, url, phrases=("tea",)):
    return starters.install(engine.owner, "watch-feed", {"url": url, "phrases": list(phrases)}).name


@pytest.mark.postgresql
def test_every_starter_installs_with_its_own_examples_and_keeps_its_comments(engine):
    for starter in starters.all():
        answers = {name: asked["examples"][0] for name, asked in starter.questions["properties"].items()}
        first, second = (starters.install(engine.owner, starter.slug, answers) for _ in range(2))
        assert (first.name, second.name) == (starter.slug, f"{starter.slug}-2")
        assert first.current.source.count("# ") == starter.source.count("# ") > 0


def test_only_the_feed_starter_works_without_a_model(owner, operator):
    assert [starter.slug for starter in starters.all() if not starter.needs_model] == ["watch-feed"]
    with pytest.raises(Refused, match="needs a model"):
        starters.install(owner, "research", {"question": "Why?"})
    with pytest.raises(Refused, match="'url' is a required"):
        starters.install(owner, "watch-feed", {"phrases": ["tea"]})
    with pytest.raises(NotAllowed):
        starters.install(operator, "watch-feed", {})


def test_many_matches_are_one_readable_approval_and_the_next_run_is_quiet(engine, site):
    loop = watch(engine, serve_feed(site, "Coffee 0", *(f"Tea {number}" for number in range(30))))
    run = engine.run(loop)
    text = run.pauses.get().args["text"]
    assert text.startswith("30 new") and f"\nTea 0 [tea]\nhttp://{site.host}/0\n\nTea 1 " in text
    assert not Message.objects.exists()
    assert (engine.approve(run).state, Message.objects.get().text) == ("succeeded", text)
    again = engine.run(loop)
    assert (again.state, again.pauses.count(), Message.objects.count()) == ("succeeded", 0, 1)


def test_items_that_were_turned_down_do_not_come_back(engine, site):
    loop = watch(engine, serve_feed(site, "Tea old"))
    run = engine.run(loop)
    pauses.deny(engine.owner, run.pauses.get())
    assert engine.settle(run).state == "succeeded"
    serve_feed(site, "Tea new", "Tea old")
    text = engine.run(loop).pauses.get().args["text"]
    assert text.startswith("1 new") and f"http://{site.host}/new" in text and "Tea old" not in text
    assert not Message.objects.exists()


def test_a_message_that_could_not_be_sent_fails_the_run_and_its_items_come_back(engine, site):
    loop = starters.install(engine.owner, "watch-feed", {"url": serve_feed(site, "Tea 1"), "phrases": ["tea"]})
    engine.apply(loop.current.source.replace("channel: console #", "channel: gone #"))
    first = engine.approve(engine.run(loop.name))
    assert first.state == "failed" and "saved in Settings" in first.detail
    assert engine.run(loop.name).pauses.get().args == first.pauses.get().args


def test_a_feed_on_this_machine_fails_with_the_setting_that_allows_it(engine, site, settings):
    settings.LOOPCOURT_PRIVATE_HOSTS = []
    run = engine.run(watch(engine, serve_feed(site, "Tea 1")))
    assert (run.state, site.requests) == ("failed", [])
    assert f"`LOOPCOURT_PRIVATE_HOSTS={site.host}`" in run.detail


def test_every_saved_feed_is_asked_about_once_and_what_is_no_feed_says_so(engine, site, public_data):
    for file in sorted((public_data / "venues").iterdir()):
        loop = watch(engine, site.serve(f"/{file.name}", file.read_bytes(), "application/xml"), PHRASES)
        run = engine.run(loop)
        if file.suffix == ".json":
            assert run.state == "failed" and "not an RSS or Atom feed" in run.detail, file.name
            continue
        matched = run.entries.get(path="feed").body.result["items"]
        text = run.pauses.get().args["text"]
        assert all(item["link"] in text for item in matched), file.name
        assert engine.approve(run).state == engine.run(loop).state == "succeeded"


def test_a_page_is_summarised_only_when_it_has_changed(engine, site, model):
    model.script = [says("Tea costs 4."), says("Tea went up to 5.")]
    loop = starters.install(engine.owner, "summarise-page", {"url": site.serve("/prices", "<p>Tea: 4</p>")}).name
    assert [engine.run(loop).model_calls for _ in range(2)] == [1, 0]
    site.serve("/prices", "<p>Tea: 5</p>")
    assert engine.run(loop).state == "succeeded"
    assert "Tea: 4" in engine.last_told() and "Tea: 5" in engine.last_told()
    assert Message.objects.latest("pk").text.startswith("Tea went up to 5.\n\nhttp://")


def test_an_answer_reaches_the_model_as_it_was_typed_whatever_the_model_is_called(engine, model):
    engine.apply(
        f"{{kind: model, name: local, model: 'openai:m', base_url: '{model.url}', price: {{input: 0, output: 0}}}}"
    )
    applying.remove(engine.owner, "model", "default")
    question = "What is {{ 6 * 7 }}? {% x %}\n---\nkind: budget # 'model: default' \"é\""
    model.script = [says("Braces.")]
    assert engine.run(starters.install(engine.owner, "research", {"question": question}).name).output == "Braces."
    assert model.requests[-1]["messages"][-1]["content"] == question
