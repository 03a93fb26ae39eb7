"""Requests that still wait when the crawl closes: each is kept for a resume, or recorded."""

import logging
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from scrapy import Request
from scrapy.statscollectors import StatsCollector

from scrapy_rfc9309.crawl.gate.tickets import Tickets
from scrapy_rfc9309.crawl.queues.user_scheduler import UserScheduler
from scrapy_rfc9309.crawl.recording.skips import Skips
from scrapy_rfc9309.origins.urls import origin_of

logger = logging.getLogger("scrapy_rfc9309")

# Beyond these, only a count for each origin is recorded, so that Ctrl-C stays quick.
_MOST_RECORDED = 5000


def hand_back(
    requests: Iterable[Request], scheduler: UserScheduler, stats: StatsCollector
) -> list[Request]:
    """Returns those that no resume is known to find. An unknown scheduler may forget them."""
    is_working, lost = True, []
    for request in requests:
        try:
            is_taken = is_working and scheduler.take_back(request)
        except Exception as error:
            logger.error("Cannot hand waiting requests back to the scheduler: %r", error)
            is_taken = is_working = False
        if is_taken:
            stats.inc_value("robotstxt/requeued")
        if not (is_taken and scheduler.can_resume):
            lost.append(request)
    return lost


def record_as_closed(requests: list[Request], tickets: Tickets, skips: Skips) -> None:
    for request in requests[:_MOST_RECORDED]:
        ticket = tickets.in_queue(request, has_met_middlewares=True)
        if ticket and ticket.has_origin:
            skips.add(request, ticket.origin.case(ticket).decide(), "closed")
    unlisted: Counter[str | None] = Counter()
    for request in requests[_MOST_RECORDED:]:
        with suppress(ValueError):
            unlisted[origin_of(request.url)] += 1
    for origin, count in unlisted.items():
        if origin:
            skips.add_unlisted(origin, count)
