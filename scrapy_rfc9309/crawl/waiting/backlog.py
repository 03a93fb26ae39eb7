"""All waiting requests: in the queues that suit the user's scheduler, or failing that in memory."""

import logging
import time
from collections.abc import Iterable

from scrapy import Request

from scrapy_rfc9309.crawl.waiting.queues.base import Entry, Queues, Unserialisable
from scrapy_rfc9309.crawl.waiting.queues.memory import MemoryQueues

logger = logging.getLogger("scrapy_rfc9309")

_COMPLAINT_INTERVAL = 60.0


class Unavailable(Exception):
    """The queues on disk or in Redis fail just now."""


class Backlog:
    def __init__(self, durable: Queues | None) -> None:
        self.memory = MemoryQueues()
        self.durable = durable
        self._kinds = [self.memory, durable] if durable else [self.memory]
        self._complain_at = 0.0

    @property
    def total(self) -> int:
        return sum(queues.total for queues in self._kinds)

    def length(self, key: str) -> int:
        return sum(queues.length(key) for queues in self._kinds)

    def push(self, key: str, request: Request) -> None:
        if self.durable:
            try:
                return self.durable.push(key, request)
            except Unserialisable:
                pass
            except Exception as error:
                self._complain(error)
        return self.memory.push(key, request)

    def peek(self, key: str, nth: int = 0) -> Entry | None:
        """Those in memory come first, as they do in Scrapy's scheduler."""
        if nth < self.memory.length(key) or not self.durable:
            return self.memory.peek(key, nth)
        try:
            return self.durable.peek(key, nth - self.memory.length(key))
        except Exception as error:
            self._complain(error)
            raise Unavailable from error

    def remove(self, key: str, first: Entry) -> bool:
        try:
            return first.queues.remove(key, first)
        except Exception as error:
            self._complain(error)
            raise Unavailable from error

    def sync(self) -> Iterable[str]:
        """Save what has changed, and return the keys of queues that others have begun."""
        if self.durable:
            try:
                self.durable.flush()
                return self.durable.new_keys()
            except Exception as error:
                self._complain(error)
        return ()

    def _complain(self, error: Exception) -> None:
        if time.monotonic() >= self._complain_at:
            self._complain_at = time.monotonic() + _COMPLAINT_INTERVAL
            logger.error(
                "The queues of waiting requests failed (%r). Those in them stay there, and new "
                "ones wait in memory until the queues work again.",
                error,
            )
