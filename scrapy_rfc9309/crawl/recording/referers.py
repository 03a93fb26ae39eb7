"""The page that led to a request. Media pipelines send no Referer, so theirs is the item's page."""

from contextvars import ContextVar
from weakref import WeakKeyDictionary

from scrapy import Request

from scrapy_rfc9309.origins.urls import without_credentials

# Set while the pipelines process an item, and inherited by the downloads that they start.
item_page: ContextVar[str | None] = ContextVar("item_page", default=None)
_pages: WeakKeyDictionary[Request, str] = WeakKeyDictionary()


def note_direct(request: Request) -> None:
    if page := item_page.get():
        _pages[request] = page


def referer_of(request: Request) -> str | None:
    header = request.headers.get(b"Referer")
    page = header.decode(errors="replace") if header else _pages.get(request)
    if "redirect_urls" in request.meta:  # the header then names the file's old address
        page = _pages.get(request, page)
    return page and without_credentials(page)
