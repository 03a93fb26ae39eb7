"""The user's scheduler: what it keeps, how far ahead of it we may look, and how it takes back."""

import logging
import os
import pickle
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.core.scheduler import Scheduler
from scrapy.crawler import Crawler
from scrapy.utils.request import request_from_dict

from scrapy_rfc9309.crawl.queues.priority_queue import OriginPriorityQueue

logger = logging.getLogger("scrapy_rfc9309")

# A frontier may forget what it hands out, so a kill would lose all that we have taken.
_LOOK_AHEAD = 1000
# From Scrapy's own, nothing more is lost. Handing these back to a JOBDIR takes ten seconds.
_LOOK_AHEAD_OF_SCRAPYS = 100_000
# Holds what we changed to get a request back into its scheduler. Paused queues store it, and
# those of format 1 have a `ticket` in it as well, which is no longer needed.
_TRIP_KEY = "_rfc9309_trip"
# By how much format 3 lowered the priority of a page that had failed. Paused queues store it too.
_SET_BACK_KEY = "_rfc9309_set_back"
_SKIP_ONCE = "skip_dupefilter_once"  # a retry's mark from Scrapy 2.20 on
_FORMAT_2_FILE = "rfc9309-waiting.sqlite3"


class UserScheduler:
    def __init__(self, scheduler: Any, crawler: Crawler) -> None:
        """`scheduler` has been opened."""
        self.scheduler, cls = scheduler, type(scheduler)
        self.is_redis = is_scrapy_redis(cls)
        is_scrapys = Scheduler in cls.__mro__  # `isinstance` says yes to any scheduler
        self.disk: Any = getattr(scheduler, "dqs", None) if is_scrapys else None
        own = (scheduler.mqs, self.disk) if is_scrapys and hasattr(scheduler, "mqs") else ()
        ours = [one for one in own if isinstance(one, OriginPriorityQueue)]
        # A subclass may count on a queue to give what it holds, or save that as it closes.
        self.priority_queues = ours if ours and cls.next_request is Scheduler.next_request else []
        self.is_plain = is_scrapys and all(
            getattr(cls, name) is getattr(Scheduler, name) for name in ("next_request", "close")
        )
        # Scrapy Cloud gives every job a JOBDIR, and throws it away.
        has_jobdir = self.disk is not None and "SHUB_JOBKEY" not in os.environ
        self.can_resume = bool(scheduler.persist) if self.is_redis else has_jobdir
        # Of any other we cannot tell what it makes of a request that has left it but not ended.
        self.is_known = is_scrapys or self.is_redis
        is_safe = self.is_plain or ours or self.is_redis
        self.look_ahead = _LOOK_AHEAD_OF_SCRAPYS if is_safe else _LOOK_AHEAD
        # A subclass that overrides `enqueue_request` has to say so again.
        said = {"enqueue_request", f"supports_{_SKIP_ONCE}"}
        owner: Any = next((vars(base) for base in cls.__mro__ if said & vars(base).keys()), {})
        self._knows_skip_once = bool(owner.get(f"supports_{_SKIP_ONCE}"))
        if self.disk is not None and crawler.settings["JOBDIR"]:
            self._take_in_format_2(Path(crawler.settings["JOBDIR"], _FORMAT_2_FILE), crawler)

    def enqueue_request(self, request: Request) -> bool:
        if not self._knows_skip_once and request.meta.pop(_SKIP_ONCE, False):
            request.dont_filter = True
        return self.scheduler.enqueue_request(request)  # type: ignore[no-any-return]

    def next_request(self) -> Request | None:
        request: Request | None = self.scheduler.next_request()
        if request is not None:
            _restore(request)
        return request

    def take_back(self, request: Request) -> bool:
        """At the close. Returns whether the scheduler has taken the request. May raise anything."""
        if not self.can_resume and (self.is_plain or self.is_redis):
            return False  # it would drop the request without a word
        if self.disk is not None:
            try:
                self.disk.push(request)
            except ValueError:  # it cannot be serialised
                return False
            return True
        request.meta[_TRIP_KEY] = {"dont_filter": request.dont_filter, "priority": request.priority}
        request.dont_filter = True  # its duplicate filter has seen it
        is_taken = False
        try:
            is_taken = bool(self.scheduler.enqueue_request(request))
        finally:
            if not is_taken:
                _restore(request)
        return is_taken

    def _take_in_format_2(self, path: Path, crawler: Crawler) -> None:
        """Format 2 kept waiting requests in a file of its own, as pickles of `Request.to_dict`."""
        if not path.exists():
            return
        with closing(sqlite3.connect(path)) as db, db:
            for row, data in db.execute("SELECT id, request FROM waiting ORDER BY id").fetchall():
                try:
                    self.disk.push(request_from_dict(pickle.loads(data), spider=crawler.spider))
                except Exception as error:
                    logger.error("A request stays in %s, as it cannot be queued: %r", path, error)
                else:
                    db.execute("DELETE FROM waiting WHERE id = ?", (row,))
            is_empty = not db.execute("SELECT 1 FROM waiting").fetchone()
        if is_empty:
            path.unlink()


def is_scrapy_redis(scheduler: type) -> bool:
    return any(cls.__module__.startswith("scrapy_redis.") for cls in scheduler.__mro__)


def _restore(request: Request) -> None:
    if trip := request.meta.pop(_TRIP_KEY, None):
        request.dont_filter, request.priority = trip["dont_filter"], trip["priority"]
    request.priority += request.meta.pop(_SET_BACK_KEY, 0)
