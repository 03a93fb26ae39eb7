"""What a record means at a given time.

    good result younger than the TTL                        fresh
    the project's own trouble                               stopped
    a challenge in place of a known file, for 30 days       last_good
    unreachable, first 12 hours                             stopped
    then for 30 days, with a last good result               last_good
      ... with none, if allowed without a copy              no_rules
    after those 30 days, if the site itself is up           no_rules
    anything else                                           stopped

RFC 9309 2.3.1.4 stops on an unreachable file; resuming later is Google's timeline.
"""

from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from scrapy_rfc9309.origins.record import (
    DAY,
    HOUR,
    MIN_MAX_AGE,
    MINUTE,
    Fetch,
    Record,
    Terms,
)

# `site_rule`: RFC9309_SITES blocks or exempts the site, and robots.txt is not asked.
Basis = Literal["fresh", "stopped", "last_good", "no_rules", "site_rule"]

MAX_RETRY_DELAY = 30 * MINUTE


def uses_copy(basis: Basis) -> bool:
    return basis in ("fresh", "last_good")


@dataclass(frozen=True, slots=True)
class Policy:
    ttl: float = DAY
    outage_stop: float = 12 * HOUR
    last_good_ttl: float = 30 * DAY
    allow_without_copy: bool = False
    retry_delay: float = 5.0
    crawl_began: float | None = field(default=None, compare=False)

    @property
    def terms(self) -> Terms:
        return Terms(
            self.ttl,
            self.outage_stop,
            self.last_good_ttl,
            self.allow_without_copy,
            self.retry_delay,
        )

    def as_recorded(self, record: Record) -> "Policy":
        """The policy of the crawl that last fetched, or this one if the record does not say."""
        terms = record.last_attempt.terms
        return self if terms is None or terms == self.terms else replace(self, **asdict(terms))

    def basis(self, record: Record, now: float) -> Basis:
        if self._is_fresh(record.last_good, now):
            return "fresh"
        if record.outage_since is None or not record.outage_goes_on(now):
            return "stopped"
        if record.last_attempt.trouble == "project":  # no outage, so time does not lift the stop
            return "stopped"
        if record.is_challenged:
            return "last_good"
        if now < record.outage_since + self.outage_stop:
            return "stopped"
        if self.asks_whether_site_is_up(record, now):
            return "no_rules" if record.last_attempt.site_up else "stopped"
        good = record.last_good
        if good and good.is_version and record.outage_since - good.at <= self.last_good_ttl:
            return "last_good"
        return "no_rules" if self.allow_without_copy else "stopped"

    def asks_whether_site_is_up(self, record: Record, now: float) -> bool:
        since = record.outage_since
        return since is not None and now >= since + self.outage_stop + self.last_good_ttl

    def next_attempt(self, record: Record, now: float) -> float:
        """When to fetch again. A fetch is due if that is not after `now`."""
        if record.last_good and self._is_fresh(record.last_good, now):
            return self.expiry(record.last_good)
        if not record.outage_goes_on(now):
            return now
        if record.is_challenged:
            return record.last_attempt.at + min(MIN_MAX_AGE, self.ttl)
        back_off: float = self.retry_delay * 2 ** min(record.failures - 1, 64)
        wait = max(back_off, record.last_attempt.retry_after or 0.0)
        return record.last_attempt.at + min(wait, MAX_RETRY_DELAY)

    def is_left_by_earlier_crawl(self, record: Record, now: float) -> bool:
        """Whether the copy is over 10 minutes old, and nobody has asked since this crawl began."""
        if self.crawl_began is None or record.last_good is None:
            return False
        is_recent = now - record.last_good.at < MIN_MAX_AGE
        return record.last_attempt.at < self.crawl_began and not is_recent

    def next_phase(self, record: Record, now: float) -> float | None:
        """When the outage passes its next boundary, if one lies ahead."""
        if record.outage_since is None:
            return None
        stop_ends = record.outage_since + self.outage_stop
        return next((end for end in (stop_ends, stop_ends + self.last_good_ttl) if end > now), None)

    def expiry(self, good: Fetch) -> float:
        return good.expiry(self.ttl)

    def _is_fresh(self, good: Fetch | None, now: float) -> bool:
        return good is not None and good.is_fresh(self.ttl, now)
