"""The regular log line on what requests are waiting for."""

import heapq
import logging
import time
from collections import Counter
from collections.abc import Collection

from scrapy import Spider

from scrapy_rfc9309.crawl.waiting.queues import Waiting
from scrapy_rfc9309.origins.messages import Wait
from scrapy_rfc9309.origins.wording import clock_time, failure, printable

logger = logging.getLogger("scrapy_rfc9309")

_ORIGINS_SHOWN = 5


def log_waiting(waiting: Collection[Waiting], spider: Spider | None) -> None:
    counts: Counter[str] = Counter()
    waits = {one.origin.name: one.wait for one in waiting}
    for one in waiting:
        counts[one.origin.name] += one.count
    if counts:
        most = heapq.nlargest(_ORIGINS_SHOWN, counts.items(), key=lambda item: item[1])
        logger.info(
            "Waiting on robots.txt: %d request(s) for %d origin(s)%s",
            counts.total(),
            len(counts),
            "".join(f"\n{n:>8}  {origin} {_waits_for(waits[origin], n)}" for origin, n in most),
            extra={"spider": spider},
        )


def _waits_for(wait: Wait, count: int) -> str:
    until = clock_time(max(wait.ends, time.time())) if wait.ends else "the crawl closes"
    if wait.gap:
        end = clock_time(time.time() + count * wait.gap)
        return f"has a Crawl-delay of {wait.gap:g} s; the last goes at about {end}"
    if wait.refusal:
        return f"asked for a pause ({printable(wait.refusal.answer)}), until {until}"
    if wait.file and wait.file.record and wait.reason != "fetch":
        return f"is stopped ({failure(wait.file.record.last_attempt)}); held until {until}"
    return {
        "fetch": "has not answered yet; the fetch ends within RFC9309_FETCH_TIMEOUT a hop",
        "files": "has earlier pages that still wait for their media files",
        "hold": f"is on hold by your rule, until {until}",
    }.get(wait.reason, "has refused pages, and is being asked whether it serves again")
