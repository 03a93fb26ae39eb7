"""Spacing an origin's requests: one is released for each gap, and one at a time takes the turn."""

from dataclasses import dataclass
from enum import Enum, auto

from scrapy_rfc9309.origins.ticket import Ticket

# How long a request may take to the wire before the next is released, if they go one at a time.
_TIME_TO_THE_WIRE = 0.5
# How long a lease that no request uses is kept. A busy crawl comes for it with its next free slot.
_UNUSED_LEASE, _UNUSED_LEASE_IF_BUSY = 0.5, 10.0


@dataclass(slots=True)
class Release:
    """The last request to be let past our middleware.

    Spacing those keeps the others in their queue. It is also all that paces a middleware which
    downloads pages by itself, as its requests never come to the wire.
    """

    at: float = float("-inf")
    on_its_way: Ticket | None = None  # until it is at the wire, or has ended

    def next_at(self, gap: float, now: float, *, is_one_at_a_time: bool) -> float:
        if self.at > now:  # the clock was set back
            return now
        if is_one_at_a_time and self.on_its_way:
            return self.at + max(gap, _TIME_TO_THE_WIRE)
        return self.at + gap


class Lease(Enum):
    FREE = auto()
    CLAIMING = auto()
    OURS = auto()


@dataclass(slots=True)
class Turn:
    """The right to be the one request on the wire. A fleet hands it on as a lease in the store."""

    holder: Ticket | None = None
    last_ended: float = float("-inf")
    lease: Lease = Lease.FREE
    leased_from: float = 0.0
    delay: float = 0.0  # under which the lease was claimed
    not_before: float = 0.0  # what the store said of other workers' turns

    def due(self, delay: float, now: float) -> float:
        """Worked out anew each time, so that a delay that was lowered counts at once."""
        if self.last_ended > now:  # the clock was set back
            return now
        if delay < self.delay and self.lease is not Lease.OURS:  # the store spoke of the longer one
            return self.last_ended + delay
        return max(self.last_ended + delay, self.not_before)

    def is_unused(self, now: float, *, is_crawl_busy: bool) -> bool:
        """Whether the lease is ours, and no request has come for it in time."""
        lasts = _UNUSED_LEASE_IF_BUSY if is_crawl_busy else _UNUSED_LEASE
        return self.lease is Lease.OURS and self.holder is None and now > self.leased_from + lasts
