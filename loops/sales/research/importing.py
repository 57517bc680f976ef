"""Comments on competitors' posts from a table, for sites that may not be fetched."""

import re
from collections.abc import Mapping

from django.db import transaction

from loops.sales.brain import market as markets
from loops.sales.brain.market import MarketSpec
from loops.sales.brain.writing import lead_key
from loops.sales.research import dossiers, engagement
from loops.sales.research.models import Comment
from loops.sales.table_dates import Dates
from loops.sales.venues import inbox, managing
from loops.sales.venues.fetching import LINK
from loops.sales.venues.matching import competitor_keys
from loops.sales.venues.sources import FoundItem
from rulings.base.errors import Refused
from rulings.base.formats import count
from rulings.base.tables import ImportReport, Row, Table
from rulings.base.text import one_line
from rulings.people.access import log, require
from rulings.people.models import Role, User
from rulings.workspace.models import zone

VENUE = "engagement"
MOST_OF_ONE = 100_000
COLUMNS = {
    "author": [*inbox.COLUMNS["author"], "name", "person", "commenter", "full name"],
    "competitor": ["competitor", "competitor name"],
    "comment": ["comment", "comment text", "text", "body", "content", "message"],
    "likes": ["likes", "like count", "liked", "reactions"],
    "replies": ["replies", "reply count", "replied"],
    "link": inbox.COLUMNS["link"],
    "date": inbox.COLUMNS["date"],
    "role": ["role", "job title", "position", "headline"],
    "company": inbox.COLUMNS["company"],
}
TEMPLATE = ",".join(COLUMNS) + "\r\n"
NEEDED = ["author", "competitor", "comment"]
IN_WORDS = {"": 0, "-": 0, "no": 0, "false": 0, "yes": 1, "true": 1}


@transaction.atomic
def import_table(by: User, table: Table, dates: str = "", venue: str = VENUE) -> ImportReport:
    """Count the comments, and put them in an inbox venue, whose next sweep looks for signals in them."""
    require(by, Role.OPERATOR, "upload engagement")
    columns, market = table.columns(COLUMNS), markets.current()
    if lacking := [f"`{what}`" for what in NEEDED if what not in columns]:
        raise Refused(table.lacks(" or ".join(lacking)), "Rename one, or start from the template.")
    dossiers.find_competitors(market)
    reader, theirs = Dates(table, columns.get("date"), zone(), dates), competitor_keys(market)

    def read_row(row: Row) -> tuple[FoundItem, Comment]:
        found, comment = _read_row(row, columns, reader, market, venue)
        if not engagement._is_an_outsider(comment, theirs):
            raise Refused(f"{comment.name[:60]!r} is a competitor, works for one, or is nobody.", "Only others count.")
        return found, comment

    read, not_taken = table.read_rows(read_row)
    items, comments = [found for found, _ in read], [comment for _, comment in read]
    if items:
        inbox.receive(managing.ensure_inbox(by, venue).name, items)
    if taken := engagement.record(comments):
        log(by, f"uploaded {count(taken, 'comment')} on competitors")
    return table.report(columns.values(), taken, not_taken)


def _read_row(
    row: Row, columns: Mapping[str, int], dates: Dates, market: MarketSpec, venue: str
) -> tuple[FoundItem, Comment]:
    said = {what: one_line(row.get(columns.get(what))) for what in COLUMNS}
    if empty := [what for what in NEEDED if not said[what]]:
        raise Refused(f"It has no {empty[0]}.", "Fill that in.")
    link, at = inbox.parse_link(said["link"], LINK), inbox.parse_date(said["date"], dates)
    # The link is no id, since all the comments on one post may share it.
    own_id = f"{lead_key(said['author'])} {link} {said['comment']}"
    found = FoundItem(own_id, "", said["comment"], link, said["author"], said["company"], at)
    counts = {what: _how_many(said[what], what) for what in ("likes", "replies")}
    competitor = dossiers.find_competitors(market, [said["competitor"]])[0].name
    return found, engagement.build_comment(found, competitor, venue, role=said["role"][:300], **counts)


def _how_many(text: str, what: str) -> int:
    if text.casefold() in IN_WORDS:
        return IN_WORDS[text.casefold()]
    whole = re.fullmatch(r"(\d{1,6}|[1-9]\d{0,2}[, ']\d{3})(?:[.,]00?)?", text)
    if not whole or (number := int(re.sub(r"\D", "", whole[1]))) > MOST_OF_ONE:
        raise Refused(f"{text[:60]!r} is not a number of {what}.", f"Write it in plain digits, up to {MOST_OF_ONE}.")
    return number
