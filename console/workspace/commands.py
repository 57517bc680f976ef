"""The commands for people, API tokens and tools."""

import sys

import click
from django.conf import settings

from console.cli.output import show, table, warn
from console.cli.people import actor, person
from console.cli.root import loopcourt
from console.workspace.schemas import NewToken, Person, SignInLink, Token
from loops.engine import store
from loops.gateway import sessions
from loops.tools.catalog import BUILT_IN
from loops.tools.files import folder
from rulings.base.errors import Refused
from rulings.base.text import is_row_id
from rulings.people import accounts, links, tokens
from rulings.people.models import Role, Scope, User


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


@loopcourt.group("tokens")
def tokens_group() -> None:
    """Make, list and revoke tokens for the API and the gateway."""


@tokens_group.command()
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    type=click.Choice(Scope.values),
    help="What it may do. May be repeated. Default: read.",
)
@click.option("--loop", metavar="LOOP", help="Make it a gateway token, which is good for this loop's gateway alone.")
@click.option("--personal", is_flag=True, help="For you alone, so it may hold the decide and admin scopes.")
@click.option("--days", type=int, help="Days until it expires. Default: it never does.")
def make(name: str, scopes: tuple[str, ...], loop: str | None, personal: bool, days: int | None) -> None:
    """Make a token. It is shown only now.

    The token alone goes to standard output, so a script can capture it.
    """
    if loop is None:
        token, text = tokens.make(actor(), name, scopes or [Scope.READ], is_machine=not personal, days=days)
    elif scopes or personal:
        raise Refused("A gateway token takes neither --scope nor --personal.", "Make another token for the API.")
    else:
        token, text = sessions.make_token(actor(), name, loop, days)
    warn(f"Made token {token.pk} for {token.user}. Keep it now: it cannot be shown again.")
    show(NewToken.of(token, token=text), text)


@tokens_group.command("list")
def list_tokens() -> None:
    """List your tokens, or everyone's for an owner."""
    found = tokens.visible_to(actor())
    rows = [(one.pk, one.name, one.user, one.start, one.good_for, one.state) for one in found]
    show(list(map(Token.of, found)), table(["ID", "Name", "User", "Starts", "Good for", "State"], rows, "No tokens."))


@tokens_group.command()
@click.argument("token_id", metavar="ID")
def revoke(token_id: str) -> None:
    """Make a token stop working."""
    by = actor()
    token = tokens.visible_to(by).filter(pk=token_id).first() if is_row_id(token_id) else None
    if token is None:
        raise Refused(f"There is no token {token_id!r}.", "`loopcourt tokens list` shows them.")
    tokens.revoke(by, token)
    show(Token.of(token), f"'{token}' no longer works.")


@loopcourt.group("tools")
def tools_group() -> None:
    """See the tools that loops can call."""


@tools_group.command("list")
@click.option("--all", "everything", is_flag=True, help="The built-in ones too.")
def list_tools(everything: bool) -> int:
    """List your tools, the built-in ones that they take the place of, and what keeps any from being used.

    Exits with 1 if a file fails to load, or a name is defined twice. No MCP server is contacted, so the arguments of
    its tools are not shown.
    """
    catalog = store.catalog()
    inventory = catalog.inventory()
    arguments = {name: list(schema.get("properties", {})) for name, schema in catalog.parameters().items()}
    listed = {name: offer for name, offer in sorted(inventory.usable.items()) if everything or offer.origin != BUILT_IN}
    rows = [(name, ", ".join(arguments.get(name, [])), offer.origin) for name, offer in listed.items()]
    empty = "" if inventory.problems else f"You have no tools yet. Put a Python file in {folder()}"
    show(
        [
            {
                "name": name,
                "arguments": arguments.get(name),
                "from": offer.origin,
                "shadows": name in inventory.shadowed,
            }
            for name, offer in listed.items()
        ],
        "\n".join([table(["Tool", "Arguments", "From"], rows, empty), *inventory.shadowed.values()]),
    )
    for problem in inventory.problems:
        warn(problem)
    return 1 if inventory.problems else 0
