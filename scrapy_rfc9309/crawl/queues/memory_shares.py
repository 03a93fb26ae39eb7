"""Keeping pages whose media files wait from holding up the pages of other sites.

A page stays in memory until its files have come, and the whole crawl backs off once such pages
reach Scrapy's limit. So while files wait, that limit is raised, and an origin whose pages take up
more than a share of it gets no further ones. Shares count later while a file host is down or
paused, as a few dead links must not stop a site. Ahead of a paced host, more pages would only wait.
"""

import math
from collections import Counter
from contextlib import suppress
from weakref import WeakKeyDictionary

from scrapy import Request

from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.recording.notices import Notices
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.origins.messages import Reason, ShareUsedUp
from scrapy_rfc9309.origins.urls import origin_of

# In multiples of the user's limit.
_FOR_ONE_ORIGIN = 0.2
_BEFORE_SHARES_IN_AN_OUTAGE = 4
_FOR_ALL = 20
_LEAST_SIZE = 1024  # as Scrapy counts a response


class MemoryShares:
    def __init__(self, engine: Engine, driver: Driver, notices: Notices) -> None:
        self._engine, self._driver, self._notices = engine, driver, notices
        self._limit = 0  # the user's, while it is raised
        self._sizes: WeakKeyDictionary[Request, int] = WeakKeyDictionary()
        self._at_last_tick: set[Request] = set()

    def note_response(self, request: Request, size: int) -> None:
        if size > _LEAST_SIZE:
            self._sizes[request] = size

    def tick(self, files_wait_for: set[Reason]) -> None:
        files_wait = bool(files_wait_for)
        if not (limit := self._limit or (files_wait and self._engine.memory_limit)):
            return
        self._limit = limit if files_wait else 0
        self._engine.memory_limit = limit * (_FOR_ALL if files_wait else 1)
        scraping = set(self._engine.scraping) if files_wait else set()
        sizes: Counter[str | None] = Counter()
        for request in scraping & self._at_last_tick:
            with suppress(ValueError):  # it is in the scraper for its errback
                sizes[origin_of(request.url)] += self._sizes.get(request, _LEAST_SIZE)
        is_outage = bool(files_wait_for & {"fetch", "outage", "pause"})
        has_room = is_outage and sizes.total() <= limit * _BEFORE_SHARES_IN_AN_OUTAGE
        most = math.inf if has_room else limit * _FOR_ONE_ORIGIN
        self._at_last_tick = scraping
        over_share = {origin for origin, size in sizes.items() if origin and size > most}
        for origin in over_share ^ self._driver.activity.over_share:
            self._driver.receive(self._driver.origin(origin), ShareUsedUp(origin in over_share))
        if sizes.total() > limit * _FOR_ALL:
            self._notices.scraper_is_full(limit * _FOR_ALL)
