"""One attempt to get one of an origin's well-known files, or its home page."""

import time
from contextlib import suppress
from dataclasses import replace

from scrapy import Request
from scrapy.exceptions import IgnoreRequest

from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.exceptions import RobotsUnreachable, SiteRefusing
from scrapy_rfc9309.crawl.fetching.client import Answer, Client
from scrapy_rfc9309.crawl.fetching.headers import reply_of
from scrapy_rfc9309.crawl.fetching.responses import result_of
from scrapy_rfc9309.crawl.private.engine import Abandoned, Engine
from scrapy_rfc9309.origins.record import MIN_MAX_AGE, Fetch, Record, as_it_counts, record_after
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.usage.tdmrep import TDMREP_PATH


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
        known: RobotsTxt | None = None,
    ) -> tuple[Fetch, bytes]:
        """Make one attempt, the way that `cause` would go. A failure is a result too.

        `known` is the file that `record` last had, if it is at hand.
        """
        answer = await self.client.get(robots_url(origin), cause, timeout)
        self._count(answer)
        fetch = replace(result_of(answer, agent, time.time()), terms=self._policy.terms)
        fetch = as_it_counts(record, fetch)
        good = record.last_good if record else None
        if good and good.version and fetch.version and fetch.version != good.version:
            is_new_html = _is_html(RobotsTxt.parse(answer.body)) and not (known and _is_html(known))
            if is_new_html or fetch.status == 202:  # often a bot check that does not say so
                fetch = replace(fetch, max_age=MIN_MAX_AGE)

        if not fetch.good and self._policy.asks_whether_site_is_up(
            record_after(origin, record, fetch), fetch.at
        ):
            home = await self.client.get(f"{origin}/", cause, timeout, max_redirects=0)
            site_up = home.response is not None and 200 <= home.response.status < 400
            fetch = replace(fetch, site_up=site_up, at=time.time())
        return fetch, answer.body

    async def fetch_tdmrep(self, origin: str, cause: Request, agent: str) -> tuple[Fetch, bytes]:
        """It passes our middleware as a page does, and so keeps to robots.txt and to the pace."""
        answer = await self.client.get(origin + TDMREP_PATH, cause, obeying=True)
        is_unasked = isinstance(answer.exception, RobotsUnreachable | SiteRefusing)
        if is_unasked and not answer.redirected_to:  # no failure, so pages must not go without it
            raise Abandoned
        fetch = result_of(answer, agent, time.time())
        if fetch.challenge:
            fetch = replace(fetch, outcome="unreachable", version=None)
        self._engine.stats.inc_value("robotstxt/usage/tdmrep_count")
        if not fetch.good:
            self._engine.stats.inc_value("robotstxt/usage/tdmrep_failed")
        return fetch, answer.body

    async def serves_home(self, origin: str, cause: Request) -> bool:
        with suppress(Abandoned):
            home = await self.client.get(f"{origin}/", cause, max_redirects=0, obeying=True)
            return home.response is not None and reply_of(home.response).kind in (
                "served",
                "denied",
            )
        return False

    def _count(self, answer: Answer) -> None:
        stats = self._engine.stats
        stats.inc_value("robotstxt/request_count")
        if answer.response is not None:
            stats.inc_value("robotstxt/response_count")
            stats.inc_value(f"robotstxt/response_status_count/{answer.response.status}")
        elif not isinstance(answer.exception, IgnoreRequest):
            stats.inc_value(f"robotstxt/exception_count/{type(answer.exception)}")


def _is_html(file: RobotsTxt) -> bool:
    oddity = file.oddity("")
    return oddity is not None and oddity.code == "html"
