"""An origin's well-known files, robots.txt and tdmrep.json, as one process knows them."""

from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import CLOCK_SKEW, Record, record_after
from scrapy_rfc9309.origins.snapshot import Case, Snapshot
from scrapy_rfc9309.robots import CrawlDelay, RobotsTxt

T = TypeVar("T")
Name = Literal["robots.txt", "tdmrep.json"]

# So that a running crawl notices what another process has stored.
STORE_READ_INTERVAL = 30.0
# However short the TTL or the retry delay, those who waited for an answer get to use it.
_MIN_VALIDITY = 0.1


@dataclass(slots=True, eq=False)
class File(Generic[T]):
    name: Name
    content: T  # of the last good result
    record: Record | None = None
    # Between these times no fetch is due, and the store need not be read again.
    valid_from: float = 0.0
    valid_until: float = 0.0
    is_coming: bool = False  # a GetFile is running
    was_looked_up: bool = False
    was_attempted: bool = False  # by this process, or by another while this one waited

    def is_current(self, now: float) -> bool:
        return self.valid_from <= now < self.valid_until

    def settle(self, policy: Policy, as_of: float, now: float) -> None:
        assert self.record
        until = min(policy.next_attempt(self.record, as_of), now + STORE_READ_INTERVAL)
        until = min(until, policy.next_phase(self.record, as_of) or until)
        self.valid_from, self.valid_until = now, max(until, now + _MIN_VALIDITY)
        self.was_attempted = True


@dataclass(slots=True)
class Outage:
    """One in which this crawl holds requests."""

    began: float | None  # tells it from the origin's next one
    held_since: float
    is_given_up: bool = False


@dataclass(slots=True, eq=False)
class Files:
    """What one crawler knows of an origin."""

    snapshot: Snapshot  # of `robots`, as last settled
    robots: File[RobotsTxt]
    tdmrep: File[Any] | None  # None if the crawl has no use for it
    tdmrep_until: float = 0.0  # its expiry, once a page has followed it
    delay: CrawlDelay | None = None
    outage: Outage | None = None
    # A request of each proxy that waits, so that one bad proxy does not fail every retry.
    routes: dict[str | None, Any] = field(default_factory=dict)
    # Of the requests at the head of a queue, which are asked about again and again.
    cases: dict[tuple[str, str], Case] = field(default_factory=dict)


class GetFile(NamedTuple):
    """The action: bring a file up to date, from the store if that will do, else from the site."""

    name: Name
    crawler: str
    agent: str
    cause: Any  # the request on which a fetch is modelled
    known: Record | None
    policy: Policy
    attempt_since: float | None = None  # an earlier failure does not count as the last attempt
    is_offline: bool = False  # only the store may be asked

    def is_due(self, record: Record | None, now: float) -> bool:
        if self.is_offline:
            return False
        if record is None or self.policy.next_attempt(record, now) <= now:
            return True
        if self.policy.is_left_by_earlier_crawl(record, now):
            return True
        return (
            self.attempt_since is not None
            and record.last_attempt.at < self.attempt_since
            and self.policy.basis(record, now) == "stopped"
        )


def newer(ours: Record | None, stored: Record | None, now: float) -> Record | None:
    """Choose between the record in memory and the one in the store."""
    stored = _as_others_may_use(stored)
    if ours is None or stored is None:
        return ours or stored
    theirs = stored.last_attempt
    if theirs == ours.last_attempt:
        return ours if ours.last_good else stored
    if theirs.at > now + CLOCK_SKEW or not ours.is_older_than(theirs, now):
        return ours
    if ours.last_good and not stored.last_good:  # the store has lost its data
        return record_after(ours.origin, ours, theirs)
    return stored


def _as_others_may_use(stored: Record | None) -> Record | None:
    """An answer that may be about the asker counts only for that crawl, which has it in memory."""
    if stored is None or stored.last_good is None or not stored.last_good.is_about_the_asker:
        return stored
    return None if stored.last_attempt.good else replace(stored, last_good=None)
