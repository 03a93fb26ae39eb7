"""The user's scheduler: where its waiting requests belong, and how it takes them back."""

import logging
from typing import Any

from scrapy import Request
from scrapy.core.scheduler import Scheduler
from scrapy.crawler import Crawler

from scrapy_rfc9309.crawl.engine import push_to_disk
from scrapy_rfc9309.crawl.waiting.queues.base import Queues
from scrapy_rfc9309.crawl.waiting.queues.disk import FILE_NAME, DiskQueues
from scrapy_rfc9309.crawl.waiting.queues.redis import RedisQueues

logger = logging.getLogger("scrapy_rfc9309")

# About ten seconds' work. A close that is killed for taking too long loses Scrapy's whole queue.
MOST_HANDED_BACK_TO_DISK = 100_000
# Holds what we changed to get a request back into its scheduler. Paused queues store it, and
# those of format 1 have a `ticket` in it as well, which is no longer needed.
_TRIP_KEY = "_rfc9309_trip"


class Wrapped:
    """Any scheduler. Requests wait in memory, and are offered to it again at the close."""

    queues: Queues | None = None  # for all requests that can be serialised
    can_resume = False  # it is known to keep requests for the crawl's next run

    def __init__(self, scheduler: Any) -> None:
        self.scheduler = scheduler

    def next_request(self) -> Request | None:
        request: Request | None = self.scheduler.next_request()
        if request is not None:
            _restore(request)
        return request

    def leaves_queues(self) -> bool:
        """Whether what is in `queues` stays there at the close."""
        return False

    def take_back(self, request: Request) -> bool:
        request.meta[_TRIP_KEY] = {"dont_filter": request.dont_filter, "priority": request.priority}
        request.dont_filter = True  # its duplicate filter has seen it
        is_taken = False
        try:
            is_taken = bool(self.scheduler.enqueue_request(request))
        finally:
            if not is_taken:
                _restore(request)
        return is_taken


class _InMemory(Wrapped):
    def take_back(self, request: Request) -> bool:
        return False  # it would drop the request without a word


class _WithJobdir(Wrapped):
    can_resume = True

    def __init__(self, scheduler: Scheduler, crawler: Crawler) -> None:
        super().__init__(scheduler)
        assert crawler.spider
        self.queues = DiskQueues(crawler.settings["JOBDIR"], crawler.spider)

    def leaves_queues(self) -> bool:
        assert self.queues
        if self.queues.total <= MOST_HANDED_BACK_TO_DISK:
            return False
        logger.warning(
            "%d waiting requests are too many to hand back to Scrapy's queue at a close, and stay "
            "in %s in the JOBDIR. The job resumes with scrapy-rfc9309 only. To resume without it, "
            "first start and stop the job once with RFC9309_DRY_RUN.",
            self.queues.total,
            FILE_NAME,
        )
        return True

    def take_back(self, request: Request) -> bool:
        return push_to_disk(self.scheduler, request)


class _WithRedis(Wrapped):
    def __init__(self, scheduler: Any) -> None:
        super().__init__(scheduler)
        self.queues = queues = RedisQueues(scheduler)
        self.can_resume = bool(scheduler.persist)
        if scheduler.flush_on_start:
            queues.clear()

    def leaves_queues(self) -> bool:
        return self.can_resume

    def take_back(self, request: Request) -> bool:
        return self.can_resume and super().take_back(request)


def wrap(scheduler: Any, crawler: Crawler) -> Wrapped:
    """`scheduler` has been opened."""
    if is_scrapy_redis(type(scheduler)):
        return _WithRedis(scheduler)
    if Scheduler in type(scheduler).__mro__:  # `isinstance` says yes to any scheduler
        if getattr(scheduler, "dqs", None) is not None and crawler.settings["JOBDIR"]:
            return _WithJobdir(scheduler, crawler)
        # A subclass may store its requests elsewhere, or save them as it closes.
        if all(
            getattr(type(scheduler), name) is getattr(Scheduler, name)
            for name in ("next_request", "close")
        ):
            return _InMemory(scheduler)
    return Wrapped(scheduler)


def is_scrapy_redis(scheduler: type) -> bool:
    return any(cls.__module__.startswith("scrapy_redis.") for cls in scheduler.__mro__)


def _restore(request: Request) -> None:
    if trip := request.meta.pop(_TRIP_KEY, None):
        request.dont_filter, request.priority = trip["dont_filter"], trip["priority"]
