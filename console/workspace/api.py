"""The API operations on the activity log, people and settings."""

from django.db import transaction
from django.http import Http404

from console.api.guard import TokenRequest
from console.api.root import Body, Paging, page, routes
from console.api.schemas import Page
from console.web.requests import public_url
from console.workspace import schemas
from loops.tools import channels
from loops.tools.models import Channel
from rulings.people import accounts, links
from rulings.people.models import Role, Scope, User
from rulings.workspace import preferences
from rulings.workspace.models import zone

decide = routes("workspace", "Notices and activity", Scope.DECIDE)
people = routes("workspace", "People", Scope.ADMIN, Role.OWNER, reads=Scope.ADMIN, read_role=Role.OWNER)
admin = routes("workspace", "Settings", Scope.ADMIN, Role.OWNER, reads=Scope.ADMIN, read_role=Role.OWNER)


class Invitation(Body):
    name: str
    role: Role
    email: str = ""


class PersonChange(Body):
    role: Role | None = None
    email: str | None = None
    active: bool | None = None


class Value(Body):
    value: str


def _person(name: str) -> User:
    if (user := accounts.find_user(name)) is None:
        raise Http404
    return user


@decide.get("/me")
def show_this_token(request: TokenRequest) -> schemas.OwnToken:
    return schemas.OwnToken.of(request.token, role=request.actor.role)


@decide.get("/activity")
def list_activity(request: TokenRequest, window: Paging, who: str = "") -> Page[schemas.Activity]:
    return page(request, window, schemas.ActivityFilter({"who": who}).qs, schemas.Activity.of)


@people.get("/people")
def list_people(request: TokenRequest, window: Paging) -> Page[schemas.Person]:
    return page(request, window, User.objects.order_by("username"), schemas.Person.of)


@people.post("/people")
def invite_someone(request: TokenRequest, body: Invitation) -> schemas.SignInLink:
    path = links.invite(request.actor, body.name, body.role, body.email)
    return schemas.SignInLink(name=body.name, link=public_url(request, path))


@people.patch("/people/{name}")
def change_someone(request: TokenRequest, name: str, body: PersonChange) -> schemas.Person:
    user = _person(name)
    with transaction.atomic():
        if body.email is not None:
            accounts.change_email(request.actor, user, body.email)
        if body.role is not None:
            accounts.change_role(request.actor, user, body.role)
        if body.active is not None:
            (accounts.reactivate if body.active else accounts.deactivate)(request.actor, user)
    return schemas.Person.of(user)


@people.post("/people/{name}/link")
def make_a_sign_in_link(request: TokenRequest, name: str) -> schemas.SignInLink:
    return schemas.SignInLink(name=name, link=public_url(request, links.reset_link(request.actor, _person(name))))


@admin.get("/settings")
def show_the_settings(request: TokenRequest) -> schemas.Settings:
    """Show the settings. Secrets and channels are given by name only."""
    names = list(Channel.objects.values_list("name", flat=True))
    return schemas.Settings(time_zone=zone().key, secrets=preferences.pasted_names(), channels=names)


@admin.put("/settings/time-zone")
def set_the_time_zone(request: TokenRequest, body: Value) -> schemas.Settings:
    preferences.set_time_zone(request.actor, body.value)
    return show_the_settings(request)


@admin.put("/settings/secrets/{name}")
def save_a_secret(request: TokenRequest, name: str, body: Value) -> schemas.Settings:
    preferences.save_secret(request.actor, name, body.value)
    return show_the_settings(request)


@admin.delete("/settings/secrets/{name}")
def remove_a_secret(request: TokenRequest, name: str) -> schemas.Settings:
    preferences.remove_secret(request.actor, name)
    return show_the_settings(request)


@admin.put("/settings/channels/{name}")
def save_a_channel(request: TokenRequest, name: str, body: Value) -> schemas.Settings:
    """Save a channel, whose address is the `value`."""
    channels.save_channel(request.actor, name, body.value)
    return show_the_settings(request)


@admin.delete("/settings/channels/{name}")
def remove_a_channel(request: TokenRequest, name: str) -> schemas.Settings:
    channels.remove_channel(request.actor, name)
    return show_the_settings(request)
