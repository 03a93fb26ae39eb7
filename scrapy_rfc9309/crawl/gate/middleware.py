"""The downloader middleware, where each request is decided on."""

import time

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response

from scrapy_rfc9309.crawl import decisions
from scrapy_rfc9309.crawl.exceptions import SCRAPYS_WORDS
from scrapy_rfc9309.crawl.fetching.borrowing import moved
from scrapy_rfc9309.crawl.gate.endings import stop
from scrapy_rfc9309.crawl.gate.tickets import RequestTicket, current_ticket
from scrapy_rfc9309.crawl.plugins.playwright import Documents
from scrapy_rfc9309.crawl.session import Session
from scrapy_rfc9309.crawl.settings import Config, is_switched_on
from scrapy_rfc9309.crawl.settings_check import check_set_up
from scrapy_rfc9309.origins.messages import Go, Status, Wait
from scrapy_rfc9309.origins.ticket import Stage


class RobotsTxtMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        self._session = self._new_session(crawler)
        self._documents = Documents(crawler)

    def _new_session(self, crawler: Crawler) -> Session:
        if not is_switched_on(crawler.settings):
            raise NotConfigured(
                "ROBOTSTXT_OBEY is off, so robots.txt is not obeyed and no RFC9309_ setting applies"
            )
        config = Config.from_settings(crawler.settings)
        check_set_up(crawler.settings, config)
        return Session(crawler, config)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "RobotsTxtMiddleware":
        return cls(crawler)

    async def process_request(self, request: Request) -> Request | None:
        session, ticket = self._session, _ticket_of(request)
        if not session.is_ready or ticket is None:
            await session.get_ready()
        if ticket is None:
            # A pipeline downloads it as it opens, before we could follow requests. It starts anew.
            return request

        ticket.stage = Stage.CHECKING
        session.tickets.address(ticket)
        status = session.driver.status(ticket.origin, ticket)
        if isinstance(status, Wait):
            status = await self._wait(ticket, status)
        if isinstance(status, Wait) and ticket.kind == "page":
            ticket.stopped_by = status
            return request  # to its queue, and the later middlewares never see it
        if not isinstance(status, Go):
            raise stop(ticket, status)

        ticket.stage = Stage.PASSED
        self._note_passed(ticket, status, request)
        if session.signer:
            session.signer.note_request(request)
        if ticket.kind == "own":
            session.engine.discount_size(request)
        elif not ticket.origin.pages.is_failing:
            session.driver.activity.has_pages = True
            if ticket.is_work:
                session.driver.activity.note_busy(time.time())
        return None

    async def _wait(self, ticket: RequestTicket, wait: Wait) -> Status:
        room, scheduler = self._session.waiting_room, self._session.scheduler
        if ticket.kind != "page" or scheduler is None:
            return await room.wait(ticket, wait)
        status = await room.wait_a_moment(ticket, wait)
        if isinstance(status, Wait) and not scheduler.is_known:
            return await room.wait(ticket, status)
        return status

    def _note_passed(self, ticket: RequestTicket, go: Go, in_downloader: Request) -> None:
        session, origin = self._session, ticket.origin
        ticket.case = go.case
        if go.case is None:
            decisions.cases.pop(in_downloader, None)
            return
        decisions.cases[in_downloader] = go.case
        if ticket.kind == "own":
            return
        if session.dry_run:
            delay = 0.0 if ticket.stage is Stage.LANDED else origin.delay(ticket.crawler)
            session.dry_run.note_request(ticket.request, go.case, delay)
        if origin.site:
            session.notices.site_rule(origin.name, origin.site)

    def process_exception(self, request: Request, exception: Exception) -> None:
        session = self._session
        if session.signer:
            session.signer.note_end(request, None)
        is_scrapys_drop = type(exception) is IgnoreRequest and str(exception) == SCRAPYS_WORDS
        if is_scrapys_drop and session.dry_run and (case := decisions.cases.get(request)):
            session.dry_run.note_dropped_by_scrapy(request, case)

    async def process_response(self, request: Request, response: Response) -> Response | Request:
        session, ticket = self._session, _ticket_of(request)
        if ticket is None or ticket.stopped_by:  # and a middleware has answered our exception
            return response
        if session.signer:
            session.signer.note_end(request, response)
        if ticket.has_failed and (retry := session.retries.retry(ticket, response)) is not None:
            return retry
        session.memory_shares.note_response(request, len(response.body))
        if response.url != request.url and response.url != request.url.partition("#")[0]:
            await self._check_landing(ticket, response)
        if ticket.kind != "own" and (case := decisions.cases.get(request)):
            if response.request is not None:  # a middleware may have put another in its place
                decisions.cases[response.request] = case
            if session.usage and ticket.kind != "page":
                session.usage.check_direct(request, response, case)
        return response

    async def _check_landing(self, ticket: RequestTicket, response: Response) -> None:
        """Check where a download handler that follows redirects itself has ended up."""
        session, request = self._session, ticket.request
        url = self._documents.url_of(request, response)
        if not url.lower().startswith(("http:", "https:")):  # a middleware may put anything there
            return
        landed = moved(request, url)
        if landed.url == request.url.partition("#")[0]:  # a script changed only the address
            return
        landing = session.tickets.new(landed, ticket.kind, Stage.LANDED)
        landing.outer, landing.has_met_middlewares, landing.can_keep = ticket, True, False
        if not session.tickets.address(landing).has_origin:
            return
        ticket.landing = landing
        status = session.driver.status(landing.origin, landing)
        if isinstance(status, Wait):
            status = await session.waiting_room.wait(landing, status)
        if session.fetched and landing.kind != "own" and "cached" not in response.flags:
            session.fetched.add(landed, landing.origin.case(landing), time.time(), response.status)
        if not isinstance(status, Go):
            raise stop(landing, status)
        self._note_passed(landing, status, request)


def _ticket_of(request: Request) -> RequestTicket | None:
    ticket = current_ticket.get()
    return ticket if ticket and ticket.request is request else None


def session_of(crawler: Crawler) -> Session | None:
    middleware = crawler.get_downloader_middleware(RobotsTxtMiddleware)
    return middleware._session if middleware else None
