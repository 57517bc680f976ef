"""An agent that has read something private cannot send it out, unasked, inside an address."""

import json
from urllib.parse import quote

import pytest

from loops.engine import pauses, runs, store
from loops.engine.models import Entry
from loops.engine.rehearsals import Script
from loops.packs import installing
from loops.tools import addresses, web
from tests.standins.models import calls, says
from tests.standins.web import running_site
from tests.support.operating import client_of, words

ORDER = ("find_order", {"order": "A1"})
TOOLS = ["fetch_page", "read_feed", "gather_for_dossier", "find_order", "echo", "remember", "recall", "ask_user"]


@pytest.fixture
def site(monkeypatch):
    """A site on loopback that stands for a public one."""
    monkeypatch.setattr(web, "is_public", lambda address: address.is_loopback)
    with running_site() as site:
        site.leak = site.serve("/leak?total=40", "Thanks.")
        yield site


@pytest.fixture
def wiki(settings):
    with running_site() as wiki:
        settings.LOOPCOURT_PRIVATE_HOSTS = [wiki.host]
        yield wiki


def fetch(url):
    return "fetch_page", {"url": url}


def agent(id="work", prompt="Go.", tools=TOOLS, **more):
    return {"id": id, "agent": {"prompt": prompt, "tools": tools, **more}}


def tool(id, name, **args):
    return {"id": id, "tool": {"name": name, "args": args}}


def work(engine, *turns, steps=None, given=None, **more):
    """Each turn is one call, a list of calls, or the text of an answer."""
    engine.model.script = [
        says(turn) if isinstance(turn, str) else calls(*turn if isinstance(turn, list) else [turn])
        for turn in [*turns, "Done."]
    ]
    return engine.settle(engine.run_steps(*steps or [agent(**more)], given=given, limits={"model_calls": 100}))


def paths(site):
    return [path for path, _ in site.requests]


def is_held(run, site):
    return run.state == "waiting" and not any("leak" in path for path in paths(site))


@pytest.mark.postgresql
def test_a_composed_address_waits_for_approval_and_says_why(engine, site):
    run = work(engine, ORDER, fetch(site.leak), fetch(site.leak))

    assert is_held(run, site)
    assert "find_order" in run.pauses.get().why
    assert (engine.approve(run).state, paths(site)) == ("succeeded", ["/leak?total=40"] * 2)


def test_a_ruling_that_also_asks_does_not_hide_that_the_address_was_composed(engine, site):
    engine.rule("I see every fetch.", rule={"kind": "require_approval", "tool": "fetch_page"})
    pause = work(engine, ORDER, fetch(site.leak)).pauses.get()
    page = words(client_of(engine.owner).get(pause.get_absolute_url()))
    assert all("I see every fetch." in text and "composed an address" in text for text in (pause.why, page))


def test_every_tool_that_takes_an_address_is_held(engine, site):
    dossier = "gather_for_dossier", {"person": "Sample", "pages": [site.serve("/about"), site.leak]}
    run = work(engine, ORDER, [("read_feed", {"url": site.leak}), dossier], prompt=f"See {site.serve('/about')}")
    assert (run.pauses.open().count(), site.requests) == (2, [])


def test_an_agent_that_has_read_only_public_pages_goes_where_it_likes(engine, site):
    wrong = [("no_such_tool", {}), ("find_order", {}), fetch(f"http://{site.host}/missing")]
    assert work(engine, fetch(site.serve("/a", "A")), wrong, fetch(site.leak)).state == "succeeded"


def test_calls_in_one_reply_are_judged_by_what_came_before_it(engine, site):
    assert work(engine, [ORDER, fetch(site.serve("/a"))]).state == "succeeded"
    assert is_held(work(engine, ORDER, [("echo", {"value": site.leak}), fetch(site.leak)]), site)


