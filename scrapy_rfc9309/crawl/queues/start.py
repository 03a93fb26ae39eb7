"""The spider middleware that keeps a lazy `start()` lazy while requests wait.

Such a `start()` goes on for as long as the downloader has room, which a paced site always leaves.
Any other is read to its end, as Scrapy reads it, so that no site waits behind another.
"""

from collections.abc import AsyncIterator
from contextlib import ExitStack
from typing import Any

from scrapy.crawler import Crawler

from scrapy_rfc9309.crawl.concurrency import sleep
from scrapy_rfc9309.crawl.gate.middleware import session_of

_MOST_WAITING = 10_000
_MOST_QUEUED = 1000  # while the downloader is full but for the slot that is kept
_POLL = 0.05


class StartMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._is_lazy = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "StartMiddleware":
        return cls(crawler)

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        parts = session_of(self._crawler)
        limit = parts.config.max_held if parts else None
        most, is_watched = _MOST_WAITING if limit is None else max(limit, 1), False
        limits = most, max(limit or 0, _MOST_QUEUED)
        if parts:
            parts.driver.may_keep_slot = True
        with ExitStack() as watching:
            async for step in start:
                yield step
                scheduler = parts.scheduler if parts else None
                if parts is None or scheduler is None or not scheduler.holds_at_least(*limits):
                    continue
                if self._is_lazy or limit is not None:
                    if scheduler.count_waiting() >= most:
                        parts.notices.backing_off(most)
                    while scheduler.holds_at_least(*limits):
                        if parts.engine.closing:
                            return
                        await sleep(_POLL)
                elif not is_watched:
                    is_watched = True
                    watching.enter_context(parts.engine.noting_throttling(self._note_lazy))

    def _note_lazy(self) -> None:
        self._is_lazy = True
