"""While its site refuses, a page does not use up its retries."""

import time
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.settings import default_settings

from scrapy_rfc9309.crawl.fetching.headers import reply_of
from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.scrapy_private.components import keep_out_of_http_cache
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.origins.machine import Origin
from scrapy_rfc9309.origins.messages import Ask, Recovered
from scrapy_rfc9309.origins.pause import Reply

# A page that fails twice, or as the probe, goes behind all others, in case the fault is its own.
_TO_THE_BACK = 1_000_000
_SET_BACK_KEY = "_rfc9309_set_back"
_MOST_SET_BACKS = 8  # with fewer, a rate limiter costs files that it would have served


class Retries:
    def __init__(self, crawler: Crawler, config: Config, driver: Driver) -> None:
        self._crawler, self._driver, settings = crawler, driver, crawler.settings
        self._spares_pages = bool(config.max_backoff) and not config.dry_run
        self._retries = settings.getbool("RETRY_ENABLED")
        self._retried = {None, *map(int, settings.getlist("RETRY_HTTP_CODES"))}
        # What failed on the wire, and whether its retry is ours to make.
        self._failed: WeakKeyDictionary[Request, tuple[Origin, bool]] = WeakKeyDictionary()

    def spare(self, ask: Ask, reply: Reply, *, is_probe: bool) -> None:
        """At the wire, before Scrapy's retry middleware sees the answer."""
        if not self._spares_pages or ask.is_own or reply.kind in ("served", "denied"):
            return
        request, pages, now = ask.request, ask.origin.pages, time.time()
        is_retried, is_ours = reply.status in self._retried, False
        if reply.status and not pages.is_vouched_for(now):
            keep_out_of_http_cache(request)
            is_new_to_scrapy = reply.status not in default_settings.RETRY_HTTP_CODES
            is_ours = is_new_to_scrapy and not is_retried and request.method in ("GET", "HEAD")
        if reply.kind == "failing":
            self._failed[request] = ask.origin, is_ours
        # A spider that retries by itself keeps its own count.
        is_retried = (is_retried or is_ours) and self._may_retry(request)
        # A short queue has no back, so one bad page would pause the site again and again.
        set_backs = request.meta.get(_SET_BACK_KEY, 0) // _TO_THE_BACK
        is_at_fault = set_backs >= _MOST_SET_BACKS and not is_probe
        has_retried = is_retried and request.meta.get("retry_times")
        if is_spared := has_retried and pages.holds_back(now) and not is_at_fault:
            request.meta["retry_times"] -= 1
        if is_probe or (is_spared and request.callback is not NO_CALLBACK):
            request.priority -= _TO_THE_BACK
            request.meta[_SET_BACK_KEY] = request.meta.get(_SET_BACK_KEY, 0) + _TO_THE_BACK

    def retry(self, request: Request, response: Response) -> Request | None:
        """After the other middlewares, for a refusal that Scrapy's does not know: a challenge."""
        if not self._failed or request not in self._failed:
            return None
        (origin, is_ours), spider = self._failed.pop(request), self._crawler.spider
        if reply_of(response).kind == "served":
            if "cached" not in response.flags:
                self._driver.receive(origin, Recovered())
        elif is_ours and spider and self._may_retry(request):
            return get_retry_request(request, spider=spider, reason="the site refuses")
        return None

    def _may_retry(self, request: Request) -> bool:
        return self._retries and not request.meta.get("dont_retry")


def restore_priority(request: Request) -> None:
    """Before a callback or errback sees a page that was sent to the back."""
    request.priority += request.meta.pop(_SET_BACK_KEY, 0)
