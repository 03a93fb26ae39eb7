"""How a page was answered, and a long refusal as the workers of a fleet share it."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from scrapy_rfc9309.origins.record import CLOCK_SKEW

# Shopify's limiter answers 430, and nginx's answers 503.
_TOO_FAST = (429, 430, 503)
_CDN_CANNOT_REACH_SITE = range(520, 531)


class Reply(NamedTuple):
    """How a page's download ended."""

    status: int | None  # None without a response
    retry_after: float | None = None
    challenge: str | None = None  # who sent it
    price: str | None = None  # of a 402

    @property
    def says_too_fast(self) -> bool:
        return self.status in _TOO_FAST or self.retry_after is not None

    @property
    def may_be_a_ban(self) -> bool:
        """Whether it is about this crawler, and not about the state of the server."""
        return self.says_too_fast and self.status != 503

    def is_failure(self, retried_statuses: frozenset[int]) -> bool:
        """Whether asking again later may give another answer."""
        if self.status is None or self.challenge or self.says_too_fast:
            return True
        return self.status in retried_statuses or self.status in _CDN_CANNOT_REACH_SITE

    @property
    def words(self) -> str:
        if self.status is None:
            return "no response"
        if self.challenge:
            return f"a challenge by {self.challenge} (HTTP {self.status})"
        if self.retry_after is not None and self.status != 429:
            return f"HTTP {self.status} with Retry-After"
        return f"HTTP {self.status}" + (f", crawler-price {self.price}" if self.price else "")


SERVED, NO_REPLY = Reply(200), Reply(None)


@dataclass(frozen=True, slots=True)
class Pause:
    """`denied`: the site bans the crawl with 401, 402 or 403. `over`: it serves again."""

    origin: str
    state: Literal["paused", "given_up", "denied", "over"]
    answer: str  # such as "HTTP 429" or "HTTP 402, crawler-price USD 0.01"
    since: float  # when the site began to refuse
    at: float  # the last change
    until: float = 0.0  # the end of the present pause
    pauses: int = 0  # how many failures came in a row
    asked_until: float = 0.0  # the end of the site's own Retry-After, which binds later runs too
    is_lifted: bool = False  # `site clear` has ended it, which overrules a Retry-After

    @property
    def status(self) -> int | None:
        found = re.search(r"HTTP (\d+)", self.answer)
        return int(found[1]) if found else None

    def changed(self, now: float, **changes: Any) -> "Pause":
        # The later change wins in the store, even if another worker's clock is ahead.
        at = self.at + 0.001 if now <= self.at < now + CLOCK_SKEW else now
        return replace(self, at=at, **changes)
