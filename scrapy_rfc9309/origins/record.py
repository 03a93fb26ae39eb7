"""What is known of an origin, and how each fetch changes it."""

from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Literal

from scrapy_rfc9309.robots import product_token

Outcome = Literal["fetched", "missing", "unreachable"]
# Why no whole response came. `dns` and `refused` are the site's own name and port, not a proxy's.
# `project`: the crawl's own code or machine is to blame, so it is no outage, and is never stored.
# `denied`: an answer about the asker, such as 403, left an unexpired copy in force. No outage.
Trouble = Literal[
    "dns", "refused", "tls", "timeout", "reset", "proxy", "project", "denied", "other"
]

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR

MIN_MAX_AGE = 10 * MINUTE
# The statuses by which a site says that it has no such file, whoever asks.
NOT_THERE = (404, 410)
# Two failures further apart than this prove no outage between them.
MAX_ATTEMPT_GAP = 8 * DAY
# How far ahead of our clock a time may lie, as another worker's may, and still be believed.
CLOCK_SKEW = MINUTE


def version_of(body: bytes) -> str:
    return blake2b(body, digest_size=8).hexdigest()


@dataclass(frozen=True, slots=True)
class Terms:
    """The settings of the policy under which a crawl ran.

    Stores leave out a value that equals its default here, so these defaults never change.
    """

    ttl: float = DAY
    outage_stop: float = 12 * HOUR
    last_good_ttl: float = 30 * DAY
    allow_without_copy: bool = False
    retry_delay: float = 5.0


@dataclass(frozen=True, slots=True)
class Fetch:
    """One attempt to get an origin's robots.txt."""

    outcome: Outcome
    at: float
    agent: str = ""
    status: int | None = None
    error: str | None = None
    version: str | None = None  # names the file's content; None unless `fetched`
    size: int | None = None
    redirected_to: str | None = None
    max_age: float | None = None
    retry_after: float | None = None
    site_up: bool = False  # `/` was asked along with it, and answered 2xx or 3xx
    trouble: Trouble | None = None
    terms: Terms | None = None
    challenge: str | None = None  # who put a challenge in the file's place, such as "Cloudflare"

    @property
    def crawler(self) -> str:
        """The name under which the result is kept; "" for all agents that name no crawler."""
        return product_token(self.agent)

    @property
    def good(self) -> bool:
        return self.outcome != "unreachable"

    @property
    def is_about_the_asker(self) -> bool:
        """Whether it allows everything, but may be due to our proxy, login or middleware."""
        is_denial = self.status is not None and self.status >= 400 and self.status not in NOT_THERE
        return self.good and (is_denial or self.challenge is not None or self.trouble == "project")

    @property
    def is_version(self) -> bool:
        """Whether it tells what the site's file holds, or that the site has none."""
        return self.good and not self.is_about_the_asker

    def differs_from(self, other: "Fetch") -> bool:
        if self.is_version != other.is_version:
            return True
        return (self.outcome, self.version) != (other.outcome, other.version)

    def expiry(self, ttl: float) -> float:
        # RFC 9309 2.4: cache headers count, but never beyond the TTL.
        if self.max_age is None:
            return self.at + ttl
        return self.at + min(ttl, max(self.max_age, MIN_MAX_AGE))

    def is_fresh(self, ttl: float, now: float) -> bool:
        return self.at - CLOCK_SKEW <= now < self.expiry(ttl)


@dataclass(frozen=True, slots=True)
class Record:
    origin: str
    last_attempt: Fetch
    last_good: Fetch | None
    unchanged_since: float  # when the content or the outcome last differed
    outage_since: float | None = None
    failures: int = 0  # in this outage

    @property
    def crawler(self) -> str:
        return self.last_attempt.crawler

    @property
    def is_challenged(self) -> bool:
        """Whether the last attempt met a challenge, and so left a known file in force."""
        return _outlives_challenge(self, self.last_attempt)

    def outage_goes_on(self, now: float) -> bool:
        """Whether a failure at `now` would belong to the outage on record."""
        return (
            self.outage_since is not None
            and self.last_attempt.trouble != "denied"
            and -CLOCK_SKEW <= now - self.last_attempt.at <= MAX_ATTEMPT_GAP
        )

    def is_older_than(self, fetch: Fetch, now: float) -> bool:
        """Whether `fetch` is news. A record from the future was made before a clock's reset."""
        return not fetch.at <= self.last_attempt.at <= now + CLOCK_SKEW


def as_it_counts(before: Record | None, fetch: Fetch) -> Fetch:
    """An answer about the asker says nothing of the rules, so it counts only if no copy does."""
    if before and _outlives_challenge(before, fetch):
        error = f"a challenge by {fetch.challenge} (HTTP {fetch.status})"
        return replace(fetch, outcome="unreachable", error=error, version=None, size=None)
    if not fetch.is_about_the_asker:
        return fetch
    copy = before.last_good if before else None
    if copy and copy.is_version and fetch.terms and copy.is_fresh(fetch.terms.ttl, fetch.at):
        trouble = fetch.trouble or "denied"
        return replace(fetch, outcome="unreachable", trouble=trouble, version=None, size=None)
    return replace(fetch, max_age=MIN_MAX_AGE)


def _outlives_challenge(record: Record, fetch: Fetch) -> bool:
    good = record.last_good
    if not (fetch.challenge and good and good.version and not good.challenge):
        return False
    return fetch.at - good.at <= (fetch.terms or Terms()).last_good_ttl


def record_after(origin: str, before: Record | None, fetch: Fetch) -> Record:
    fetch = as_it_counts(before, fetch)
    last_good = before.last_good if before else None
    unchanged_since = fetch.at
    if before and not fetch.differs_from(before.last_attempt):
        unchanged_since = before.unchanged_since
    if before and fetch.terms is None and before.last_attempt.terms:
        # A command's fetch does not change how the crawls are set up.
        fetch = replace(fetch, terms=before.last_attempt.terms)

    if fetch.good:
        return Record(origin, fetch, fetch, unchanged_since)
    if before and before.outage_goes_on(fetch.at):
        return Record(
            origin, fetch, last_good, unchanged_since, before.outage_since, before.failures + 1
        )
    return Record(origin, fetch, last_good, unchanged_since, outage_since=fetch.at, failures=1)
