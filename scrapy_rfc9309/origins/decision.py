"""The one account of why a URL may or may not be fetched, and of a skip."""

from dataclasses import dataclass
from typing import Literal

from scrapy_rfc9309.origins.policy import Basis, uses_copy
from scrapy_rfc9309.origins.record import Outcome, Record
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.urls import robots_url, without_credentials
from scrapy_rfc9309.robots import Verdict, product_token
from scrapy_rfc9309.usage.values import Statement

Cause = Literal[
    "disallowed",
    "unreachable",
    "refusing",  # given up, as the site went on refusing its pages
    "closed",  # the crawl ended while the request waited, and no queue could keep it
    "discarded",  # a download handler was redirected to it, so it was fetched and then thrown away
    "blocked",  # by RFC9309_SITES or `site block`
    "dry_run",  # no skip: what switching on would change
    "usage",  # not fetched, because the site refuses the crawl's purpose
    "usage_fetched",  # fetched, but the page refuses the purpose, so its items or file were dropped
    "nofollow",  # not fetched, because the page that links to it says so
    "failed",  # no skip: it was requested, and ended without a usable answer
    "recovered",  # no skip: it takes the place of a `failed` record, as the run got the page later
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """What robots.txt said of one URL, and on which fetch that rests."""

    url: str
    agent: str
    verdict: Verdict | None  # None while the origin is stopped
    basis: Basis
    robots_url: str
    outcome: Outcome | None = None  # None if the crawl closed before any fetch answered
    status: int | None = None
    error: str | None = None
    fetched_at: float | None = None
    version: str | None = None
    site: SiteRule | None = None  # the entry of RFC9309_SITES that covers the URL
    refusal: Statement | None = None  # what the site said against this use
    answer: str | None = None  # what a refusing site answered, or how a page failed: "HTTP 429"

    @property
    def allowed(self) -> bool:
        if self.refusal is not None:
            return False
        if self.basis == "site_rule":
            return self.site is not None and not self.site.block
        return self.verdict is not None and self.verdict.allowed

    def __bool__(self) -> bool:
        return self.allowed


def decide(
    url: str,
    agent: str,
    origin: str,
    record: Record | None,
    basis: Basis,
    verdict: Verdict | None,
    *,
    site: SiteRule | None = None,
) -> Decision:
    """Join a verdict with the fetch behind it: the copy in use, else the failed attempt."""
    fetch = None
    if record:
        fetch = record.last_good if uses_copy(basis) else record.last_attempt
    return Decision(
        url=without_credentials(url),
        agent=agent,
        verdict=verdict,
        basis=basis,
        robots_url=robots_url(origin),
        outcome=fetch.outcome if fetch else None,
        status=fetch.status if fetch else None,
        error=fetch.error if fetch else None,
        fetched_at=fetch.at if fetch else None,
        version=fetch.version if fetch else None,
        site=site,
    )


def cause_of(refused: Decision) -> Cause:
    """Why a request with this decision is not sent."""
    if refused.basis == "site_rule":
        return "blocked"
    if refused.refusal is not None:
        return "usage"
    return "unreachable" if refused.verdict is None else "disallowed"


@dataclass(frozen=True, slots=True)
class Skip:
    decision: Decision
    cause: Cause
    at: float
    spider: str
    referer: str | None = None
    requested_url: str | None = None  # the URL whose redirects led to the decision's
    dropped_anyway: bool = False  # if `dry_run`: Scrapy's own middleware dropped the request too
    dry_run_cause: Cause | None = None  # if `dry_run`: why we would not fetch or use it
    run: str = ""  # the id of the worker's run
    purpose: str = ""  # RFC9309_PURPOSE, if a statement refused it; several are joined by ", "
    tries: int = 0  # if `failed`: how often it was requested

    @property
    def origin(self) -> str:
        return self.decision.robots_url.removesuffix("/robots.txt")

    @property
    def crawler(self) -> str:
        return product_token(self.decision.agent)
