"""The spider middleware, which drops the items and requests of pages that refuse them."""

from functools import cached_property
from typing import Any

from scrapy import Request
from scrapy.http import Response
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware

from scrapy_rfc9309.crawl.gate.middleware import session_of
from scrapy_rfc9309.crawl.usage.pages import UsageFilter


class UsageMiddleware(BaseSpiderMiddleware):
    @cached_property
    def _usage(self) -> UsageFilter | None:
        session = session_of(self.crawler)
        return session.usage if session else None

    def process_spider_input(self, response: Response) -> None:
        if self._usage:
            self._usage.take_in(response)

    def get_processed_item(self, item: Any, response: Response | None) -> Any:
        if item is None or response is None or self._usage is None:
            return item
        return item if self._usage.keeps_item(response) else None

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        if response is None or self._usage is None:
            return request
        return request if self._usage.keeps_request(request, response) else None
