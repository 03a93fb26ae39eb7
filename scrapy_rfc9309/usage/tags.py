"""Finding a page's meta tags, without parsing the many pages in which they say nothing."""

import html
import re
from collections.abc import Collection
from itertools import chain, islice
from typing import TYPE_CHECKING, Protocol

from scrapy_rfc9309.robots.tally import MAX_LENGTH

from .directives import folded

if TYPE_CHECKING:
    from parsel import Selector

MAX_TAGS = 10_000
_LONGEST_TO_LOOK_AT = 2_000_000  # characters; a longer page is left to the parser
_LONGEST_PROLOG = 65_536

_COMMENT_OR_ELEMENT = re.compile(rb"<!--.*?(?:-->|\Z)|<(?:[\w.-]+:)?([A-Za-z][\w.-]*)", re.DOTALL)
_TAG_UP_TO_FIRST_GT = re.compile("<meta[^>]*", re.IGNORECASE)
# If a quote is still open there, the ">" is part of a value and we have not seen the whole tag.
_OPEN_QUOTE = re.compile(r"""=\s*(?:"(?![^"]*")|'(?![^']*'))""")


class Page(Protocol):
    """As Scrapy's HtmlResponse is: it is parsed when its selector is first asked for."""

    @property
    def text(self) -> str: ...

    @property
    def selector(self) -> "Selector": ...


def root_element(body: bytes) -> str:
    """The name of a document's first element, in lower case; "" if it has none."""
    start = body[:_LONGEST_PROLOG].replace(b"\0", b"")  # which makes ASCII of UTF-16
    names = (found[1] for found in _COMMENT_OR_ELEMENT.finditer(start))
    return next(filter(None, names), b"").decode().lower()


def meta_tags(page: Page, names: Collection[str]) -> tuple[list[tuple[str, str]], bool]:
    """The name and content of each tag with one of the names, and whether all were looked at."""
    if page.selector.type != "html":  # parsel may take a page for JSON
        return [], True
    # What follows </html> becomes a sibling of the root. Each counts as a tag, to bound the walk.
    root = page.selector.root
    documents = chain([root], root.itersiblings("html"))
    # Walking the tree costs a fraction of an XPath query.
    tags = chain.from_iterable(document.iter("html", "meta") for document in documents)
    found = [
        (name, tag.get("content", "").strip())
        for tag in islice(tags, MAX_TAGS + 1)
        if (name := tag.get("name", "").strip()).lower() in names and tag.tag == "meta"
    ]
    return found, next(tags, None) is None


def tags_may_hold(page: Page, words: re.Pattern[str]) -> bool:
    """False only if the meta tags are short and hold none of the words, in any letter case.

    Parsing here is costly even if the spider parses too: Scrapy takes in many pages before it
    calls back for the first, whose tree has by then left the processor's cache.
    """
    # parsel drops NULs, which may join a word.
    if len(page.text) > _LONGEST_TO_LOOK_AT or "\0" in page.text:
        return True
    tags = _TAG_UP_TO_FIRST_GT.findall(page.text)
    joined = ">".join(tags)
    if len(joined) > MAX_LENGTH or any(map(_OPEN_QUOTE.search, tags)):
        return True
    try:
        spelt_out = folded(html.unescape(joined))
    except ValueError:  # a character's number of thousands of digits
        return True
    return words.search(spelt_out) is not None