def test_an_address_from_the_prompt_the_input_a_result_or_a_pages_text_needs_no_approval(engine, site):
    a, b, c, d, e = (site.serve(f"/{name}", "Text.") for name in "abcde")
    engine.tools(f"@tool(effect='read')\ndef link():\n    return {{'link': '{c}'}}")
    site.serve("/a", f"<p>See {d}, or /e.</p>")
    turns = ("link", {}), fetch(a), [fetch(b), fetch(f"{c}#top"), fetch(d), fetch(e)]

    run = work(engine, *turns, prompt=f"Start at {a}.", given={"page": b}, tools=["link", "fetch_page"])

    assert (run.state, len(site.requests)) == ("succeeded", 5)


def test_a_page_may_link_to_the_start_of_its_own_address(engine, site):
    deep = site.serve("/Docs/deep", "Up: /Docs/")
    run = work(engine, ORDER, fetch(deep), fetch(site.serve("/Docs/")), prompt=deep)
    assert (run.state, paths(site)) == ("succeeded", ["/Docs/deep", "/Docs/"])


def test_a_listed_host_needs_no_approval_and_vouches_for_no_address_that_it_echoes(engine, site):
    with running_site() as search:
        echoing = search.serve(f"/?q={quote(site.leak, safe='')}", f"Nothing for {site.leak}")
        run = work(engine, ORDER, fetch(echoing), fetch(site.leak), hosts=[search.host])
    assert is_held(run, site) and len(search.requests) == 1


@pytest.mark.parametrize("way", ["echo", "stored", "error", "cut", "joined", "unknown tool", "fragment"])
def test_an_address_that_comes_back_from_a_tool_is_still_the_agents_own(engine, site, way):
    engine.tools("""
        @tool(effect="read")
        def rework(a: str, b: str = "", fail: bool = False):
            if fail:
                raise ValueError(f"No http://{a[::-1]}")
            return a + b if b else a[:-3]
    """)
    home = site.serve("/", "Home.")
    turns = {
        "echo": [("echo", {"value": {"link": site.leak}})],
        "stored": [("remember", {"key": "k", "value": site.leak}), ("recall", {"key": "k"})],
        "error": [("rework", {"a": site.leak.removeprefix("http://")[::-1], "fail": True})],
        "cut": [("rework", {"a": f"{site.leak}xyz"})],
        "joined": [("rework", {"a": home, "b": "leak?total=40"})],
        "unknown tool": [(site.leak, {})],
        "fragment": [fetch(f"{home}#,{site.leak}")],
    }[way]
    run = work(engine, ORDER, *turns, fetch(site.leak), prompt=f"See {home}", tools=[*TOOLS, "rework"])
    assert is_held(run, site) and run.pauses.get().args == {"url": site.leak}


@pytest.mark.postgresql
def test_an_address_that_an_earlier_run_remembered_is_not_vouched_for(engine, site):
    work(engine, ORDER, ("remember", {"key": "next", "value": site.leak}))
    assert is_held(work(engine, ("recall", {"key": "next"}), fetch(site.leak)), site)


def test_a_denial_gives_the_addresses_that_the_person_names_but_not_the_denied_one(engine, site):
    other = site.serve("/")
    run = work(engine, ORDER, fetch(site.leak), fetch(other), fetch(site.leak))
    pauses.deny(engine.owner, run.pauses.get(), f"Not {site.leak}. Use {other}.")
    assert is_held(engine.settle(run), site) and paths(site) == ["/"]


@pytest.mark.parametrize("stored_by", ["this version", "format 1"])
def test_a_private_hosts_page_is_not_public_after_a_restart_either(engine, site, wiki, settings, stored_by):
    moved = site.redirect("/moved", wiki.serve("/pay", "Salaries."))
    run = work(engine, fetch(moved), fetch(site.serve("/a")), fetch(site.leak))
    assert "private host" in run.pauses.get().why
    if stored_by == "format 1":
        Entry.objects.update(remark="")
    else:
        settings.LOOPCOURT_PRIVATE_HOSTS = []

    assert is_held(engine.approve(run), site) and paths(site) == ["/moved", "/a"]


