"""Reads a company, a role or a quote out of an item's text, by pure functions.

In doubt, an item is about no company: a junk lead costs more than a missed one.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from loops.sales.brain.market import Family, MarketSpec
from loops.sales.brain.writing import lead_key
from loops.sales.venues.models import Item
from loops.tools.feeds import matching

LONGEST_LINE = 300
SHORTEST_QUOTE = 20
LONGEST_QUOTE = 2000
QUOTE_MARGIN = 200
FEWEST_ROLES = 3
"""This many open roles at one company make one hiring signal, and more make no second one."""
STAYS_OPEN = timedelta(days=30)
"""The time for which an advertised role counts as open, since a feed never says that it has been filled."""


def _words(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{alternatives})(?!\w)", re.IGNORECASE)


MONEY = _words(
    r"[a-z]{0,2}[$€£₹]\s?\d[\d.,]*[\s-]?(?:k|m|mm|mn|b|bn|million|billion|crore)|[\d.]+ [mb]illion (?:dollars|euros)"
    r"|series [a-h]|(?:seed|funding) (?:round|funding)|pre-seed|funding|financing"
)
NOT_A_ROUND = _words(
    "prices?|pricing|fees?|forecasts?|guidance|outlook|targets?|stakes?|bid|offer|dividend|wages?|concerns?|questions?"
    "|doubts?|fund|charity|fundraiser|donations?|contract|order|fine|settlement|lawsuit|acquisition|buyback|cuts?"
    "|loan|gift|grant|aid|victims|deal|hours|by"
)
EXECUTIVE = _words(
    r"c[efhimoprt]o|ciso|chro|chief(?: [\w&]+){1,3} officer|chief executive|[se]?vp|vice president|managing director"
    "|head of (?:sales|marketing|growth|people|product|engineering|security|support|customer|finance|operations|data)"
)
NOT_A_POST = _words("advis[eo]r|says|said|as (?:an? )?investor|(?:joins|to) (?:\\w+ )?board")
MARKET_REPORT = _words(r"market (?:20\d\d|size|share|report|research|growth|forecast|analysis|to reach)|cagr")
BAD_NEWS = _words("shut(?:s|ting)? down|layoffs?|lays off|bankrupt|bankruptcy|fraud|resignation|departure|steps down")
VERBS = {
    "funding": _words(
        "raises|raised|secures|secured|closes|closed|lands|nabs|bags|snags|scores|gets|receives|picks up|announces"
    ),
    "leadership": _words("appoints|names|hires|promotes|taps|welcomes|announces(?= new)|has (?:appointed|named|hired)"),
}
JOINS = re.compile(r"\bjoins (.+?) as\b|\b(?:named|appointed) .+ (?:at|(?<!head )of) ([^,]+)$", re.IGNORECASE)
DEPARTMENT = _words("sales|marketing|growth|people|product|engineering|security|support|customer|finance|operations")
PUBLISHER = re.compile(r"\s[-|\u2013\u2014]\s")
DESCRIPTOR = _words(
    r"start-?up|scale-?up|firm|company|platform|provider|maker|developer|vendor|specialist|unicorn|giant|marketplace"
    r"|lab(?= )"
    r"|app|service|tool|rival|competitor|fintech|insurtech|healthtech|edtech|biotech|\S+-(?:based|backed|founded|led)"
    r"|(?:india|china|germany|france|britain|uk|israel|canada|brazil|europe|london|berlin|japan|spain|sweden)['\u2019]s"
)
NOT_IN_A_NAME = _words(
    "a|an|the|this|that|these|it|i|we|you|he|she|they|my|our|his|her|who|why|how|what|when|and|or|of|by|for|from|with"
    "|to|in|on|at|as|after|is|are|was|not|never|may|could|will|reportedly|says|ex|former|founders?|co-?founders?|ceo"
    "|mr|mrs|ms|dr|senator|governor|mayor|president|man|woman|teen|student|family|local|city|county|state|government"
    "|having|council|school|university|church|campaign|startups|companies|ventures|capital|partners|vc|fund|investors?"
)
LABEL = _words(
    r"hn|ask|show|tell|video|watch|opinion|review|report|update|breaking|exclusive|interview|podcast|daily|weekly|news"
    r"|hiring|wanted|seeking|jobs?|remote|location|role|position|title|question|help|advice|psa|til|lpt|eli5|re|ama"
)
GIVEN_NAME = _words(
    "adam|alex|andrew|anna|bill|chris|dan|daniel|david|donald|elon|emily|eric|jack|james|jane|jeff|jennifer|joe|john"
    "|kevin|laura|lisa|maria|mark|mary|matt|michael|mike|paul|peter|richard|robert|sam|sarah|steve|susan|tim|tom"
)
ROLE = _words(
    "(?:engineer|developer|designer|manager|analyst|specialist|scientist|architect|executive|representative|director"
    "|administrator|consultant|coordinator|recruiter|accountant|writer|editor|marketer|associate|assistant|agent|lead"
    "|technician|researcher|strategist|advocate|counsel|officer|programmer|controller|sre|sdr|bdr)s?|head of|vp"
)
SENTENCE = _words("i|we|you|my|is|are|was|has|have|will|how|why|what|should|says|quits|leaves|joins|fired|arrested")
SENTENCE_END = re.compile(r"[.!?](?=\s)|\n")
QUOTE_MARKS = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


class Opening(NamedTuple):
    company: str
    role: str
    quote: str


class OpenRole(NamedTuple):
    item: Item
    opening: Opening
    family: Family
    phrase: str


def is_announcement(type: str, headline: str) -> bool:
    """Return whether a headline announces a round or an appointment. A phrase is not enough: prices are raised too."""
    if len(headline) > LONGEST_LINE or "?" in headline or MARKET_REPORT.search(headline) or BAD_NEWS.search(headline):
        return False
    if type == "leadership":
        return bool(EXECUTIVE.search(headline)) and not NOT_A_POST.search(headline)
    money = MONEY.search(headline)
    if not money:
        return False
    verb = VERBS[type].search(headline, 0, money.start())
    raised = headline[verb.end() if verb else money.start() : money.end()]
    what_for = re.split(r"(?i)\b(?:to|from|led|backed|as)\b|[,;]", headline[money.end() :])[0]
    return not NOT_A_ROUND.search(raised + what_for)


def company_in_headline(type: str, headline: str) -> str | None:
    """Return the company that raised the money or made the appointment, if the headline plainly names it."""
    evidence = MONEY if type == "funding" else EXECUTIVE
    clause = next((part for part in PUBLISHER.split(headline) if evidence.search(part)), "")
    clause = re.sub(r"\s*[(\[][^)\]]*[)\]]", "", clause)
    for verb in VERBS[type].finditer(clause):
        if found := evidence.search(clause, verb.end()):
            near = type != "funding" or len(clause[verb.end() : found.start()].split()) <= 3
            return _name_ending(clause[: verb.start()]) if near else None
    if type == "leadership" and (joined := JOINS.search(clause)):
        return None if DEPARTMENT.search(name := joined[1] or joined[2]) else _name_ending(name)
    return None


def executive_post(headline: str) -> str:
    """Return one spelling for the post in a headline: "Chief Financial Officer" and "CFO" are both `cfo`."""
    words = found[0].lower().split() if (found := EXECUTIVE.search(headline)) else []
    if words == ["chief", "executive"]:
        return "ceo"
    return "".join(word[0] for word in words) if words[:1] == ["chief"] else " ".join(words)


def is_nobody(name: str) -> bool:
    """Return whether a name is like "we" or "our startup", which a model may give and the text does contain."""
    return all(NOT_IN_A_NAME.fullmatch(word) or DESCRIPTOR.fullmatch(word) for word in name.split())


def parse_opening(title: str, text: str) -> Opening | None:
    """Read a job opening from "Company: role", "Company | role | place", or a post that begins "Company: name"."""
    lines = [title] if title else text.strip().splitlines()[:10]
    line = lines[0].strip() if lines else ""
    if len(line) > LONGEST_LINE:
        return None
    company, *parts = (part.strip() for part in re.split(r"\||:\s", re.sub(r"\s*\([^)]*\)", "", line)))
    if company.casefold() == "company" and parts:
        company, parts = parts[0], [*parts[1:], *lines[1:]]
    roles = (part for part in parts if ROLE.search(part) and len(part.split()) <= 10)
    role = next((part for part in roles if not SENTENCE.search(part) and "?" not in part), None)
    if role and is_a_name(company) and not LABEL.search(company) and not ROLE.search(company):
        return Opening(company, role, line)
    return None


def is_a_name(name: str) -> bool:
    words = name.split()
    return (
        0 < len(words) <= 4
        and len(name) <= 60
        and all(word != word.lower() or re.fullmatch(r"&|\w+\.\w+", word) for word in words)
        and bool(lead_key(name))
        and not NOT_IN_A_NAME.search(name)
        and not (len(words) == 2 and GIVEN_NAME.fullmatch(words[0]))
    )


def lead_for(company: str | None, market: MarketSpec) -> str | None:
    """Return the key of a company's lead, or None for a competitor."""
    key = lead_key(company or "")
    return key if key and key not in competitor_keys(market) else None


