"""Filling a venue's inbox from a table, such as an export from a site that may not be fetched."""

import re
from collections.abc import Mapping
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from loops.engine.values import digest
from loops.hunting import inbox
from loops.hunting.sources.base import Found
from rulings.errors import Refused
from rulings.formats import count
from rulings.people.access import log, require
from rulings.people.models import Role, User
from rulings.table_dates import Dates
from rulings.tables import ImportReport, NotTaken, Row, Table
from rulings.workspace.models import zone

COLUMNS = {
    "title": ["title", "headline", "subject", "post title"],
    "text": [
        "text",
        "body",
        "content",
        "message",
        "post",
        "post text",
        "selftext",
        "comment",
        "description",
        "summary",
    ],
    "link": ["link", "url", "permalink", "post url"],
    "date": ["date", "published", "published at", "posted", "posted at", "created at", "created utc", "timestamp"],
    "author": ["author", "author name", "username", "user", "from", "posted by"],
    "company": ["company", "company name", "organization", "organisation"],
    "id": ["id", "guid", "post id", "item id"],
}
TEMPLATE = ",".join(COLUMNS) + "\r\n"


def read(table: Table, dates: str = "") -> tuple[list[Found], list[NotTaken]]:
    """The items, and the rows that make none."""
    columns = table.columns(COLUMNS)
    if not columns.keys() & {"text", "title"}:
        raise Refused(table.lacks("`text` or `title`"), "Rename one.")
    reader = Dates(table, columns.get("date"), zone(), dates)
    ids = table.labels(columns.get("id"))
    first: dict[str, tuple[int, Found]] = {}

    def read_row(row: Row) -> Found:
        item = _item(row, ids[row.line], columns, reader)
        line, earlier = first.setdefault(item.id, (row.line, item))
        if (earlier.title, earlier.text) != (item.title, item.text):
            raise Refused(f"Line {line} has the same id, {item.id[:60]!r}.", "Give each its own, or leave them empty.")
        return item

    return table.read_rows(read_row)


@transaction.atomic
def take(by: User, venue: str, table: Table, dates: str = "") -> ImportReport:
    """The items wait for the venue's next sweep, which the caller starts."""
    require(by, Role.OPERATOR, "upload to a venue")
    items, not_taken = read(table, dates)
    if new := inbox.receive(venue, items):
        log(by, f"uploaded {count(new, 'item')} to the venue {venue}")
    return table.report(table.columns(COLUMNS).values(), new, not_taken)


def _item(row: Row, own_id: str, columns: Mapping[str, int], dates: Dates) -> Found:
    said = {what: row.get(columns.get(what)).replace("\xa0", " ") for what in COLUMNS}
    if not said["text"] and not said["title"]:
        raise Refused("It has no text and no title.", "Fill one in.")
    link, at = link_in(said["link"]), date_in(said["date"], dates)
    return Found(
        # Not the link alone, which all the comments on one post may share.
        id=own_id or digest(said["title"], said["text"], link, said["author"], said["company"]),
        title=said["title"],
        text=said["text"],
        link=link,
        author=said["author"],
        company=said["company"],
        published_at=at,
    )


def link_in(cell: str, form: str | re.Pattern[str] = r"https?://\S+") -> str:
    """Return the web address in a cell, with the scheme that spreadsheets often leave out."""
    link = f"https://{cell}" if re.match(r"[\w-]+(\.[\w-]+)+(/|$)", cell) else cell
    if link and not re.fullmatch(form, link):
        raise Refused(f"{link[:60]!r} is not a web address.", "Begin it with https://, or leave it empty.")
    return link


def date_in(cell: str, dates: Dates) -> datetime | None:
    """Return the date in a cell, which may not be in the future."""
    if (at := dates.read(cell)) and at > timezone.now():
        raise Refused(f"{cell!r} is in the future.", "Correct it, or leave it empty.")
    return at
