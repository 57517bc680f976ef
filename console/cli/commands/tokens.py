import click

from console.cli.output import show, table, warn
from console.cli.people import actor
from console.cli.root import loopcourt
from console.workspace.schemas import NewToken, Token
from rulings.errors import Refused
from rulings.people import tokens
from rulings.people.models import Scope
from rulings.text import is_row_id


@loopcourt.group("tokens")
def tokens_group() -> None:
    """Make, list and revoke tokens for the API."""


@tokens_group.command()
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    default=["read"],
    type=click.Choice(Scope.values),
    help="What it may do. May be repeated. Default: read.",
)
@click.option("--personal", is_flag=True, help="For you alone, so it may hold the decide and admin scopes.")
@click.option("--days", type=int, help="Days until it expires. Default: it never does.")
def make(name: str, scopes: tuple[str, ...], personal: bool, days: int | None) -> None:
    """Make a token. It is shown only now.

    The token alone goes to standard output, so a script can capture it.
    """
    token, text = tokens.make(actor(), name, scopes, is_machine=not personal, days=days)
    warn(f"Made token {token.pk} for {token.user}. Keep it now: it cannot be shown again.")
    show(NewToken.of(token, token=text), text)


@tokens_group.command("list")
def list_tokens() -> None:
    """List your tokens, or everyone's for an owner."""
    found = tokens.seen_by(actor())
    rows = [(one.pk, one.name, one.user, one.start, ", ".join(one.scopes), one.state) for one in found]
    show(list(map(Token.of, found)), table(["ID", "Name", "User", "Starts", "Scopes", "State"], rows, "No tokens."))


@tokens_group.command()
@click.argument("token_id", metavar="ID")
def revoke(token_id: str) -> None:
    """Make a token stop working."""
    by = actor()
    token = tokens.seen_by(by).filter(pk=token_id).first() if is_row_id(token_id) else None
    if token is None:
        raise Refused(f"There is no token {token_id!r}.", "`loopcourt tokens list` shows them.")
    tokens.revoke(by, token)
    show(Token.of(token), f"'{token}' no longer works.")
