"""What an origin's answers say about when to ask it next. It has no I/O and no clock.

1. "Too fast" widens the gap between the starts of requests (see gap.py).
2. Failures in a row double a pause, and one request goes at a time. A served page ends that.
   A Retry-After is the least pause, and nothing that the site serves ends it early.
3. After every fourth failure in a row, the last page that was served is asked for once more. If
   this witness is served again, the failures were the pages' own. One more witness is asked for
   before the origin is given up.
4. A try is free, and uses up no retry, if the site and not the page seems to be at fault.
"""

from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

from scrapy_rfc9309.origins.gap import Gap
from scrapy_rfc9309.origins.holding import Activity
from scrapy_rfc9309.origins.reply import SERVED, Reply
from scrapy_rfc9309.origins.ticket import Ticket

_FIRST_PAUSE = 0.25
_WITNESS_EVERY = 4
_TRIES_A_LIMITER_MAY_COST = 4
_FAILURES_THAT_WIDEN = 2  # more in a row are an outage or a ban, and say nothing of the rate
# So many pages are tried at a steady pace at a site that serves only its home page.
_FAILURES_AT_A_STEADY_PACE = 64


@dataclass(frozen=True, slots=True)
class Backoff:
    """The crawl's settings for the throttle."""

    first: float  # the first pause of an origin that has served nothing, and so shows no rate
    longest: float  # 0 turns the throttle off
    retried_statuses: frozenset[int] = frozenset({408, 429, 500, 502, 503, 504, 522, 524})


class Witness(NamedTuple):
    """Its URL and headers may hold a key, so it is never stored or logged."""

    url: str
    request: Any