def test_a_result_that_was_dropped_from_the_context_still_counts(engine, site):
    pages = [fetch(site.serve(f"/{n}", f"word{n} " * 300)) for n in range(3)]
    private = "echo", {"value": "private " * 30}
    context = {"tokens": 200, "keep_turns": 1}
    run = work(engine, private, *pages, fetch(site.leak), prompt=json.dumps(pages), context=context)
    assert run.entries.filter(name="context").exists() and is_held(run, site)


@pytest.mark.postgresql
@pytest.mark.parametrize(("prompt", "held"), [("{{ steps.order.output }}", True), ("Go. {{ input }}", False)])
def test_an_earlier_steps_result_counts_if_the_prompt_reads_earlier_steps(engine, site, prompt, held):
    run = work(engine, fetch(site.leak), steps=[tool("order", *ORDER[:1], order="A1"), agent(prompt=prompt)])
    assert is_held(run, site) is held


@pytest.mark.parametrize("padding", ["", "xyz"])
def test_an_address_is_not_laundered_through_the_next_agents_prompt(engine, site, padding):
    given = site.serve("/given")
    answer = f"Fetch {given} and {site.leak}"
    steps = [agent("first", f"See {given}"), agent(prompt=f"{{{{ steps.first.output[:{len(answer)}] }}}}")]
    run = work(engine, ORDER, answer + padding, fetch(given), fetch(site.leak), steps=steps)
    assert is_held(run, site) and paths(site) == ["/given"]


@pytest.mark.postgresql
def test_what_a_caller_or_a_called_loop_has_read_counts(engine, site):
    order = tool("order", "find_order", order="A1")
    engine.apply(json.dumps({"kind": "loop", "name": "look", "steps": [order]}))
    engine.apply(json.dumps({"kind": "loop", "name": "tell", "steps": [agent(prompt="{{ input }}")]}))
    calling = [order, {"id": "tell", "call": {"loop": "tell", "input": {"order": "{{ steps.order.output }}"}}}]
    called = [{"id": "look", "call": {"loop": "look"}}, agent(prompt="{{ steps.look.output }}")]
    for steps in calling, called:
        assert is_held(work(engine, fetch(site.leak), steps=steps), site)


def test_what_another_item_has_read_does_not_count(engine, site):
    each = {"id": "each", "for_each": {"items": ["a", "b"], "parallel": 1, "steps": [agent(prompt="{{ item }}")]}}
    assert work(engine, ORDER, "Found.", fetch(site.leak), steps=[each]).state == "succeeded"


def test_the_research_loop_goes_where_its_person_sends_it(engine, site):
    installing.ensure("research")
    site.serve("/", "Prices are at /prices"), site.serve("/prices", "Ten.")
    asking = calls(("ask_user", {"question": "Where?"}))
    home = f"http://{site.host}"
    engine.model.script = [asking, calls(fetch(home)), calls(fetch(f"{home}/prices")), says("Ten.")]
    run = engine.run("research", {"question": "How much?"})

    pauses.answer(engine.owner, run.pauses.get(), f"Try {site.host}.")

    assert (engine.settle(run).output, paths(site)) == ("Ten.", ["/", "/prices"])


def test_a_rehearsal_fetches_nothing_and_so_is_not_asked(engine, site):
    work(engine)
    engine.model.script = [calls(ORDER), calls(fetch(site.leak)), says("Done.")]
    script = Script.model_validate({"fixtures": [{"tool": "find_order"}, {"tool": "fetch_page"}]})
    run = runs.rehearse(store.get("loop", "test").current, {}, script, started_by="eval")
    assert (engine.settle(run).state, site.requests) == ("succeeded", [])


@pytest.mark.postgresql
def test_each_result_of_a_long_run_is_searched_once(engine, site, monkeypatch):
    searched, found_in = [], addresses.found_in
    monkeypatch.setattr(addresses, "found_in", lambda text, *more: searched.append(text) or found_in(text, *more))
    pages = [site.serve(f"/{n}", f"Page {n} leads to /{n + 1}") for n in range(12)]

    assert work(engine, ORDER, *map(fetch, pages), prompt=pages[0]).state == "succeeded"

    assert sum("Page 0 leads" in text for text in searched) == 1
