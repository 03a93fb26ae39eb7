"""What requests are waiting for: the regular log line, and the same for the store."""

import heapq
import logging
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from scrapy import Spider

from scrapy_rfc9309 import runs
from scrapy_rfc9309.crawl.queues.origin_queues import Waiting
from scrapy_rfc9309.origins.messages import Wait
from scrapy_rfc9309.origins.wording import clock_time, failure, printable, rate_in_words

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
            "Waiting: %d request(s) for %d origin(s)%s",
            counts.total(),
            len(counts),
            "".join(f"\n{n:>8}  {origin} {_waits_for(waits[origin], n)}" for origin, n in most),
            extra={"spider": spider},
        )


def _waits_for(wait: Wait, count: int) -> str:
    until = clock_time(max(wait.ends, time.time())) if wait.ends else "the crawl closes"
    if wait.gap:
        pace = f"has a Crawl-delay of {wait.gap:g} s"
        if wait.answer:
            pace = f"is slowed to {rate_in_words(1 / wait.gap)} ({printable(wait.answer)})"
        return f"{pace}; the last goes at about {clock_time(time.time() + count * wait.gap)}"
    if wait.answer and wait.ends > time.time():
        return f"is paused ({printable(wait.answer)}), until {until}"
    if wait.file and wait.file.record and wait.reason != "fetch":
        return f"is stopped ({failure(wait.file.record.last_attempt)}); held until {until}"
    return {
        "fetch": "has not answered yet; the fetch ends within RFC9309_FETCH_TIMEOUT a hop",
        "files": "has earlier pages that still wait for their media files",
        "hold": f"is on hold by your rule, until {until}",
    }.get(wait.reason, "has refused pages, and is being asked whether it serves again")


def longest_queues(waiting: Collection[Waiting], crawler: str) -> tuple[runs.Waiting, ...]:
    """As a run records them. An origin may have requests in several queues."""
    found: dict[str, runs.Waiting] = {}
    for one in heapq.nlargest(2 * runs.ORIGINS_KEPT, waiting, key=_importance):
        name, wait = one.origin.name, one.wait
        gap = wait.gap or one.origin.delay(crawler)
        so_far = found.get(name) or runs.Waiting(name, _reason(wait), 0, 0, wait.ends or None, gap)
        if one.is_shared:
            found[name] = replace(so_far, shared=so_far.shared + one.count)
        else:
            found[name] = replace(so_far, own=so_far.own + one.count)
    return tuple(found.values())[: runs.ORIGINS_KEPT]


def _importance(waiting: Waiting) -> tuple[bool, bool, int]:
    """A site that has stopped matters more than a long queue that moves, and a pause most."""
    wait = waiting.wait
    return wait.reason == "pause", wait.reason in ("outage", "resume", "hold"), waiting.count


def _reason(wait: Wait) -> str:
    if wait.answer:
        states = {"resume": "given up", "pause": "paused"}
        return f"{states.get(wait.reason, 'slowed' if wait.gap else 'probing')}: {wait.answer}"
    if wait.file and wait.file.record and wait.reason != "fetch":
        return f"robots.txt is unreachable: {failure(wait.file.record.last_attempt)}"
    if wait.file:
        return f"fetching {wait.file.name}"
    reasons = {"hold": "held", "files": "its pages wait for their media files"}
    return reasons.get(wait.reason, "paced")
