"""Around all the downloader middlewares: a ticket begins here, and ends here whatever happens."""

from collections.abc import Awaitable, Callable
from functools import partial

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from scrapy_rfc9309.crawl import decisions
from scrapy_rfc9309.crawl.concurrency import own_faults
from scrapy_rfc9309.crawl.exceptions import UsageRefused, refusal_for
from scrapy_rfc9309.crawl.fetching.headers import reply_of
from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.gate.retries import forget_failures
from scrapy_rfc9309.crawl.gate.tickets import RequestTicket, Tickets
from scrapy_rfc9309.crawl.recording import asked
from scrapy_rfc9309.crawl.recording.failures import is_placeholder
from scrapy_rfc9309.crawl.recording.notices import Notices
from scrapy_rfc9309.crawl.recording.outcomes import Ended, Outcomes
from scrapy_rfc9309.crawl.recording.skips import Skips
from scrapy_rfc9309.crawl.scrapy_private.components import (
    keep_out_of_http_cache,
    let_into_http_cache,
)
from scrapy_rfc9309.crawl.scrapy_private.engine import Download, Middlewares
from scrapy_rfc9309.origins.close_reason import CloseReason
from scrapy_rfc9309.origins.messages import Deny, Left, Recovered, Wait
from scrapy_rfc9309.origins.reply import NO_REPLY, SERVED, Reply
from scrapy_rfc9309.origins.ticket import Stage

Outcome = Response | Request | Exception | None  # None if the download was cancelled
ToWire = Callable[[RequestTicket, Download, Request], Awaitable[Response]]


def stop(ticket: RequestTicket, status: Deny | Wait) -> IgnoreRequest:
    """The exception with which a request that is not to be sent leaves the middlewares."""
    ticket.stopped_by = status
    if ticket.stage is Stage.AT_WIRE:  # a middleware may answer the exception with a placeholder
        keep_out_of_http_cache(ticket.request)
    if isinstance(status, Deny):
        return refusal_for(status.cause, status.decision)
    return IgnoreRequest("The crawl closed while the request waited for its origin")


class Endings:
    def __init__(
        self,
        driver: Driver,
        tickets: Tickets,
        to_wire: ToWire,
        skips: Skips,
        outcomes: Outcomes,
        notices: Notices,
        *,
        is_dry_run: bool,
    ) -> None:
        self._driver, self._tickets, self._to_wire = driver, tickets, to_wire
        self._skips, self._outcomes, self._notices = skips, outcomes, notices
        self._is_dry_run = is_dry_run
        self.close_reason = CloseReason()

    async def begin_and_end(
        self, middlewares: Middlewares, download: Download, request: Request
    ) -> Response | Request:
        ticket, url = self._tickets.begin(request), request.url
        outcome: Outcome = None
        try:
            outcome = await middlewares(partial(self._to_wire, ticket, download), request)
        except Exception as error:
            outcome = error
            if not _goes_back(ticket):
                raise
        finally:
            with own_faults():
                if request.url != url:  # a middleware has changed it in place
                    asked.carry(asked.page_of(request, url), request)
                self._end(ticket, outcome)
        # What the middlewares have made of a page that goes back does not count.
        if _goes_back(ticket):
            return request
        assert isinstance(outcome, Response | Request)
        return outcome

    def _end(self, ticket: RequestTicket, outcome: Outcome) -> None:
        stage, ticket.stage = ticket.stage, Stage.ENDED
        self._tell_origin(ticket, stage, outcome)
        stopped = ticket.landing if ticket.landing and ticket.landing.stopped_by else ticket
        if ticket.stopped_by:
            let_into_http_cache(ticket.request)
        if ticket.kind == "page":
            self._outcomes.note_scheduled()
        if isinstance(outcome, Request) and not ticket.stopped_by:
            self._followed_up(ticket, outcome)
        if ticket.kind == "own":
            return
        if _goes_back(ticket):
            self._tickets.send_back(ticket.request)
            return
        if isinstance(stopped.stopped_by, Deny):
            self._denied(ticket, stopped, stopped.stopped_by)
        elif stopped.stopped_by:
            if not self._is_dry_run:
                decision = stopped.origin.case(stopped).decide()
                self._skips.add(stopped.request, decision, "closed", is_file=ticket.kind == "media")
        elif ticket.has_returned and stage is Stage.ENTERING and type(outcome) is IgnoreRequest:
            self._notices.dropped_after_wait(ticket.request.url)
        elif isinstance(outcome, Response | Exception) and not isinstance(outcome, UsageRefused):
            self._judge(ticket, outcome)
        if isinstance(outcome, Response) and outcome.status < 400:
            _clear_meta(ticket.request, outcome)
        elif isinstance(outcome, Response | Exception):
            asked.keep_for_errback(ticket.request)

    def _tell_origin(self, ticket: RequestTicket, stage: Stage, outcome: Outcome) -> None:
        if ticket.is_released and not ticket.sent_at:
            is_dropped = isinstance(outcome, IgnoreRequest)
            is_cached = isinstance(outcome, Response) and "cached" in outcome.flags
            may_have_asked = stage is Stage.PASSED and not (is_dropped or is_cached)
            self._driver.receive(ticket.origin, Left(ticket, may_have_asked))
        if ticket.has_failed and _is_page(outcome):
            self._driver.receive(ticket.origin, Recovered())

    def _denied(self, ticket: RequestTicket, stopped: RequestTicket, deny: Deny) -> None:
        request = ticket.request
        self.close_reason.note_denied(deny, is_start_request="is_start_request" in request.meta)
        if stopped is ticket:
            self._skips.add(request, deny.decision, deny.cause, is_file=ticket.kind == "media")
        else:
            self._skips.add(stopped.request, deny.decision, "discarded", asked.page_of(request).url)

    def _followed_up(self, ticket: RequestTicket, following: Request) -> None:
        """A middleware has answered with a request: a redirect, a retry or a rewritten one."""
        request, reply = ticket.request, _last_reply(ticket)
        page = asked.page_of(request)
        if asked.is_redirect(request, following):
            asked.carry_over_redirect(page, request, following)
        elif following.callback == request.callback or not ticket.sent_at:
            asked.carry(page, following, None if reply is SERVED else reply)
        elif ticket.kind != "own":  # such as a login, after which the page may be asked for anew
            self._judge(ticket, None)

    def _judge(self, ticket: RequestTicket, outcome: Response | Exception | None) -> None:
        request = ticket.request
        if isinstance(outcome, Response) and ticket.kind == "page":
            self.close_reason.note_response()
        case = None if asked.is_rewritten(request) else decisions.cases.get(request)
        self._outcomes.note(Ended(request, ticket.kind, case, outcome, _last_reply(ticket)))


def _last_reply(ticket: RequestTicket) -> Reply | None:
    if ticket.sent_at:
        return ticket.reply or NO_REPLY
    return asked.earlier_reply(ticket.request)


def _is_page(outcome: Outcome) -> bool:
    if not isinstance(outcome, Response):
        return False
    return reply_of(outcome) is SERVED and not is_placeholder(outcome)


def _clear_meta(request: Request, response: Response) -> None:
    """Spiders copy a response's meta to other requests, and into items."""
    forget_failures(request)
    asked.forget_page(request)
    if response.request is not None and response.request is not request:
        forget_failures(response.request)
        asked.forget_page(response.request)


def _goes_back(ticket: RequestTicket) -> bool:
    return ticket.kind == "page" and isinstance(ticket.stopped_by, Wait)
