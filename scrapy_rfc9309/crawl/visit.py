"""A request, with all that bears on whether and when it may go."""

from dataclasses import dataclass

from scrapy import Request

from scrapy_rfc9309.crawl.fetching.cache import OriginState
from scrapy_rfc9309.origins.standing import Standing

# Marks a stand-in for a page to which a download handler was redirected. It has come already.
REDIRECTED_KEY = "_rfc9309_redirected_from"


@dataclass(slots=True)
class Visit:
    request: Request
    agent: str
    state: OriginState
    replayed_on: Standing | None = None

    @property
    def standing(self) -> Standing:
        return self.replayed_on or self.state.standing

    @property
    def redirected_from(self) -> str | None:
        return self.request.meta.get(REDIRECTED_KEY)

    @property
    def origin(self) -> str:
        return self.state.origin

    @property
    def key(self) -> str:
        """Names the requests that wait together. Queues on disk and in Redis store it."""
        return f"{self.state.origin} {self.state.crawler}"
