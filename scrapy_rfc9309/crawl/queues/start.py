"""The spider middleware that holds back every `start()`, where RFC9309_MAX_HELD asks for that.

Without the setting, a `start()` is read as Scrapy reads it, so that no site waits behind another.
"""

from collections.abc import AsyncIterator
from typing import Any

from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured

from scrapy_rfc9309.crawl.concurrency import sleep
from scrapy_rfc9309.crawl.gate.middleware import session_of

_POLL = 0.05


class StartMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        if crawler.settings.get("RFC9309_MAX_HELD") is None:
            raise NotConfigured
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "StartMiddleware":
        return cls(crawler)

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        session = session_of(self._crawler)
        async for step in start:
            yield step
            while session and session.scheduler and session.scheduler.holds_back_start():
                if session.engine.closing:
                    return
                await sleep(_POLL)
