"""The downloader middleware: the last check before the wire, which enforces the gate's answers."""

import logging
from typing import NoReturn

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware as BuiltInMiddleware
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response
from scrapy.settings import BaseSettings, default_settings

from scrapy_rfc9309.crawl.browser import Documents
from scrapy_rfc9309.crawl.components import is_enabled
from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.engine import FETCH_KEY, Recalled
from scrapy_rfc9309.crawl.exceptions import RobotsDisallowed, RobotsUnreachable
from scrapy_rfc9309.crawl.fetching.borrowing import moved
from scrapy_rfc9309.crawl.parts import Parts
from scrapy_rfc9309.crawl.visit import REDIRECTED_KEY, Visit
from scrapy_rfc9309.crawl.waiting.wait import Wait
from scrapy_rfc9309.origins.decision import Cause

logger = logging.getLogger("scrapy_rfc9309")


class RobotsTxtMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        if not settings.getbool("ROBOTSTXT_OBEY"):
            raise NotConfigured("ROBOTSTXT_OBEY is off, so robots.txt is not obeyed")
        config = Config.from_settings(settings)
        _warn_of_set_up(settings)
        self._parts = Parts(crawler, config)
        self._documents = Documents(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "RobotsTxtMiddleware":
        return cls(crawler)

    async def process_request(self, request: Request) -> Request | None:
        parts = self._parts
        if visit := parts.gate.visit(request):
            if wait := parts.gate.wait_for(visit):
                if not (parts.scheduler and parts.scheduler.has_handed_out(request)):
                    await self._wait_here(visit, wait, request)
                elif wait := await parts.lobby.wait_briefly(request, wait):
                    parts.scheduler.expect_back(visit, wait)
                    return request
            await self._enforce(visit)
        if parts.scheduler:
            parts.scheduler.note_passed(request)
        if FETCH_KEY not in request.meta:
            parts.holds.note_page()
        return None

    async def _wait_here(self, visit: Visit, wait: Wait, in_downloader: Request) -> None:
        parts = self._parts
        with parts.engine.uncounted(in_downloader):
            cut_short = await parts.lobby.wait_out(visit.request, wait)
        if cut_short and cut_short.reason != "outage":
            parts.skips.add(visit.request, parts.gate.decide(visit), "closed")
            raise IgnoreRequest("The crawl closed while the request waited for its origin")

    async def _enforce(self, visit: Visit) -> None:
        gate = self._parts.gate
        if gate.is_replayed(visit):
            await gate.replay(visit)
        if not gate.allows(visit):
            self._refuse(visit)
        if not visit.redirected_from:
            self._parts.store.count_request(visit.origin, visit.state.crawler)

    def _refuse(self, visit: Visit) -> NoReturn:
        parts, decision = self._parts, self._parts.gate.decide(visit)
        is_stopped = decision.verdict is None
        if is_stopped:
            parts.holds.note_lost_request(visit.state)
        cause: Cause = "unreachable" if is_stopped else "disallowed"
        if visit.redirected_from:
            cause = "discarded"
        parts.skips.add(visit.request, decision, cause, visit.redirected_from)
        raise RobotsUnreachable(decision) if is_stopped else RobotsDisallowed(decision)

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        if not isinstance(exception, Recalled):
            return None
        scheduler, visit = self._parts.scheduler, self._parts.gate.visit(request)
        if visit and scheduler and scheduler.has_handed_out(request):
            scheduler.expect_back(visit, Wait(visit.state, "pause"))
        return request

    async def process_response(self, request: Request, response: Response) -> Response:
        """Check where a download handler that follows redirects itself has ended up."""
        if response.url != request.url and response.url != request.url.partition("#")[0]:
            landed = moved(request, self._documents.url_of(request, response))
            if landed.url == request.url.partition("#")[0]:  # a script changed only the address
                return response
            landed.meta[REDIRECTED_KEY] = request.url
            if visit := self._parts.gate.visit(landed):
                if wait := self._parts.gate.wait_for(visit):
                    await self._wait_here(visit, wait, request)
                await self._enforce(visit)
        return response


def _warn_of_set_up(settings: BaseSettings) -> None:
    if is_enabled(settings, "DOWNLOADER_MIDDLEWARES", BuiltInMiddleware):
        logger.warning(
            "Scrapy's own robots.txt middleware, or a subclass of it, is on as well. It fetches "
            "every file again and drops requests without a record. Take it out."
        )
    elif settings["ROBOTSTXT_PARSER"] != default_settings.ROBOTSTXT_PARSER:
        logger.info("ROBOTSTXT_PARSER has no effect: scrapy-rfc9309 uses its own parser")