def competitor_keys(market: MarketSpec) -> set[str]:
    return {lead_key(name) for rival in market.competitors for name in (rival.name, rival.domain or "")} - {""}


def _name_ending(words: str) -> str | None:
    """Return the company's name with which these words end, if they end with one."""
    words = re.sub(r"(?i),(?= (?:inc|llc|ltd)\b)", "", words.rpartition(": ")[2])
    words = re.sub(r"(?i)(?:\s+(?:has|just|officially|quietly))+\s*$", "", words)
    parts = [part.strip() for part in words.split(",") if part.strip()] or [""]
    described_after = len(parts) > 1 and words.rstrip().endswith(",")  # "Acme, a maker of anvils, raises"
    name = DESCRIPTOR.split(parts[0] if described_after else parts[-1])[-1].strip(" '\"\u2018\u2019\u201c\u201d")
    return name if is_a_name(name) else None


def phrase_of(family: Family, *texts: str) -> str | None:
    """Return the family's first phrase in the texts, "" for a family that takes every role, or None for no match."""
    found = matching(family.phrases, *texts) if family.phrases else [""]
    return found[0] if found and not matching(family.exclude, *texts) else None


def sentence_with(phrase: str, text: str) -> str:
    """Return the sentence that has the phrase, in the text's own characters, or "" if there is none."""
    words = list(re.finditer(r"\S+", text))
    for first, last in zip(words, words[len(phrase.split()) - 1 :], strict=False):
        if matching([phrase], text[first.start() : last.end()]):
            before = SENTENCE_END.split(text[max(0, first.start() - QUOTE_MARGIN) : first.start()])[-1]
            rest = text[last.end() - 1 : last.end() + QUOTE_MARGIN]
            stop = SENTENCE_END.search(rest)
            after = rest[: stop.end()] if stop else rest
            return (before + text[first.start() : last.end() - 1] + after).strip()[:LONGEST_QUOTE]
    return ""


