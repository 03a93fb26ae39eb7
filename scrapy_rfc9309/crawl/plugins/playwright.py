"""Which document a browser really loaded, whatever a script then made of its address."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_rfc9309.crawl.scrapy_private.engine import FETCH_KEY

_HANDLERS = "playwright_page_event_handlers"
# Either will do. scrapy-playwright takes one handler for each, and the user's come first.
_EVENTS = ("response", "requestfinished")


class Documents:
    """Tells `pushState` from a redirect under scrapy-playwright.

    Its `redirect_urls` cannot: a script that loads another page leaves none either.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._loaded: WeakKeyDictionary[Request, str] = WeakKeyDictionary()
        self._undo: dict[Request, Callable[[], None]] = {}
        if "scrapy_playwright.handler" in sys.modules:
            # Only for the download, so that no retry or callback finds a function in its meta.
            crawler.signals.connect(self._watch, signals.request_reached_downloader)
            crawler.signals.connect(self._stop_watching, signals.request_left_downloader)

    def url_of(self, request: Request, response: Response) -> str:
        """The URL that the response's document came from."""
        return self._loaded.get(request, response.url)

    def _watch(self, request: Request) -> None:
        meta = request.meta
        if not meta.get("playwright") or FETCH_KEY in meta:
            return
        own = meta.get(_HANDLERS)
        event = next((event for event in _EVENTS if event not in (own or ())), None)
        if event is None:
            return

        def note(exchange: Any) -> None:
            asked = getattr(exchange, "request", exchange)
            if asked.is_navigation_request() and asked.frame.parent_frame is None:
                self._loaded[request] = asked.url

        def undo() -> None:
            meta[_HANDLERS] = own
            if own is None:
                del meta[_HANDLERS]
            if page := meta.get("playwright_page"):  # it may be used again
                with suppress(KeyError):  # the request was never sent
                    page.remove_listener(event, note)

        meta[_HANDLERS] = {**(own or {}), event: note}
        self._undo[request] = undo

    def _stop_watching(self, request: Request) -> None:
        if undo := self._undo.pop(request, None):
            undo()
