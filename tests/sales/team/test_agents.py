from datetime import timedelta
from email.utils import format_datetime

import pytest
from django.utils import timezone

from loops.budgets.spec import BudgetSpec
from loops.engine import applying, model_setup, store
from loops.engine.models import Version
from loops.packs import installing
from loops.providers.spec import ModelSpec
from loops.sales.team import agents
from loops.schedules import slots
from rulings.base.errors import Refused
from rulings.workspace import preferences, secrets
from rulings.workspace.models import zone
from tests.standins.web import running_site
from tests.support.operating import client_of, words

KEY = "sk-pasted-for-the-team"


@pytest.fixture(autouse=True)
def no_keys_in_the_environment(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)


def installed():
    return set(store.defined("loop").values_list("name", flat=True))


def budget():
    return store.named(BudgetSpec, agents.BUDGET)


@pytest.mark.slow
@pytest.mark.postgresql
def test_one_click_with_a_key_installs_every_loop_under_a_budget_on_the_consoles_clock_and_a_second_nothing(owner):
    preferences.set_time_zone(owner, "Asia/Tokyo")
    client = client_of(owner)
    page = client.post("/team/", {"provider": "anthropic", "key": f" {KEY}\n"}, follow=True)
    assert installed() == set(budget().loops) == set(agents.LOOPS)
    assert secrets.read("ANTHROPIC_API_KEY") == KEY
    assert KEY not in page.text
    assert "Tools: finish_sweep, news_venues, recent_events, sweep_venue" in words(page)
    next_runs = {name: slots.next_run(store.get("loop", name)) for name in agents.LOOPS}
    local = {name: f"{slot.astimezone(zone()):%a %H:%M}" for name, slot in next_runs.items() if slot}
    assert local["influencer-sweep"].endswith("06:00")
    weekly = [local[name] for name in ["event-watcher", "briefings", "review-calibrations", "calibrate"]]
    assert weekly == ["Mon 07:15", "Mon 08:00", "Sun 11:30", "Sun 12:00"]

    versions = Version.objects.count()
    assert client.post("/team/", {"provider": "anthropic", "key": KEY}).status_code == 302
    with pytest.raises(Refused, match="already set up"):
        agents.install(owner, "anthropic", "sk-another-key")
    assert (Version.objects.count(), secrets.read("ANTHROPIC_API_KEY")) == (versions, KEY)


@pytest.mark.slow
def test_a_team_with_no_key_gains_its_model_loops_later_and_the_owners_edits_stay(owner):
    agents.install(owner)
    assert {"briefings", "battle-cards", "influencer-sweep", "calibrate"} <= installed()
    assert "chief-of-staff Needs a model" in words(client_of(owner).get("/team/"))

    applying.put(owner, "loop", "briefings", {"schedule": {"cron": "0 9 * * TUE"}})
    applying.put(owner, "budget", agents.BUDGET, {"usd": 3, "loops": ["sweep"]})
    applying.remove(owner, "loop", "event-watcher")
    model_setup.save_model(owner, "default", agents.MODELS["openai"], key=KEY)
    assert installed() == set(agents.LOOPS) - {"event-watcher"}
    assert agents.install(owner) == []
    assert store.get("loop", "briefings").current.data["schedule"] == {"cron": "0 9 * * TUE"}
    assert budget().usd == 3
    assert set(budget().loops) == {
        "sweep",
        *(name for name in agents.LOOPS if agents.asks_a_model(agents.as_shipped(name))),
    }


def test_a_model_alone_installs_no_team_and_a_refused_click_installs_nothing(owner, operator):
    assert client_of(operator).post("/team/").status_code == 403
    assert "Say whose key" in words(client_of(owner).post("/team/", {"key": KEY}))
    assert not installing.has_a_model()
    model_setup.save_model(owner, "default", agents.MODELS["openai"])
    assert (installed(), agents.is_installed()) == (set(), False)


def test_the_models_that_a_key_sets_up_have_a_known_price():
    assert all(model_setup.is_priced(ModelSpec(name="default", model=model)) for model in agents.MODELS.values())


def test_the_event_watcher_fetches_the_news_and_lists_this_weeks_funding_and_leaders(engine, settings):
    headlines = {"Acme raises $12M Series A": 1, "Globex appoints new CFO": 2, "Initech raises $5M seed round": 20}
    items = "".join(
        f"<item><guid>{days}</guid><title>{title}</title>"
        f"<pubDate>{format_datetime(timezone.now() - timedelta(days=days))}</pubDate></item>"
        for title, days in headlines.items()
    )
    engine.apply("""
        kind: market
        name: ours
        families:
          - {name: funding, type: funding, phrases: [raises]}
          - {name: leadership, type: leadership, phrases: [appoints]}
    """)
    with running_site() as site:
        settings.LOOPCOURT_PRIVATE_HOSTS = [site.host]
        site.serve("/news", f'<rss version="2.0"><channel><title>News</title>{items}</channel></rss>')
        engine.apply(f"{{kind: venue, name: news, source: feed, url: 'http://{site.host}/news'}}")
        engine.apply(f"{{kind: venue, name: board, source: lever, url: 'http://{site.host}/v0/postings/acme'}}")
        run = engine.run(installing.ensure("event-watcher").name)
    assert [(event["lead"], event["type"]) for event in run.output["events"]] == [
        ("acme", "funding"),
        ("globex", "leadership"),
    ]
    assert run.output["failed"] == []
