"""What becomes of the requests that still wait when the crawl closes."""

import logging
from collections.abc import Collection, Iterator

from scrapy import Request

from scrapy_rfc9309.crawl.waiting.backlog import Backlog
from scrapy_rfc9309.crawl.waiting.queues.base import Queues
from scrapy_rfc9309.crawl.waiting.wrapped import Wrapped

logger = logging.getLogger("scrapy_rfc9309")

_WORTH_A_WORD = 10_000


def hand_back(
    keys: Collection[str], backlog: Backlog, wrapped: Wrapped, leave_durable: bool
) -> Iterator[tuple[Request, bool]]:
    """Offer the scheduler what would be lost otherwise. Yields each, and whether it was taken."""
    kinds: list[Queues] = [backlog.memory]
    if backlog.durable and not leave_durable:
        kinds.append(backlog.durable)
    if (count := sum(queues.total for queues in kinds)) >= _WORTH_A_WORD:
        logger.info("Putting away %d waiting requests, which takes a moment", count)
    is_working = True
    for request in (r for queues in kinds for key in keys for r in queues.drain(key)):
        try:
            is_taken = is_working and wrapped.take_back(request)
        except Exception as error:
            logger.error("Cannot hand waiting requests back to the scheduler: %r", error)
            is_taken = is_working = False
        yield request, is_taken
