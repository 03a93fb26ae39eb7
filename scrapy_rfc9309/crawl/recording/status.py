"""The regular log line on what requests are waiting for."""

import heapq
import logging
import time
from collections.abc import Collection
from operator import itemgetter

from scrapy import Spider

from scrapy_rfc9309.crawl.waiting.wait import Wait
from scrapy_rfc9309.origins.wording import clock_time, failure

logger = logging.getLogger("scrapy_rfc9309")

_ORIGINS_SHOWN = 5


def log_waiting(waits: Collection[tuple[Wait, int]], spider: Spider | None) -> None:
    if not waits:
        return
    rows = "".join(
        f"\n{count:>8}  {wait.state.origin} {_waits_for(wait, count)}"
        for wait, count in heapq.nlargest(_ORIGINS_SHOWN, waits, key=itemgetter(1))
    )
    logger.info(
        "Waiting on robots.txt: %d request(s) for %d origin(s)%s",
        sum(count for _, count in waits),
        len({wait.state.origin for wait, _ in waits}),
        rows,
        extra={"spider": spider},
    )


def _waits_for(wait: Wait, count: int) -> str:
    record = wait.state.snapshot.record
    if wait.reason == "pace":
        end = clock_time(time.time() + count * wait.gap)
        return f"has a Crawl-delay of {wait.gap:g} s; the last goes at about {end}"
    if wait.reason == "files":
        return "has earlier pages that still wait for their media files"
    if wait.reason == "pause":
        return f"asked for a pause, until {clock_time(max(wait.until, time.time()))}"
    if wait.reason == "fetch" or record is None:
        return "has not answered yet; the fetch ends within RFC9309_FETCH_TIMEOUT a hop"
    until = clock_time(wait.until) if wait.reason == "outage" else "the crawl closes"
    return f"is stopped ({failure(record.last_attempt)}); held until {until}"
