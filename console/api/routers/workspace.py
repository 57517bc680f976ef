"""Notices, activity, people and settings."""

from django.conf import settings
from django.db import transaction
from django.http import Http404

from console.api.guard import TokenRequest
from console.api.paging import Json, Paging, fields, page
from console.api.root import Body, routes
from console.api.schemas import Page
from console.dismissing import dismiss_notice
from console.shapes import token_json, user_json
from loops.tools import channels
from loops.tools.models import Channel
from rulings import notices
from rulings.people import accounts, links
from rulings.people.models import Activity, Role, Scope, User
from rulings.workspace import preferences
from rulings.workspace.models import zone

decide = routes("workspace", "Notices and activity", Scope.DECIDE)
people = routes("workspace", "People", Scope.ADMIN, Role.OWNER, reads=Scope.ADMIN, read_role=Role.OWNER)
admin = routes("workspace", "Settings", Scope.ADMIN, Role.OWNER, reads=Scope.ADMIN, read_role=Role.OWNER)


class Key(Body):
    key: str


class Invitation(Body):
    name: str
    role: Role
    email: str = ""


class Standing(Body):
    role: Role | None = None
    email: str | None = None
    active: bool | None = None


class Value(Body):
    value: str


def _person(name: str) -> User:
    if (user := accounts.named(name)) is None:
        raise Http404
    return user


def _link_json(request: TokenRequest, name: str, path: str) -> Json:
    return {
        "name": name,
        "link": settings.LOOPCOURT_URL + path if settings.LOOPCOURT_URL else request.build_absolute_uri(path),
    }


@decide.get("/me")
def show_this_token(request: TokenRequest) -> Json:
    return token_json(request.token) | {"role": request.actor.role}


@decide.get("/notices")
def list_notices(request: TokenRequest, window: Paging) -> Page[Json]:
    """What Today shows."""
    names = ("key", "sentence", "detail", "link", "since", "count")

    def shape(notice: notices.Notice) -> Page[Json]:
        return {name: getattr(notice, name) for name in names} | {"severity": notice.severity.name.lower()}

    return page(request, window, notices.current(), shape)


@decide.post("/notices/dismiss")
def dismiss_a_notice(request: TokenRequest, body: Key) -> Json:
    dismiss_notice(request.actor, body.key)
    return {"dismissed": body.key}


@decide.get("/activity")
def list_activity(request: TokenRequest, window: Paging, who: str = "") -> Page[Json]:
    found = Activity.objects.filter(who=who) if who else Activity.objects.all()
    return page(request, window, found, fields("at", "who", "did", "subject"))


@people.get("/people")
def list_people(request: TokenRequest, window: Paging) -> Page[Json]:
    return page(request, window, User.objects.order_by("username"), user_json)


@people.post("/people")
def invite_someone(request: TokenRequest, body: Invitation) -> Json:
    return _link_json(request, body.name, links.invite(request.actor, body.name, body.role, body.email))


@people.patch("/people/{name}")
def change_someone(request: TokenRequest, name: str, body: Standing) -> Json:
    user = _person(name)
    with transaction.atomic():
        if body.email is not None:
            accounts.change_email(request.actor, user, body.email)
        if body.role is not None:
            accounts.change_role(request.actor, user, body.role)
        if body.active is not None:
            (accounts.reactivate if body.active else accounts.deactivate)(request.actor, user)
    return user_json(user)


@people.post("/people/{name}/link")
def make_a_sign_in_link(request: TokenRequest, name: str) -> Json:
    return _link_json(request, name, links.reset_link(request.actor, _person(name)))


@admin.get("/settings")
def show_the_settings(request: TokenRequest) -> Json:
    """Secrets and channels by name only."""
    names = list(Channel.objects.values_list("name", flat=True))
    return {"time_zone": zone().key, "secrets": preferences.pasted_names(), "channels": names}


@admin.put("/settings/time-zone")
def set_the_time_zone(request: TokenRequest, body: Value) -> Json:
    preferences.set_time_zone(request.actor, body.value)
    return show_the_settings(request)


@admin.put("/settings/secrets/{name}")
def save_a_secret(request: TokenRequest, name: str, body: Value) -> Json:
    preferences.save_secret(request.actor, name, body.value)
    return show_the_settings(request)


@admin.delete("/settings/secrets/{name}")
def remove_a_secret(request: TokenRequest, name: str) -> Json:
    preferences.remove_secret(request.actor, name)
    return show_the_settings(request)


@admin.put("/settings/channels/{name}")
def save_a_channel(request: TokenRequest, name: str, body: Value) -> Json:
    """The value is its webhook's address."""
    channels.save_channel(request.actor, name, body.value)
    return show_the_settings(request)


@admin.delete("/settings/channels/{name}")
def remove_a_channel(request: TokenRequest, name: str) -> Json:
    channels.remove_channel(request.actor, name)
    return show_the_settings(request)