def find_quote(quote: str, *texts: str, shortest: int = SHORTEST_QUOTE) -> str | None:
    """Return the source's own characters for a quote that differs from them only in spacing and quotation marks."""
    words = quote.translate(QUOTE_MARKS).split()
    if not shortest <= len(" ".join(words)) <= LONGEST_QUOTE:
        return None
    pattern = re.compile(r"\s+".join(map(re.escape, words)))
    for text in texts:
        if found := pattern.search(text.translate(QUOTE_MARKS)):
            return text[found.start() : found.end()][:LONGEST_QUOTE]
    return None


def opening_of(item: Item) -> Opening | None:
    if item.is_role:
        return Opening(item.company, item.title.strip(), item.title.strip()) if item.title.strip() else None
    return parse_opening(item.title, item.text)


def open_roles(items: Iterable[Item], market: MarketSpec, now: datetime) -> dict[str, list[OpenRole]]:
    """Return the roles that a hiring family picks, by lead. A board's role is open only if its last sweep listed it."""
    recent = [item for item in items if now - item.last_seen_at <= STAYS_OPEN]
    swept = {item.venue: item.last_seen_at for item in sorted(recent, key=lambda item: item.last_seen_at)}
    families = [family for family in market.families if family.type == "hiring"]
    found = defaultdict(list)
    for item in recent:
        closed = item.is_role and item.pk and item.last_seen_at < swept[item.venue]
        if not closed and (opening := opening_of(item)) and (lead := lead_for(opening.company, market)):
            for family in families:
                if (phrase := phrase_of(family, opening.role)) is not None:
                    found[lead].append(OpenRole(item, opening, family, phrase))
                    break
    return found


def count_roles(roles: list[OpenRole]) -> int:
    """Count distinct roles. A board may list one title in several places, but a feed repeats one advertisement."""
    on_boards: Counter[str] = Counter()
    in_feeds: Counter[str] = Counter()
    for role in roles:
        title = "".join(filter(str.isalnum, role.opening.role.casefold()))
        if role.item.is_role:
            on_boards[title] += 1
        else:
            in_feeds[title] = 1
    return (on_boards | in_feeds).total()
