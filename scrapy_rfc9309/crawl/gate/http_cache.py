"""Foreseeing whether Scrapy's HTTP cache will keep a request off the network."""

from functools import cached_property

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware

from scrapy_rfc9309.crawl.fetching.borrowing import plain_copy


class HttpCache:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self.is_on = crawler.settings.getbool("HTTPCACHE_ENABLED")
        self.is_replay = self.is_on and crawler.settings.getbool("HTTPCACHE_IGNORE_MISSING")

    @cached_property
    def _middleware(self) -> HttpCacheMiddleware | None:
        return self._crawler.get_downloader_middleware(HttpCacheMiddleware)

    def will_answer_or_drop(self, request: Request) -> bool:
        cache = self._middleware
        if cache is None or request.meta.get("dont_cache"):
            return False
        request = plain_copy(request)  # the policy adds headers to what it is shown
        for name, value in self._crawler.settings.getdict("DEFAULT_REQUEST_HEADERS").items():
            if value is not None:
                request.headers.setdefault(name, value)
        if not cache.policy.should_cache_request(request):
            return False
        try:
            response = cache.storage.retrieve_response(self._crawler.spider, request)
        except Exception:  # the cache will report its own damage
            return False
        if response is None:
            return bool(cache.ignore_missing)
        return bool(cache.policy.is_cached_response_fresh(response, request))