class Throttle:
    __slots__ = (
        "_activity",
        "_are_pages_blamed",
        "_backoff",
        "_gap_before_failures",
        "_is_home_served",
        "_own_pause",
        "_served_at",
        "_witness_due",
        "asked_until",
        "failures",
        "gap",
        "last_failure",
        "paused_until",
        "reacted_at",
        "witness",
        "witnessed_at",
    )

    def __init__(self, backoff: Backoff, activity: Activity) -> None:
        self._backoff, self._activity = backoff, activity
        self.gap = self._gap_before_failures = Gap()
        self.failures = 0  # in a row
        self.last_failure = SERVED
        self.reacted_at = float("-inf")
        self.paused_until = 0.0  # by our own choice
        self.asked_until = 0.0  # by the site's Retry-After
        self.witness: Witness | None = None
        self.witnessed_at = float("-inf")  # when the last one was answered
        self._own_pause = 0.0  # the length of the last one
        self._served_at: float | None = None
        self._witness_due = _WITNESS_EVERY  # other workers' failures can make the count jump
        self._are_pages_blamed = False  # by the last witness, and no page was served since
        self._is_home_served = False  # while the other pages are refused

    @property
    def has_served(self) -> bool:
        return self._served_at is not None

    @property
    def is_probing(self) -> bool:
        """Whether one request goes at a time, to see if the site serves again."""
        return self._own_pause > 0

    @property
    def is_long_pause(self) -> bool:
        """Whether the site has stopped serving, as opposed to refusing a request now and then."""
        return self._own_pause > self._backoff.first

    @property
    def wants_witness(self) -> bool:
        return self.failures >= self._witness_due

    @property
    def is_first_witness(self) -> bool:
        """The first goes at once. Later ones wait as probes do, or a limiter would refuse all."""
        return self.failures <= _WITNESS_EVERY

    def served(self, now: float, witness: Witness | None = None) -> None:
        """`witness` is given if the page can be one."""
        last = self._served_at
        self.gap.note_served(now - last if last is not None and last > self.reacted_at else None)
        self._served_at, self._are_pages_blamed = now, False
        self._activity.has_served = True
        self.witness = witness or self.witness
        self.end_pause()

    def end_pause(self) -> None:
        self.failures, self._own_pause, self.paused_until = 0, 0.0, 0.0
        self._is_home_served, self._witness_due = False, _WITNESS_EVERY

    def is_free(self, ticket: Ticket, reply: Reply) -> bool:
        """Whether a failed try uses up no retry."""
        # The server may have acted on anything but a GET, unless it says that it did not.
        if ticket.method not in ("GET", "HEAD") and reply.status != 429:
            return False
        if self._are_pages_blamed or not (self.has_served or self._is_home_served):
            return False
        # A limiter refuses healthy pages at random, and may well hit the same one a few times.
        if reply.says_too_fast and ticket.retry_times < _TRIES_A_LIMITER_MAY_COST:
            return True
        return not self._is_own_fault(ticket)

    def _is_own_fault(self, ticket: Ticket) -> bool:
        """Whether the page has failed before, and the site has served another since."""
        if ticket.failed_at is None or self._served_at is None:
            return False
        return ticket.failed_at < self._served_at

    def failed(self, ticket: Ticket, reply: Reply, now: float) -> bool:
        """Returns whether that was news. A request that was already on the wire brings none."""
        self._heed_retry_after(reply, now)
        if ticket.sent_at < self.reacted_at:
            return False
        self._react(reply, now, is_retry=ticket.failed_at is not None)
        return True

    def witness_answered(self, reply: Reply | None, now: float) -> None:
        """`reply` is None if the witness could not be asked for."""
        self._witness_due, self.witnessed_at = self.failures + _WITNESS_EVERY, now
        self._are_pages_blamed = reply is None  # so they get Scrapy's tries, and no more
        if reply is None or not (self.failures or reply.retry_after):
            return
        if reply.is_failure(self._backoff.retried_statuses):
            self._is_home_served = False
            self._heed_retry_after(reply, now)
            self._react(reply if reply.status else self.last_failure, now, is_retry=True)
        elif self.witness is None and self.last_failure.may_be_a_ban:
            # The home page stood in, and a CDN may serve that through a ban. So the origin stays
            # paused, but the probes get through its queue, in case only the first pages are bad.
            self._is_home_served = True
            self._pause_for(self._own_pause, self.reacted_at)
        elif self.is_first_witness:  # a limiter would have refused it too
            self.gap = self._gap_before_failures
            self.served(now)
            self._are_pages_blamed = True
        else:
            self.served(now)

    def join_pause(self, failures: int, until: float, asked_until: float, now: float) -> None:
        """Another worker has met the failures."""
        latest = now + self._backoff.longest
        self.asked_until = max(self.asked_until, min(asked_until, latest))
        self.paused_until = max(self.paused_until, min(until, latest))
        self.failures, self.reacted_at = max(self.failures, failures), now
        self._own_pause = max(self._own_pause, self.paused_until - now, _FIRST_PAUSE)

    def _heed_retry_after(self, reply: Reply, now: float) -> None:
        if reply.retry_after:
            until = now + min(reply.retry_after, self._backoff.longest)
            self.asked_until = max(self.asked_until, until)

    def _react(self, reply: Reply, now: float, *, is_retry: bool) -> None:
        if not self.failures:
            self._gap_before_failures = copy(self.gap)
        self.failures += 1
        self.last_failure, self.reacted_at = reply, now
        is_about_rate = reply.says_too_fast and not self._are_pages_blamed
        if is_about_rate and self.failures <= _FAILURES_THAT_WIDEN:
            self.gap.widen(now, self._backoff.longest, is_costly=bool(reply.retry_after))

        if self._own_pause:
            # A few links to a site that serves none of them should not keep a good crawl waiting.
            is_side_link = is_retry and not self.has_served and self._activity.has_served
            self._pause_for(self._own_pause * (1 if is_side_link else 2), now)
        elif not self.has_served:
            # A site that says how long to wait is taken at its word, the first time.
            self._pause_for(_FIRST_PAUSE if reply.retry_after else self._backoff.first, now)
        elif self.failures > 1:
            self._pause_for(min(_FIRST_PAUSE, self._backoff.first), now)

    def _pause_for(self, seconds: float, since: float) -> None:
        if self._is_home_served and self.failures < _FAILURES_AT_A_STEADY_PACE:
            seconds = min(seconds, self._backoff.first)
        # Beyond `longest` it still counts as a long pause, but need not double without end.
        self._own_pause = min(seconds, 2 * max(self._backoff.longest, self._backoff.first))
        self.paused_until = since + min(seconds, self._backoff.longest)
