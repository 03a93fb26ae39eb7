"""Finding a page's meta tags, without parsing the many pages in which they say nothing."""

import html
import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Protocol

from scrapy_rfc9309.robots.tally import MAX_LENGTH

if TYPE_CHECKING:
    from parsel import Selector

_TAG_UP_TO_FIRST_GT = re.compile("<meta[^>]*", re.IGNORECASE)
# If a quote is still open there, the ">" is part of a value and we have not seen the whole tag.
_OPEN_QUOTE = re.compile(r"""=\s*(?:"(?![^"]*")|'(?![^']*'))""")


class Page(Protocol):
    """As Scrapy's HtmlResponse is: it is parsed when its selector is first asked for."""

    @property
    def text(self) -> str: ...

    @property
    def selector(self) -> "Selector": ...


def meta_tags(page: Page, names: Collection[str]) -> Iterator[tuple[str, str]]:
    """The name and the content of each tag whose name, put in lower case, is in `names`."""
    if page.selector.type == "html":  # parsel may take a page for JSON
        # Walking the tree costs a fraction of an XPath query.
        for tag in page.selector.root.iter("meta"):
            if (name := tag.get("name", "").strip()).lower() in names:
                yield name, tag.get("content", "").strip()


def tags_may_hold(page: Page, words: Collection[str]) -> bool:
    """False only if the meta tags are short and hold none of the words, in any letter case.

    Parsing here is costly even if the spider parses too: Scrapy takes in many pages before it
    calls back for the first, whose tree has by then left the processor's cache.
    """
    if "\0" in page.text:  # parsel drops these, which may join a word
        return True
    tags = _TAG_UP_TO_FIRST_GT.findall(page.text)
    joined = ">".join(tags)
    if len(joined) > MAX_LENGTH or any(map(_OPEN_QUOTE.search, tags)):
        return True
    try:
        spelt_out = html.unescape(joined).lower()
    except ValueError:  # a character's number of thousands of digits
        return True
    return any(word in spelt_out for word in words)
