"""HTML that stands in for a text file: a meta refresh to it, or a browser's view of it."""

import re

from parsel import Selector
from w3lib.encoding import html_to_unicode
from w3lib.html import get_meta_refresh

_STARTS_WITH_TAG = re.compile(rb"(?:\xef\xbb\xbf)?\s*<")
_PRE = re.compile("<pre", re.IGNORECASE)
_USER_AGENT_LINE = re.compile(r"[\r\n][ \t]*user-agent[ \t]*:|^user-agent:", re.IGNORECASE)
# As in Scrapy: a later refresh is a page that reloads itself, and only a page's start is searched.
_LONGEST_REFRESH_DELAY = 100
_SEARCHED_FOR_REFRESH = 4096


def as_page(body: bytes, content_type: str) -> str | None:
    """The body as text, if it is HTML."""
    if _STARTS_WITH_TAG.match(body) or "html" in content_type.lower():
        return html_to_unicode(content_type, body)[1]
    return None


def refresh_target(page: str, url: str) -> str | None:
    """Where a meta refresh leads. A page that holds rules itself leads nowhere."""
    try:
        delay, target = get_meta_refresh(page[:_SEARCHED_FOR_REFRESH], url)
    except ValueError:
        return None
    if delay is None or delay >= _LONGEST_REFRESH_DELAY or _USER_AGENT_LINE.search(page):
        return None
    return target


def preformatted_text(page: str) -> bytes | None:
    """The file in a page that is one `<pre>` and nothing else, as browsers show text."""
    if not _PRE.search(page):
        return None
    body = Selector(page, type="html").xpath("//body[count(.//pre) = 1]")
    outside = ".//text()[normalize-space()][not(ancestor::pre|ancestor::script|ancestor::style)]"
    if not body or body.xpath(outside):
        return None
    for line_break in body[0].root.iter("br"):
        line_break.tail = "\n" + (line_break.tail or "")
    return body.xpath("string(.//pre)").get(default="").encode()
