import sys

import click
from django.conf import settings

from console.cli.output import show, table
from console.cli.people import actor, person
from console.cli.root import loopcourt
from console.workspace.schemas import Person, SignInLink
from rulings.errors import Refused
from rulings.people import accounts, links
from rulings.people.models import Role, User


@loopcourt.group("users")
def users_group() -> None:
    """Add and list people, and let them back in."""


@users_group.command()
@click.argument("name")
@click.option("--role", required=True, type=click.Choice(Role.values), help="What they may do.")
@click.option("--email", default="", metavar="ADDRESS", help="Where their mail goes.")
@click.option("--password-stdin", is_flag=True, help="Read the password from the first line of standard input.")
def add(name: str, role: str, email: str, password_stdin: bool) -> None:
    """Add a person."""
    try:
        password = sys.stdin.readline().rstrip("\r\n") if password_stdin else None
    except UnicodeDecodeError:
        raise Refused("The password is not text in this terminal's encoding.", "Send it as UTF-8.") from None
    user = accounts.add_user(actor(), name, role, email, password)
    next_step = "" if password_stdin else f" For a link to choose a password: loopcourt users link {user}"
    show(Person.of(user), f"Added {user} as {user.role}.{next_step}")


@users_group.command("list")
def list_users() -> None:
    """List the people."""
    users = User.objects.order_by("username")
    rows = [(user, user.role if user.is_active else "deactivated", user.email) for user in users]
    show([Person.of(user) for user in users], table(["Name", "Role", "Email"], rows, "Nobody has been added yet."))


@users_group.command()
@click.argument("name")
def link(name: str) -> None:
    """Make a one-time link to choose a password. Using it ends a lock-out."""
    user = person(name)
    url = (settings.LOOPCOURT_URL or "http://127.0.0.1:8000") + links.reset_link(actor(), user)
    guess = "" if settings.LOOPCOURT_URL else "\nLOOPCOURT_URL is not set. Change the address if yours is another."
    show(SignInLink(name=user.username, link=url), f"{user} can choose a password, once, at {url}{guess}")
