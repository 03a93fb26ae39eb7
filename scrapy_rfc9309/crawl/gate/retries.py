"""Retries stay Scrapy's. This tells it which tries were free, and adds what it does not retry."""

import time

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.http import Response
from scrapy.settings import default_settings
from scrapy.utils.misc import load_object

from scrapy_rfc9309.crawl.fetching.headers import reply_of
from scrapy_rfc9309.crawl.fetching.trouble import is_cut_by_crawl
from scrapy_rfc9309.crawl.scrapy_private.components import keep_out_of_http_cache
from scrapy_rfc9309.origins.reply import NO_REPLY, SERVED, Reply
from scrapy_rfc9309.origins.ticket import Ticket

# When the request last failed, and whether a try has used up a retry. A retry is a new request,
# perhaps for another worker or a resumed job, so this has to travel in its meta.
_FAILED_KEY = "_rfc9309_failed"


class Retries:
    def __init__(self, crawler: Crawler, *, is_dry_run: bool) -> None:
        settings = crawler.settings
        self._crawler, self._is_dry_run = crawler, is_dry_run
        self._is_enabled = settings.getbool("RETRY_ENABLED")
        self._retry_times = settings.getint("RETRY_TIMES")
        self._exceptions = tuple(map(load_object, settings.getlist("RETRY_EXCEPTIONS")))
        # Scrapy retries these, or else the user has taken them off its list.
        known = [*settings.getlist("RETRY_HTTP_CODES"), *default_settings.RETRY_HTTP_CODES]
        self._statuses_of_scrapy = set(map(int, known))

    def reply_for(self, error: Exception) -> Reply | None:
        """What a download's exception says of the site, if anything."""
        if is_cut_by_crawl(error):
            return SERVED
        return NO_REPLY if isinstance(error, self._exceptions) else None

    def read_earlier_tries(self, ticket: Ticket) -> None:
        ticket.retry_times = ticket.request.meta.get("retry_times", 0)
        if earlier := ticket.request.meta.get(_FAILED_KEY):
            ticket.failed_at, ticket.was_charged = earlier

    def note_failure(self, ticket: Ticket, reply: Reply) -> None:
        """At the wire, before the HTTP cache and Scrapy's retry middleware see the answer."""
        if self._is_dry_run:
            return
        request, meta = ticket.request, ticket.request.meta
        meta[_FAILED_KEY] = time.time(), ticket.was_charged or not ticket.is_try_free
        allowed = meta.get("max_retry_times", self._retry_times)
        if ticket.is_try_free and allowed:
            meta["max_retry_times"] = allowed + 1
        # The cache would answer every retry with this failure. If it has a stale copy, it may
        # serve that instead, and then the choice is left to it.
        if reply.status and "cached_response" not in meta:
            keep_out_of_http_cache(request)

    def retry(self, ticket: Ticket, response: Response) -> Request | None:
        """After the other middlewares, for a failure that Scrapy does not know, such as a 430."""
        request, spider = ticket.request, self._crawler.spider
        if self._is_dry_run or not self._is_enabled or request.meta.get("dont_retry"):
            return None
        if response.status in self._statuses_of_scrapy or request.method not in ("GET", "HEAD"):
            return None
        reply = reply_of(response)
        if reply is SERVED or spider is None:  # a middleware has got the page by another route
            return None
        return get_retry_request(
            request, spider=spider, reason=f"{response.status} from a busy site"
        )


def forget_failures(request: Request) -> None:
    request.meta.pop(_FAILED_KEY, None)
