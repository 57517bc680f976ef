import gzip
import itertools
import socket
import threading
import time
from ipaddress import ip_address

import pytest

from loops.tools import Call, ToolError, web
from loops.tools.web import FetchError, fetch, is_public
from tests.standins.web import running_site


@pytest.fixture
def other():
    with running_site() as site:
        yield site


def drip():
    while True:
        yield b"."
        time.sleep(0.02)


def test_only_addresses_on_the_open_internet_count_as_public():
    private = "127.0.0.1 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 240.0.0.1 :: ::1"
    private += " fe80::1 fc00::1 fec0::1 ff0e::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1::"
    public = ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::93.184.216.34"]
    assert [address for address in private.split() + public if is_public(ip_address(address))] == public


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433"])
def test_an_unlisted_private_address_is_refused_directly_and_after_a_redirect(site, other, host):
    url = f"http://{host}:{other.server_port}/"
    for start in (url, site.redirect("/away", url)):
        with pytest.raises(FetchError, match=f"`LOOPCOURT_PRIVATE_HOSTS={site.host},{host}:{other.server_port}`"):
            fetch(start)
    assert other.requests == []


def test_a_name_is_looked_up_once_so_the_checked_address_is_the_one_connected_to(site, settings, monkeypatch):
    real, asked = socket.getaddrinfo, []

    def look_up(host, *args, **kwargs):
        asked.append(host)
        return real("127.0.0.1", *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    settings.LOOPCOURT_PRIVATE_HOSTS = ["wiki.test"]
    url = site.serve("/", "hello").replace("127.0.0.1", "wiki.test")
    response = fetch(url)
    assert (response.text, str(response.url), asked) == ("hello", url, [b"wiki.test"])
    assert site.requests[0][1]["Host"] == f"wiki.test:{site.server_port}"


def test_what_is_not_a_web_address_is_refused(site, tmp_path):
    for url in [tmp_path.as_uri(), "", "no-scheme", "http://", "http://[", site.redirect("/", tmp_path.as_uri())]:
        with pytest.raises(FetchError, match="not a web address"):
            fetch(url)


def test_headers_do_not_follow_a_redirect_to_another_host(site, other, settings):
    settings.LOOPCOURT_PRIVATE_HOSTS = [site.host, other.host]
    site.redirect("/second", other.serve("/end"))
    fetch(site.redirect("/first", "second"), headers={"X-Key": "k"})
    assert [headers["X-Key"] for _, headers in site.requests + other.requests] == ["k", "k", None]


def test_a_guard_can_veto_any_hop(site, monkeypatch):
    def forbid(host, call):
        if host == "localhost":
            raise FetchError(f"{call.loop} may not")

    monkeypatch.setattr(web, "HOST_GUARDS", {"forbid": forbid})  # Alone, since the others ask case law.
    with pytest.raises(FetchError, match="watch may not"):
        fetch(site.redirect("/", f"http://LOCALHOST.:{site.server_port}/"), call=Call(1, "watch", "k"))


def test_errors_circles_floods_and_bombs_end_with_their_cause(site):
    zipped = {"Content-Encoding": "gzip"}
    assert fetch(site.serve("/small", gzip.compress(b"hi"), headers=zipped)).text == "hi"
    causes = {
        site.serve("/down", status=503): "answered 503 Service Unavailable",
        site.redirect("/circle", "/circle"): "more than 5 times",
        site.serve("/flood", itertools.repeat(b"x" * 65536)): "over the limit",
        site.serve("/bomb", gzip.compress(bytes(web.MAX_BYTES + 1)), headers=zipped): "over the limit",
        site.route("/hang-up", lambda handler: None): "failed: Server disconnected",
    }
    for url, cause in causes.items():
        with pytest.raises(FetchError, match=cause):
            fetch(url)


def test_a_dripping_reply_ends_at_the_time_limit(site, monkeypatch):
    monkeypatch.setattr(web, "MAX_SECONDS", 0.2)
    with pytest.raises(FetchError, match="did not finish"):
        fetch(site.serve("/", drip()))


def test_a_stop_ends_a_fetch(site):
    stop = threading.Event()
    with pytest.raises(FetchError, match="was stopped"):
        fetch(site.route("/", lambda handler: (stop.set(), handler.answer(drip()))), abandoned=stop)


def test_fetch_page_gives_what_a_reader_sees(site, use):
    html = """<title>Tea &amp; cake</title><style>p{}</style><svg><title>icon</title></svg><![odd]>
        <h1>Menu</h1><p>Fresh <b>sc</b>ones,
        daily<script>alert(1)</script><table><tr><td>Café<td>3</table>"""
    url = site.serve("/menu", html)
    page = use("fetch_page", url=site.redirect("/", "/menu"))
    assert page == {"url": url, "title": "Tea & cake", "text": "Menu\nFresh scones, daily\nCafé 3"}
    assert use("fetch_page", url=site.serve("/json", '"<b>"', "application/json"))["text"] == '"<b>"'
    with pytest.raises(ToolError, match="gives image/png"):
        use("fetch_page", url=site.serve("/logo", b"\x89PNG", "image/png"))
