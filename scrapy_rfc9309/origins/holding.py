"""How long the requests of a stopped origin are held, and what becomes of them then."""

from dataclasses import dataclass
from typing import Literal

from scrapy_rfc9309.origins.record import DAY, MINUTE, Record

# `keep`: leave the requests in a queue that outlives the crawl.
Step = Literal["hold", "last_attempt", "keep", "give_up"]

_LONGEST_HOLD = DAY


@dataclass(frozen=True, slots=True)
class Activity:
    """What the rest of the crawl has been doing."""

    last_busy: float = 0.0  # when it last had a page to download or to pace
    has_pages: bool = False


@dataclass(frozen=True, slots=True)
class HoldPolicy:
    timeout: float = 5 * MINUTE
    # For an origin that never answered, and whose name or port does not exist.
    dead_timeout: float = 30.0

    def deadline(self, record: Record, since: float, activity: Activity) -> float:
        """When to give up requests that have been held from `since` on."""
        if record.last_good:  # the site exists, and holding costs nothing while there is work
            return min(max(since, activity.last_busy) + self.timeout, since + _LONGEST_HOLD)
        attempt = record.last_attempt
        is_dead = attempt.trouble in ("dns", "refused") and not attempt.redirected_to
        return since + (self.dead_timeout if is_dead else self.timeout)

    def next_step(
        self, record: Record, since: float, activity: Activity, now: float, *, can_keep: bool
    ) -> Step:
        if not self.timeout:
            return "give_up"
        deadline = self.deadline(record, since, activity)
        if now < deadline:
            return "hold"
        if record.last_attempt.at < deadline:
            return "last_attempt"
        return "keep" if can_keep and self._ends_the_crawl(record, activity, now) else "give_up"

    def _ends_the_crawl(self, record: Record, activity: Activity, now: float) -> bool:
        """Whether this outage is all that is left, rather than one dead link among many."""
        if record.last_good:
            return now - activity.last_busy >= min(self.timeout, MINUTE)
        return not activity.has_pages
