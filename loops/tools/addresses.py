"""Finding the web addresses in a text, each in the one spelling in which a fetch would send it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Annotated
from urllib.parse import unquote

from httpx2 import URL
from pydantic import AfterValidator, Field

from loops.tools.web import PORTS, FetchError, endpoint, hostname, resolve

LONGEST = 4000
# A text may be JSON, HTML or Markdown, which have their own spellings for parts of an address and for what ends one.
ESCAPES = {"\\u0026": "&", "\\u0027": "'", "\\/": "/", "&amp;": "&", "\\n": " ", "\\r": " ", "\\t": " ", "](": " "}
WORD = re.compile(r"""[^\s"<>\\`\u2018-\u201f\u00ab\u00bb\u3001\u3002\uff08\uff09\uff0c]+""")
QUOTED = re.compile(r'"(https?://[^"\\]+)"', re.IGNORECASE)
LIKE_A_LINK = re.compile(r"/|\w\.\w|^\?\w")
BEFORE_A_SCHEME = re.compile(r"(?=https?://)", re.IGNORECASE)
PUNCTUATION = ".,;:!?'*_"
SEPARATOR = re.compile(r"[,;|')\]]")
BARE_HOST = re.compile(r"[\w-]+(\.[\w-]+)+(:\d+)?([/?#]|$)")


def parse(link: str, base: URL | None = None) -> URL | None:
    """Return the address as a fetch reads it, or None if a fetch would refuse it."""
    with suppress(FetchError):
        return resolve(base or URL(), link)
    return None


def spelling(url: URL) -> str:
    """Spell an address so that two are equal only if they make the same request. A fragment is never sent."""
    user = f"{url.userinfo.decode()}@" if url.userinfo else ""
    return f"{url.scheme}://{user}{url.netloc.decode()}{url.raw_path.decode()}"


def loose_spelling(text: str) -> str:
    """Return the text without its scheme, letter case and percent-encoding, any of which an echo may change."""
    return re.sub(r"^https?://", "", unquote(text).lower())


def found_in(text: str, page: URL | None = None, most: int | None = None) -> set[str]:
    """Return the spelling of every address that the text shows, up to its `most` first words that look like one.

    A host with no scheme stands for both schemes. Relative links count if the text is that of a `page`.
    """
    for escape, meaning in ESCAPES.items():
        text = text.replace(escape, meaning)
    words = dict.fromkeys(word for word in [*QUOTED.findall(text), *WORD.findall(text)] if LIKE_A_LINK.search(word))
    links = {link for part in islice(_parts(words), most) for link in _without_punctuation(part)}
    return {spelling(url) for link in links for url in _meanings(link, page) if url}


def hosts_in(text: str) -> set[str]:
    """Return the hosts of the addresses that the text gives with their scheme."""
    return set(re.findall(r"https?://(?:[^\s/@\"]{1,300}@)?([\w.-]+)", unquote(text).lower()))


def is_among(url: URL, hosts: Iterable[str]) -> bool:
    names = hostname(url), endpoint(url), f"[{hostname(url)}]"
    return any(name.endswith(host[1:]) if host.startswith("*.") else name == host for host in hosts for name in names)


def _parts(words: Iterable[str]) -> Iterator[str]:
    """Yield the addresses in each word, which may have several, or have one after other text: `link=https://…`."""
    for word in words:
        before, *addresses = BEFORE_A_SCHEME.split(word)
        parts = dict.fromkeys(["".join(addresses), *addresses] if addresses else [before])
        yield from (part for part in parts if len(part) <= LONGEST)


def _without_punctuation(word: str) -> set[str]:
    """Return the word with and without its closing marks, which may belong to the address or to the sentence."""
    word = word.lstrip("([{'*")
    trimmed, first = word.rstrip(PUNCTUATION), SEPARATOR.split(word, maxsplit=1)[0]
    return {word, trimmed, trimmed.removesuffix(")"), word.rstrip(PUNCTUATION + ")]}"), first} - {""}


def _meanings(link: str, page: URL | None) -> Iterator[URL | None]:
    yield parse(link, page) if page or "://" in link else None
    if BARE_HOST.match(link):
        yield from (parse(f"{scheme}://{link}") for scheme in PORTS)


def _is_a_host(written: str) -> str:
    host = written.strip().removeprefix("*.")
    if re.search(r"[/@*?#\s]", host) or not (url := parse(f"http://{host}")):
        raise ValueError(f"'{written}' is not a host. Write it like example.com, example.com:8080 or '*.example.com'.")
    wildcard = "*." if host != written.strip() else ""
    name = endpoint(url) if re.search(r":\d+$", host) else endpoint(url).rpartition(":")[0]
    return wildcard + name


Host = Annotated[str, Field(max_length=260), AfterValidator(_is_a_host)]
