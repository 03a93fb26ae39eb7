"""What we need of Scrapy's engine. Every use of its private parts is in this file."""

import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scrapy import Request
from scrapy.core.engine import ExecutionEngine
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.statscollectors import StatsCollector


class Abandoned(Exception):
    """The crawl is closing, and nothing needs the answer any more."""


class Engine:
    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self._uncounted = 0

    @property
    def stats(self) -> StatsCollector:
        return self.crawler.stats

    @property
    def _engine(self) -> ExecutionEngine:
        return self.crawler.engine

    @property
    def closing(self) -> bool:
        """No signal tells that a close has begun, yet it waits for all that we keep waiting."""
        slot = self._engine._slot
        return slot is None or slot.closing is not None

    @property
    def slots_in_use(self) -> int:
        return len(self._engine.downloader.active) - self._uncounted

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        """Keep one request in the downloader from counting against CONCURRENT_REQUESTS."""
        downloader: Any = self._engine.downloader
        extra = 1 if getattr(downloader, "total_concurrency", 0) > 0 else 0  # 0 is no limit
        self._uncounted += 1
        if extra:
            downloader.total_concurrency += extra
        try:
            yield
        finally:
            self._uncounted -= 1
            if extra:
                downloader.total_concurrency -= extra

    async def download(self, request: Request) -> Response:
        with self.uncounted():
            return await self._engine.download_async(request)

    def schedule(self, request: Request) -> None:
        self._engine.crawl(request)

    def wake(self) -> None:
        """Have the engine look for work, or find that it is idle, now and not in five seconds."""
        if (slot := self._engine._slot) and not self.closing:
            slot.nextcall.schedule()

    async def close(self, reason: str) -> None:
        if not self.closing:
            await self._engine.close_spider_async(reason=reason)


def in_one_shot_command() -> bool:
    """Whether `scrapy shell`, `fetch` or `view` is running, where a person waits for one page.

    Scrapy sets no flag for them, and takes the command's name out of `sys.argv`.
    """
    main_frame = sys._current_frames().get(threading.main_thread().ident or 0)
    return any(
        frame.f_globals.get("__name__") in ("scrapy.commands.shell", "scrapy.commands.fetch")
        for frame, _ in traceback.walk_stack(main_frame)
    )
