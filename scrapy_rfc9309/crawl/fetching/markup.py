"""HTML that stands in for a text file: a meta refresh to it, or a browser's view of it."""

import re
from contextlib import suppress

from parsel import Selector
from w3lib.encoding import html_to_unicode
from w3lib.html import get_meta_refresh

_STARTS_WITH_TAG = re.compile(rb"(?:\xef\xbb\xbf)?\s*<")
_PRE = re.compile("<pre", re.IGNORECASE)
_USER_AGENT_LINE = re.compile(r"[\r\n][ \t]*user-agent[ \t]*:|^user-agent:", re.IGNORECASE)
# As in Scrapy: a later refresh is a page that reloads itself, and only a page's start is searched.
_LONGEST_REFRESH_DELAY = 100
_SEARCHED_FOR_REFRESH = 4096
# Browsers give windows-1252's five unassigned bytes the code points of the same number.
_WINDOWS_1252_BYTES = {
    ord(bytes([byte]).decode("cp1252", "ignore") or chr(byte)): byte for byte in range(128, 160)
}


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
    text = body.xpath("string(.//pre)").get(default="")
    # Where the site names no charset, a browser shows UTF-8 as windows-1252: é as Ã©.
    with suppress(UnicodeError):
        text = text.translate(_WINDOWS_1252_BYTES).encode("latin-1").decode()
    return text.encode()
