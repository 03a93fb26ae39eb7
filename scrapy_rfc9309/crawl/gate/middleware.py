"""The downloader middleware, where each request is decided on."""

import time

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from scrapy_rfc9309.crawl import decisions
from scrapy_rfc9309.crawl.exceptions import SCRAPYS_WORDS, refusal_for
from scrapy_rfc9309.crawl.fetching.borrowing import moved
from scrapy_rfc9309.crawl.gate.retries import restore_priority
from scrapy_rfc9309.crawl.gate.waiting_room import Stay
from scrapy_rfc9309.crawl.plugins.playwright import Documents
from scrapy_rfc9309.crawl.recording.referers import item_page, note_direct
from scrapy_rfc9309.crawl.scrapy_private.engine import FETCH_KEY
from scrapy_rfc9309.crawl.session import Session
from scrapy_rfc9309.crawl.settings import Config, is_switched_on
from scrapy_rfc9309.crawl.settings_check import check_set_up
from scrapy_rfc9309.origins.messages import Ask, Deny, Status, Wait
from scrapy_rfc9309.origins.urls import origin_of


class RobotsTxtMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        if not is_switched_on(crawler.settings):
            raise NotConfigured(
                "ROBOTSTXT_OBEY is off, so robots.txt is not obeyed and no RFC9309_ setting applies"
            )
        config = Config.from_settings(crawler.settings)
        check_set_up(crawler.settings, config)
        self._parts = Session(crawler, config)
        self._documents = Documents(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "RobotsTxtMiddleware":
        return cls(crawler)

    async def process_request(self, request: Request) -> Request | None:
        parts, driver = self._parts, self._parts.driver
        if not parts.is_ready:
            await parts.get_ready()
        is_scheduled = parts.scheduler is not None and parts.scheduler.hands_on(request)
        if not is_scheduled:
            note_direct(request)
            driver.under_way.sent_back.discard(request)
        is_awaited = not is_scheduled and driver.under_way.enter(request)
        if ask := driver.ask_of(request):
            if not (is_scheduled or is_awaited or ask.is_own) and self._is_direct(request):
                ask.is_direct, ask.file_of = True, origin_of(item_page.get() or "")
            status = driver.status(ask)
            if isinstance(status, Wait):
                stay = self._stay(ask, is_scheduled=is_scheduled, is_awaited=is_awaited)
                status = await parts.waiting_room.wait(ask, status, stay)
            if is_scheduled and isinstance(status, Wait):
                return driver.under_way.send_back(request)
            self._enforce(ask, status, request)
        else:
            decisions.cases.pop(request, None)
        driver.under_way.pass_on(request)
        if parts.signer:
            parts.signer.note_request(request)
        now = time.time()
        if FETCH_KEY not in request.meta and not (ask and ask.origin.pages.pause(now)):
            driver.activity.has_pages = True
            if is_scheduled or item_page.get() or not self._is_direct(request):
                driver.activity.note_busy(now)
            else:
                driver.under_way.side_calls.add(request)
        return None

    def _stay(self, ask: Ask, *, is_scheduled: bool, is_awaited: bool) -> Stay:
        if is_scheduled:
            return "turn" if ask.request in self._parts.driver.under_way.had_turn else "moment"
        if is_awaited or ask.is_own:
            return "first"
        return "direct" if ask.is_direct else "slot"

    def _is_direct(self, request: Request) -> bool:
        """Whether it comes from a media pipeline or `engine.download_async`."""
        if scheduler := self._parts.scheduler:
            return not scheduler.has_handed_out(request)
        return request.callback is NO_CALLBACK

    def _enforce(self, ask: Ask, status: Status, in_downloader: Request) -> None:
        parts, request, origin = self._parts, ask.request, ask.origin
        is_recorded = FETCH_KEY not in request.meta
        if isinstance(status, Wait):
            if is_recorded and not parts.dry_run:
                parts.skips.add(request, origin.case(ask).decide(), "closed")
            raise IgnoreRequest("The crawl closed while the request waited for its origin")
        if isinstance(status, Deny):
            if is_recorded:
                parts.note_refused(status)
                if ask.already_downloaded:
                    parts.skips.add(request, status.decision, "discarded", in_downloader.url)
                else:
                    parts.skips.add(request, status.decision, status.cause)
            raise refusal_for(status.cause, status.decision)
        if status.case is None:
            return
        decisions.cases[in_downloader] = status.case
        if is_recorded and parts.dry_run:
            gap = 0.0 if ask.already_downloaded else origin.gap(ask.crawler)
            parts.dry_run.note_request(request, status.case, gap)
        if is_recorded and origin.site:
            parts.notices.site_rule(origin.name, origin.site)

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        parts = self._parts
        # It may come from a middleware that has asked the site by itself.
        parts.driver.under_way.leave(request, is_spent=not isinstance(exception, IgnoreRequest))
        if parts.signer:
            parts.signer.note_end(request, None)
        if request in parts.sending.recalled:
            return request
        restore_priority(request)
        if type(exception) is not IgnoreRequest:
            return None
        if str(exception) == SCRAPYS_WORDS:
            if parts.dry_run and (case := decisions.cases.get(request)):
                parts.dry_run.note_dropped_by_scrapy(request, case)
        elif request in parts.driver.under_way.returning and not parts.engine.closing:
            parts.notices.dropped_after_wait(request.url)
        return None

    async def process_response(self, request: Request, response: Response) -> Response | Request:
        parts = self._parts
        if request in parts.sending.recalled:  # and a middleware has answered that exception
            return response
        parts.driver.under_way.leave(request, is_spent="cached" not in response.flags)
        if parts.signer:
            parts.signer.note_end(request, response)
        if (retry := parts.sending.retries.retry(request, response)) is not None:
            return retry
        parts.memory_shares.note_response(request, len(response.body))
        restore_priority(request)
        if response.url != request.url and response.url != request.url.partition("#")[0]:
            await self._check_landing(request, response)
        if FETCH_KEY not in request.meta and (case := decisions.cases.get(request)):
            if response.request is not None:  # a middleware may have put another in its place
                decisions.cases[response.request] = case
            if parts.uses and self._is_direct(request):
                parts.uses.check_direct(request, response, case)
        return response

    async def _check_landing(self, request: Request, response: Response) -> None:
        """Check where a download handler that follows redirects itself has ended up."""
        parts = self._parts
        url = self._documents.url_of(request, response)
        if not url.lower().startswith(("http:", "https:")):  # a middleware may put anything there
            return
        landed = moved(request, url)
        if landed.url == request.url.partition("#")[0]:  # a script changed only the address
            return
        if ask := parts.driver.ask_of(landed, already_downloaded=True):
            status = parts.driver.status(ask)
            if isinstance(status, Wait):
                with parts.engine.uncounted(request):
                    status = await parts.waiting_room.wait(ask, status, "slot")
            if parts.fetched and not ask.is_own and "cached" not in response.flags:
                parts.fetched.add(landed, ask.origin.case(ask), time.time(), response.status)
            self._enforce(ask, status, request)


def session_of(crawler: Crawler) -> Session | None:
    middleware = crawler.get_downloader_middleware(RobotsTxtMiddleware)
    return middleware._parts if middleware else None
