"""For users' unit tests, in which no crawl runs and no robots.txt is fetched."""

import time
from collections.abc import Sequence

from scrapy import Request
from scrapy.http import Response

from scrapy_rfc9309.crawl.decisions import cases
from scrapy_rfc9309.origins.decision import Decision
from scrapy_rfc9309.origins.record import Fetch, record_after, version_of
from scrapy_rfc9309.origins.snapshot import Case, Snapshot
from scrapy_rfc9309.origins.urls import origin_of, without_credentials
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.robots.source import counted_bytes
from scrapy_rfc9309.usage.values import PURPOSES


def make_decision(
    robots_txt: str | bytes,
    page: str | Response,
    *,
    agent: str = "Scrapy",
    purpose: str | Sequence[str] = (),
) -> Decision:
    """The decision of a crawl that has just fetched this robots.txt.

    `page` is a URL or a response. A response keeps the decision, for `decision_of` and
    `permissions_of`, and gets a request if it has none. `purpose` is as in RFC9309_PURPOSE.
    """
    if not isinstance(page, (str, Response)):
        raise TypeError(f"The page is a URL or a Response, not {type(page).__name__}")
    url = page if isinstance(page, str) else page.url
    origin = origin_of(url)
    if origin is None:
        raise ValueError(f"Not a full http(s) URL: {without_credentials(url)!r}")
    purposes = (purpose,) if isinstance(purpose, str) else tuple(purpose)
    if not set(purposes) <= set(PURPOSES):
        raise ValueError(f"A purpose is one of {', '.join(PURPOSES)}, not {purpose!r}")

    body = counted_bytes(robots_txt)
    fetch = Fetch("fetched", time.time(), agent, status=200, version=version_of(body))
    snapshot = Snapshot(origin, "fresh", record_after(origin, None, fetch), RobotsTxt.parse(body))
    request = Request(url)  # which escapes the URL as a crawl would
    case = Case(request.url, agent, snapshot, purposes=purposes)
    if isinstance(page, Response):
        if page.request is None:
            page.request = request
        cases[page.request] = case
    return case.decide()
