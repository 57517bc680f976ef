import pytest
from apprise import Apprise
from django.db import connection, connections

from loops.tools import OutcomeUnknown, ToolError
from loops.tools.channels import dismiss_message, remove_channel, save_channel, send_test, without_mentions
from loops.tools.models import Channel, Message
from rulings import notices
from rulings.base.errors import NotAllowed, Refused
from rulings.people.models import Activity
from rulings.workspace.models import Secret

HOOK = "/hook-token"


@pytest.fixture
def team(owner, site):
    site.serve(HOOK)
    return save_channel(owner, "team", f"json://{site.host}{HOOK}?retry=2")


def test_a_saved_channel_gets_the_text_as_it_is(team, site, use):
    assert use("notify", channel="team", title="Hi", text="<b>a</b> \\n @all") == {"sent_to": "team"}
    assert [(sent["title"], sent["message"]) for sent in site.posted] == [("Hi", "<b>a</b> \\n @all")]


@pytest.mark.postgresql
def test_the_address_is_never_stored_or_logged_in_the_clear(team, owner, capsys):
    send_test(owner, "team")
    assert team.service == "JSON"
    assert HOOK not in str([list(model.objects.values()) for model in (Channel, Secret, Activity)])
    assert HOOK not in str(capsys.readouterr())
    remove_channel(owner, "team")
    assert not Secret.objects.exists()
    assert Activity.objects.count() == 3


def test_a_model_cannot_name_an_address_of_its_own(team, site, use):
    with pytest.raises(ToolError, match="Choose from: console, team"):
        use("notify", channel=f"json://{site.host}{HOOK}", text="x")
    assert site.posted == []


def test_a_refused_message_is_a_plain_failure(team, site, use, owner):
    site.serve(HOOK, status=403)
    with pytest.raises(ToolError, match="status 403"):
        use("notify", channel="team", text="x")
    with pytest.raises(Refused, match="status 403"):
        send_test(owner, "team")


def test_a_service_that_is_down_is_a_plain_failure(team, site, use):
    site.shutdown()
    site.server_close()
    with pytest.raises(ToolError, match="nothing was sent"):
        use("notify", channel="team", text="x")


@pytest.mark.parametrize("respond", [lambda handler: None, lambda handler: handler.answer(status=504)])
def test_a_lost_reply_is_not_called_a_failure_and_not_sent_again(team, site, use, respond):
    site.route(HOOK, respond)
    with pytest.raises(OutcomeUnknown):
        use("notify", channel="team", text="error=404")
    assert len(site.posted) == 1


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
def test_no_database_connection_is_held_while_sending(team, site, use):
    ours, held = connections[connection.alias], []
    site.route(HOOK, lambda handler: (held.append(ours.connection), handler.answer()))
    use("notify", channel="team", text="x")
    assert [kept is None for kept in held] == [ours.vendor == "postgresql"]  # SQLite has no pool to run dry.


def test_chat_services_get_no_live_mention():
    text = "@everyone x@here <@&12> me@example.com example.com/@me"
    assert (
        without_mentions("Discord", text) == "@\u200beveryone x@\u200bhere <@\u200b&12> me@example.com example.com/@me"
    )
    for service, mention in [
        ("fluxer://1234567890/" + "t" * 64, "@everyone"),
        ("notifiarr://key/1234", "<@&12>"),
        ("mastodon://token@social.test", "@kim"),
        ("gchat://space/key/token", "<users/all>"),
        ("workflow://flows.test/flow/signature", "<AT>kim</AT>"),
    ]:
        sent = without_mentions(str(Apprise.instantiate(service).service_name), f"Hi {mention}")
        assert mention not in sent and sent.replace("\u200b", "") == f"Hi {mention}"


@pytest.mark.parametrize(("name", "url"), [("console", None), ("", None), ("a b", None), ("a", "nonsense"), ("a", "")])
def test_a_wrong_name_or_address_saves_nothing(owner, site, name, url):
    with pytest.raises(Refused):
        save_channel(owner, name, f"json://{site.host}" if url is None else url)
    assert not Channel.objects.exists()


def test_only_an_owner_manages_channels(team, operator, site):
    for service, *rest in [(save_channel, f"json://{site.host}"), (remove_channel,), (send_test,)]:
        with pytest.raises(NotAllowed):
            service(operator, "team", *rest)


@pytest.mark.postgresql
def test_a_console_message_needs_a_person_until_an_operator_dismisses_it(use, operator, viewer):
    use("notify", title="Found", text="a\0b")
    message = Message.objects.get()
    (notice,) = [notice for notice in notices.current() if notice.topic == "message"]
    assert (notice.key, notice.sentence, notice.link) == (f"message:{message.pk}", "watch: Found", "/runs/7/")
    with pytest.raises(NotAllowed):
        dismiss_message(viewer, message.pk)
    dismiss_message(operator, message.pk)
    dismiss_message(operator, message.pk)
    assert "message" not in [notice.topic for notice in notices.current()]
    assert Activity.objects.count() == 1
