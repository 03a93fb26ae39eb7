"""The last steps before the site: waiting for the turn, and telling how the site answered."""

import time
from functools import partial

from scrapy import Request
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from scrapy_rfc9309.crawl.concurrency import Semaphores, own_faults
from scrapy_rfc9309.crawl.fetching.headers import reply_of
from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.gate.endings import stop
from scrapy_rfc9309.crawl.gate.retries import Retries
from scrapy_rfc9309.crawl.gate.tickets import RequestTicket, Tickets
from scrapy_rfc9309.crawl.gate.waiting_room import WaitingRoom
from scrapy_rfc9309.crawl.recording.fetched import Fetched
from scrapy_rfc9309.crawl.scrapy_private.engine import Download
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins.messages import Answered, Go, Left, Wait
from scrapy_rfc9309.origins.reply import Reply
from scrapy_rfc9309.origins.ticket import Stage


class _NotYet(Exception):
    """A pause or a hold began while the request was in Scrapy's download slot."""


class Wire:
    def __init__(
        self,
        driver: Driver,
        tickets: Tickets,
        waiting_room: WaitingRoom,
        retries: Retries,
        store: StoreLink,
        fetched: Fetched | None,
    ) -> None:
        self._driver, self._tickets, self._waiting_room = driver, tickets, waiting_room
        self._retries, self._store, self._fetched = retries, store, fetched
        self._pools = Semaphores()
        # Scrapy's slot hands a request on in another task, which does not know its ticket.
        self._in_slots: dict[Request, RequestTicket] = {}
        self.work_on_wire = 0  # pages and media files, without probes

    async def enter(self, ticket: RequestTicket, to_slot: Download, request: Request) -> Response:
        """After the last middleware. The request waits here, where it takes no download slot."""
        if request.url != ticket.url:  # a middleware has changed it in place
            self._tickets.address(ticket)
        if not ticket.has_origin:
            return await to_slot(request)
        self._retries.read_earlier_tries(ticket)
        while True:
            ticket.stage = Stage.AT_WIRE
            if not ticket.origin.is_open(ticket.crawler, time.time()):
                await self._wait_until_it_may_go(ticket)
            self._in_slots[request] = ticket
            try:
                return await to_slot(request)
            except _NotYet:
                continue

    async def _wait_until_it_may_go(self, ticket: RequestTicket) -> None:
        status = self._driver.status(ticket.origin, ticket)
        if isinstance(status, Wait):
            status = await self._waiting_room.wait(ticket, status)
        if not isinstance(status, Go):
            raise stop(ticket, status)

    async def send(self, download: Download, request: Request) -> Response:
        """Just before the download handler, once the request has waited out its slot."""
        if self._fetched:
            download = partial(self._fetched.noting, download)
        ticket = self._in_slots.pop(request, None)
        if ticket is None:
            return await download(request)
        if pool_size := self._driver.loader.pool_size(request):
            # In the handler's own pool it would be out of a pause's reach, and its time would run.
            pool = urlparse_cached(request)[:2], request.meta.get("proxy")
            async with self._pools.one_of(pool_size, pool):
                return await self._check_and_send(ticket, download)
        return await self._check_and_send(ticket, download)

    async def _check_and_send(self, ticket: RequestTicket, download: Download) -> Response:
        origin, now = ticket.origin, time.time()
        if ticket.stage is Stage.ENDED:  # it was cancelled
            raise _NotYet
        ticket.stage = Stage.SENDING
        is_open = origin.is_open(ticket.crawler, now)
        if not (is_open or isinstance(self._driver.status(ticket.origin, ticket), Go)):
            raise _NotYet

        ticket.sent_at = now
        is_work = ticket.is_work and not origin.pages.is_failing
        self.work_on_wire += is_work
        if ticket.kind != "own" and not ticket.is_exempt:
            self._store.count_request(origin.name, ticket.crawler)
        reply = None
        try:
            response = await download(ticket.request)
            reply = reply_of(response)
            return response
        except Exception as error:
            reply = self._retries.reply_for(error)
            raise
        finally:
            self.work_on_wire -= is_work
            self._answered(ticket, reply)

    def _answered(self, ticket: RequestTicket, reply: Reply | None) -> None:
        """Here and no later, as the slot sends its next request before any middleware runs."""
        ticket.reply = reply
        if ticket.stage is Stage.SENDING:
            ticket.stage = Stage.ANSWERED
        with own_faults():
            self._driver.receive(
                ticket.origin, Answered(ticket, None if ticket.is_exempt else reply)
            )
            if reply and ticket.has_failed:
                self._retries.note_failure(ticket, reply)
        if ticket.origin.turn.holder is ticket:  # after such a fault, nothing else would end it
            self._driver.receive(ticket.origin, Left(ticket, may_have_asked=True))
