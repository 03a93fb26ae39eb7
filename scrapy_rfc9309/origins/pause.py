"""A long refusal by a site, as the workers of a fleet share it."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from scrapy_rfc9309.origins.record import CLOCK_SKEW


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
