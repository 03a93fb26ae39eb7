"""Keeping pages whose media files wait from holding up the pages of other sites.

A page stays in Scrapy's scraper until its files have come, and the whole crawl backs off once such
pages reach SCRAPER_SLOT_MAX_ACTIVE_SIZE. So while files wait, that limit is raised, and an origin
whose pages take up more than a share of it gets no further ones.
"""

from collections import Counter
from weakref import WeakKeyDictionary

from scrapy import Request

from scrapy_rfc9309.crawl.engine import Engine
from scrapy_rfc9309.crawl.recording.notices import Notices
from scrapy_rfc9309.crawl.waiting.wait import Alarms
from scrapy_rfc9309.origins.urls import origin_of

# In multiples of the user's limit.
_FOR_ONE_ORIGIN = 0.2
_FOR_ALL = 20
_LEAST_SIZE = 1024  # as Scrapy counts a response


class Crowding:
    def __init__(self, engine: Engine, alarms: Alarms, notices: Notices) -> None:
        self._engine = engine
        self._alarms = alarms
        self._notices = notices
        self._limit = engine.crawler.settings.getint("SCRAPER_SLOT_MAX_ACTIVE_SIZE")
        self._sizes: WeakKeyDictionary[Request, int] = WeakKeyDictionary()
        self._at_last_tick: set[Request] | None = None  # None while no files wait
        self.origins: set[str] = set()  # whose further pages have to wait

    def note_response(self, request: Request, size: int) -> None:
        if size > _LEAST_SIZE:
            self._sizes[request] = size

    def tick(self, *, files_wait: bool) -> None:
        if not files_wait and self._at_last_tick is None:
            return
        self._engine.limit_scraper(self._limit * (_FOR_ALL if files_wait else 1))
        scraping = set(self._engine.scraping) if files_wait else set()
        sizes: Counter[str] = Counter()
        for request in scraping & (self._at_last_tick or set()):
            sizes[_origin(request)] += self._sizes.get(request, _LEAST_SIZE)
        self._at_last_tick = scraping if files_wait else None

        before = self.origins
        self.origins = {o for o, size in sizes.items() if size > self._limit * _FOR_ONE_ORIGIN}
        for origin in before - self.origins:
            self._alarms.ring(origin)
        if sizes.total() > self._limit * _FOR_ALL:
            self._notices.scraper_is_full(self._limit * _FOR_ALL)


def _origin(request: Request) -> str:
    try:
        return origin_of(request.url) or ""
    except ValueError:  # it is in the scraper for its errback
        return ""
