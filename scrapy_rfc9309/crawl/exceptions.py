"""What an errback receives for a request that was refused."""

from collections.abc import Callable
from typing import Any

from scrapy.exceptions import IgnoreRequest

from scrapy_rfc9309.origins.decision import Cause, Decision
from scrapy_rfc9309.origins.wording import (
    deciding_line,
    failure,
    printable,
    site_grounds,
    statement_grounds,
)

SCRAPYS_WORDS = "Forbidden by robots.txt"


class SkipError(IgnoreRequest):
    def __init__(self, decision: Decision, message: str) -> None:
        super().__init__(message)
        self.decision = decision

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.decision,)


class RobotsDisallowed(SkipError):
    """A rule forbids the URL."""

    def __init__(self, decision: Decision) -> None:
        line = "" if decision.verdict is None else f", by {deciding_line(decision.verdict)}"
        # It begins with Scrapy's words, for errbacks that look for them.
        super().__init__(decision, f"{SCRAPYS_WORDS}: {printable(decision.url)}{line}")


class RobotsUnreachable(SkipError):
    """The origin is stopped, and its requests were given up."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision, f"{decision.robots_url} is unreachable ({failure(decision)})")


class SiteRefusing(SkipError):
    """The site went on refusing its pages, and its requests were given up."""

    def __init__(self, decision: Decision) -> None:
        origin = decision.robots_url.removesuffix("/robots.txt")
        super().__init__(
            decision, f"{origin} goes on refusing ({printable(decision.answer or '')})"
        )


class SiteBlocked(SkipError):
    """RFC9309_SITES blocks the site."""

    def __init__(self, decision: Decision) -> None:
        assert decision.site
        super().__init__(decision, f"{printable(decision.url)}: {site_grounds(decision.site)}")


class UsageRefused(SkipError):
    """The site refuses the use of this URL for the crawl's purpose."""

    def __init__(self, decision: Decision) -> None:
        assert decision.refusal is not None
        said = statement_grounds(decision.refusal)
        super().__init__(
            decision, f"The site refuses this use of {printable(decision.url)}: {said}"
        )


def refusal_for(cause: Cause, decision: Decision) -> IgnoreRequest:
    kinds: dict[Cause, Callable[[Decision], IgnoreRequest]] = {
        "unreachable": RobotsUnreachable,
        "refusing": SiteRefusing,
        "blocked": SiteBlocked,
        "usage": UsageRefused,
    }
    return kinds.get(cause, RobotsDisallowed)(decision)
