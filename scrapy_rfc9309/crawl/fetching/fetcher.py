"""One attempt to get an origin's robots.txt."""

import time
from dataclasses import replace

from scrapy import Request
from scrapy.exceptions import IgnoreRequest

from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.engine import Engine
from scrapy_rfc9309.crawl.fetching.client import Answer, Client
from scrapy_rfc9309.crawl.fetching.responses import result_of
from scrapy_rfc9309.origins.record import Fetch, Record, record_after
from scrapy_rfc9309.origins.urls import robots_url


class Fetcher:
    def __init__(self, engine: Engine, config: Config) -> None:
        self.client = Client(engine, config)
        self._engine = engine
        self._policy = config.policy

    async def fetch(
        self,
        origin: str,
        record: Record | None,
        cause: Request,
        agent: str,
        timeout: float | None = None,
    ) -> tuple[Fetch, bytes]:
        """Make one attempt, the way that `cause` would go. A failure is a result too."""
        answer = await self.client.get(robots_url(origin), cause, timeout)
        self._count(answer)
        fetch = result_of(answer, agent, time.time())

        if not fetch.good and self._policy.asks_whether_site_is_up(
            record_after(origin, record, fetch), fetch.at
        ):
            home = await self.client.get(f"{origin}/", cause, timeout, max_redirects=0)
            site_up = home.response is not None and 200 <= home.response.status < 400
            fetch = replace(fetch, site_up=site_up, at=time.time())
        return fetch, answer.body

    def _count(self, answer: Answer) -> None:
        stats = self._engine.stats
        stats.inc_value("robotstxt/request_count")
        if answer.response is not None:
            stats.inc_value("robotstxt/response_count")
            stats.inc_value(f"robotstxt/response_status_count/{answer.response.status}")
        elif not isinstance(answer.exception, IgnoreRequest):
            stats.inc_value(f"robotstxt/exception_count/{type(answer.exception)}")
