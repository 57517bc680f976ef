"""The Slack app that an owner makes for this console, and its two secrets."""

from typing import Any

from django.db import transaction
from django.views.decorators.debug import sensitive_variables

from loops.delivery import addresses
from rulings.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role, User
from rulings.workspace import preferences

SIGNING_SECRET = "SLACK_SIGNING_SECRET"
BOT_TOKEN = "SLACK_BOT_TOKEN"


def is_set_up() -> bool:
    return all(preferences.source_of(name) != "missing" for name in (SIGNING_SECRET, BOT_TOKEN))


def manifest() -> dict[str, Any]:
    """It hears mentions and direct messages, and reads no channel."""
    events = {"request_url": addresses.absolute("/slack/events"), "bot_events": ["app_mention", "message.im"]}
    return {
        "display_information": {"name": "Loopcourt", "description": "Ask the Chief of Staff about your console."},
        "features": {
            "bot_user": {"display_name": "loopcourt"},
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
        },
        "oauth_config": {"scopes": {"bot": ["app_mentions:read", "chat:write", "im:history"]}},
        "settings": {"event_subscriptions": events, "socket_mode_enabled": False, "token_rotation_enabled": False},
    }


@sensitive_variables()
@transaction.atomic
def save_secrets(by: User, signing_secret: str, bot_token: str) -> None:
    """One that is left empty stays as it was."""
    require(by, Role.OWNER, "set up Slack")
    if not (signing_secret or bot_token):
        raise Refused("Nothing was pasted.", "Paste the signing secret, the bot token, or both.")
    if signing_secret and not (signing_secret.isascii() and signing_secret.isalnum()):
        raise Refused("A signing secret has only letters and digits.", "Copy it from the app's Basic Information.")
    if bot_token and not (
        bot_token.startswith("xoxb-") and bot_token.isascii() and bot_token.replace("-", "").isalnum()
    ):
        raise Refused("A bot token starts with xoxb-.", "Copy the Bot User OAuth Token from OAuth & Permissions.")
    for name, value in [(SIGNING_SECRET, signing_secret), (BOT_TOKEN, bot_token)]:
        if value:
            preferences.save_secret(by, name, value)
