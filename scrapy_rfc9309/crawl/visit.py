"""A request, with all that bears on whether and when it may go."""

from dataclasses import dataclass

from scrapy import Request

from scrapy_rfc9309.crawl.engine import FETCH_KEY
from scrapy_rfc9309.crawl.fetching.cache import OriginState
from scrapy_rfc9309.origins.sites import SiteRule

# Marks a stand-in for a page to which a download handler was redirected. It has come already.
REDIRECTED_KEY = "_rfc9309_redirected_from"


@dataclass(slots=True)
class Visit:
    request: Request
    agent: str
    state: OriginState
    site: SiteRule | None

    @property
    def origin(self) -> str:
        return self.state.origin

    @property
    def key(self) -> str:
        """Names the requests that wait together. Queues on disk and in Redis store it."""
        return f"{self.state.origin} {self.state.crawler}"

    @property
    def is_blocked(self) -> bool:
        return self.site is not None and self.site.block

    @property
    def needs_robots_txt(self) -> bool:
        return self.site is None or (self.site.obey and not self.site.block)

    @property
    def is_our_own(self) -> bool:
        return FETCH_KEY in self.request.meta

    @property
    def redirected_from(self) -> str | None:
        return self.request.meta.get(REDIRECTED_KEY)
