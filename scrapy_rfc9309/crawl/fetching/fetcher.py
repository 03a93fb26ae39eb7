"""One attempt to get one of an origin's well-known files, or its home page."""

import time
from dataclasses import replace

from scrapy import Request
from scrapy.exceptions import IgnoreRequest

from scrapy_rfc9309.crawl.exceptions import RobotsUnreachable, SiteRefusing
from scrapy_rfc9309.crawl.fetching.client import MAX_REDIRECTS, Answer, Client
from scrapy_rfc9309.crawl.fetching.headers import reply_of
from scrapy_rfc9309.crawl.fetching.responses import result_of
from scrapy_rfc9309.crawl.scrapy_private.downloads import Abandoned
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.origins.record import MIN_MAX_AGE, Fetch, Record, as_it_counts, record_after
from scrapy_rfc9309.origins.reply import NO_REPLY, Reply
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

        is_outage = not fetch.good and fetch.trouble not in ("project", "denied")
        if is_outage and self._policy.asks_whether_site_is_up(
            record_after(origin, record, fetch), fetch.at
        ):
            home = await self.client.get(
                f"{origin}/", cause, timeout, max_redirects=0, is_file=False
            )
            site_up = home.response is not None and 200 <= home.response.status < 400
            fetch = replace(fetch, site_up=site_up, at=time.time())
        return fetch, answer.body

    async def fetch_tdmrep(self, origin: str, cause: Request, agent: str) -> tuple[Fetch, bytes]:
        answer = await self._get_as_a_page(origin + TDMREP_PATH, cause, is_file=True)
        fetch = replace(result_of(answer, agent, time.time()), terms=self._policy.terms)
        if fetch.challenge:
            fetch = replace(fetch, outcome="unreachable", version=None)
        self._engine.stats.inc_value("robotstxt/usage/tdmrep_count")
        if not fetch.good:
            self._engine.stats.inc_value("robotstxt/usage/tdmrep_failed")
        return fetch, answer.body

    async def ask_page(self, url: str, like: Request) -> Reply | None:
        """How the site answers a page that no spider will see. It travels as `like` does.

        None if the project kept it from the site, as a middleware that drops known URLs does.
        """
        answer = await self._get_as_a_page(url, like, is_file=False)
        if answer.response is not None:
            return reply_of(answer.response)
        return None if answer.trouble == "project" else NO_REPLY

    async def _get_as_a_page(self, url: str, cause: Request, *, is_file: bool) -> Answer:
        """It keeps to robots.txt and to the pace. Raises Abandoned if the site was not asked."""
        redirects = MAX_REDIRECTS if is_file else 0
        answer = await self.client.get(url, cause, None, redirects, obeying=True, is_file=is_file)
        is_unasked = isinstance(answer.exception, RobotsUnreachable | SiteRefusing)
        if is_unasked and not answer.redirected_to:
            raise Abandoned
        return answer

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
