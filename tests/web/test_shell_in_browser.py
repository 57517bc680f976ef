import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from loops.engine.models import StopSwitch
from rulings.people import links
from rulings.people.models import Activity
from tests.conftest import PASSWORD
from tests.support import sample_pages
from tests.support.browser import sign_in
from tests.support.sample_pages import notice

pytestmark = pytest.mark.urls("tests.support.sample_pages")


@pytest.fixture
def sample(page, owner, posted_notices):
    sample_pages.live_text[0] = "first"
    sign_in(page, owner)
    page.goto("/sample/")
    expect(page.locator("#live")).to_have_text("first")
    return page


def set_hidden(page, hidden):
    page.evaluate("value => Object.defineProperty(document, 'hidden', {value, configurable: true})", hidden)
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_polling_holds_while_a_person_points_or_types_and_the_counts_go_on(sample, posted_notices):
    sample.get_by_label("Note").fill("half a thought")
    sample.get_by_label("Note").blur()
    sample_pages.live_text[0] = "second"
    expect(sample.get_by_text("Paused")).to_be_visible()

    posted_notices += [notice("pause:1", 2), notice("worker:silent")]
    set_hidden(sample, False)
    expect(sample).to_have_title("(3) Sample · Loopcourt")
    expect(sample.locator("#count-today")).to_have_text("3")
    expect(sample.get_by_text("About worker:silent.")).to_be_visible()
    expect(sample.get_by_text("Workers need a look")).to_be_visible()
    expect(sample.get_by_label("Note")).to_have_value("half a thought")

    sample.locator("#live").hover()
    sample.get_by_label("Note").fill("")
    sample.get_by_label("Note").blur()
    for _ in range(2):
        sample.wait_for_event("requestfinished")
    expect(sample.locator("#live")).to_have_text("first")
    sample.mouse.move(0, 0)
    expect(sample.locator("#live")).to_have_text("second")
    expect(sample.get_by_text("Paused")).to_be_hidden()


def test_a_lost_server_and_an_expired_sign_in_are_announced_and_the_page_stays(sample):
    sample.context.set_offline(True)
    expect(sample.get_by_text("Can't reach the server")).to_be_visible()
    sample.context.set_offline(False)
    set_hidden(sample, False)
    expect(sample.get_by_text("Can't reach the server")).to_be_hidden()

    Session.objects.all().delete()
    expect(sample.get_by_role("link", name="Sign in again")).to_have_attribute("target", "_blank")
    expect(sample.locator("#live")).to_have_text("first")


def test_what_was_typed_outlasts_a_lost_connection_and_an_expired_sign_in(page, owner):
    sign_in(page, owner)
    page.goto("/stop-everything/")
    page.get_by_label("Reason").fill("The bill looks wrong.")
    send = page.get_by_role("button", name="Stop everything")

    page.context.set_offline(True)
    send.click()
    expect(page.get_by_text("Not sent")).to_be_visible()
    page.context.set_offline(False)
    Session.objects.all().delete()
    send.click()
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Sign in again in a new tab").click()
    opened.value.get_by_label("Username").fill("owner")
    opened.value.get_by_label("Password").fill(PASSWORD)
    opened.value.get_by_role("button", name="Sign in").click()  # Which makes the first tab's CSRF token stale.
    expect(opened.value.get_by_role("heading", name="Today")).to_be_visible()
    assert not StopSwitch.objects.exists()

    send.click()
    expect(page.get_by_text("The bill looks wrong.").first).to_be_visible()


def test_slow_work_says_so_and_a_second_press_sends_nothing_more(page, owner):
    held = []
    sign_in(page, owner)
    page.goto("/stop-everything/")
    page.route("/signed-in/", lambda route: held.append(route))
    page.get_by_label("Reason").fill("Once.")
    for _ in range(2):
        page.get_by_label("Reason").press("Enter")
    expect(page.get_by_role("progressbar", name="Working")).to_be_visible()
    (check,) = held
    check.continue_()
    expect(page.get_by_text("No call can start now.")).to_be_visible()


def test_the_keyboard_reaches_search_and_times_follow_the_browsers_zone(page, owner):
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    Activity.objects.create(who="owner", did="looked")
    sign_in(page, owner)
    page.goto("/")
    page.keyboard.press("Control+k")
    page.keyboard.type("activ\n")
    page.get_by_role("main").get_by_role("link", name="Activity").press("Enter")
    expect(page.locator("time").first).to_contain_text("JST")


def test_a_hidden_tab_asks_only_for_the_count_and_times_stay_fresh(page, owner):
    page.clock.install()
    sign_in(page, owner)
    page.goto("/sample/")
    set_hidden(page, True)
    page.evaluate("window.asked = []; addEventListener('htmx:beforeSend', (event) => asked.push(event.target.id))")
    page.clock.run_for(70_000)
    assert page.evaluate("asked") == ["counts"]
    expect(page.locator("time")).to_have_text("1m ago")


def test_a_confirmation_can_stop_a_form_and_refusals_are_shown(sample):
    posts = []
    sample.on("request", lambda request: request.method == "POST" and posts.append(request.resource_type))
    sample.once("dialog", lambda dialog: dialog.dismiss())
    sample.get_by_role("button", name="Plain").click()
    sample.get_by_role("button", name="By htmx").click()
    expect(sample.get_by_role("alert")).to_have_text("Run <b>7</b> has ended.")
    assert posts == ["xhr"]


def test_on_a_phone_the_demo_link_leads_in_and_an_invitation_can_be_made(page, owner, settings):
    settings.LOOPCOURT_DEMO = True
    settings.LOGIN_REDIRECT_URL = "/activity/"
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(links.demo_link(), wait_until="commit")
    page.get_by_role("button", name="Menu").click()
    page.get_by_role("button", name="Switch theme").click()
    page.get_by_role("link", name="Settings").click()
    page.get_by_role("link", name="People").click()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.get_by_role("link", name="Invite someone").click()
    page.get_by_label("Username").fill("x" * 150)
    page.get_by_role("button", name="Make invitation link").click()
    invitation = page.locator("#link").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for address in ["/people/", "/activity/", invitation]:
        assert page.goto(address).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address


def test_the_browser_blocks_inline_styles_and_the_fixture_notices(sample, browser_errors):
    with sample.context.expect_event("weberror"):
        sample.evaluate("document.body.setAttribute('style', 'color: red')")
    assert "style-src" in browser_errors.pop()
