"""How a page was answered, as far as that bears on when to ask its site again."""

from typing import NamedTuple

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
