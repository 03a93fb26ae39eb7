"""Making a request's ticket, and finding it again on the request's way."""

from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

from scrapy import Request
from scrapy.utils.httpobj import urlparse_cached

from scrapy_rfc9309.crawl.gate.agents import Agents
from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.gate.http_cache import HttpCache
from scrapy_rfc9309.crawl.plugins.aiohttp import WireSpelling
from scrapy_rfc9309.crawl.recording.referers import item_page, note_direct
from scrapy_rfc9309.crawl.scrapy_private.components import asks_for_sitemap
from scrapy_rfc9309.crawl.scrapy_private.engine import FETCH_KEY, Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.origins.machine import Origin
from scrapy_rfc9309.origins.messages import Deny, Released, Wait
from scrapy_rfc9309.origins.reply import Reply
from scrapy_rfc9309.origins.ticket import Kind, Stage, Ticket
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.robots import product_token


@dataclass(slots=True, eq=False)
class RequestTicket(Ticket):
    """A ticket in a real crawl, with what only the crawl needs of it."""

    request: Request
    origin: Origin = field(kw_only=True)
    outer: "RequestTicket | None" = None  # the request for which a middleware has made this one
    landing: "RequestTicket | None" = None  # where a browser was redirected to
    reply: Reply | None = None  # what the site answered, before any middleware saw it
    stopped_by: Deny | Wait | None = None  # a Wait if it could not stay any longer
    has_returned: bool = False  # to the scheduler, so the middlewares before ours see it again

    @property
    def has_origin(self) -> bool:
        """False if no rule applies to the request, as for a `data:` URL."""
        return bool(self.origin.name)


# The ticket whose middlewares are running. A download that they start inherits it.
current_ticket: ContextVar[RequestTicket | None] = ContextVar("rfc9309_ticket", default=None)


class Tickets:
    def __init__(self, engine: Engine, config: Config, driver: Driver) -> None:
        crawler = engine.crawler
        self._driver, self._has_purpose = driver, bool(config.purpose)
        self._agents, self._spelling = Agents(crawler), WireSpelling(crawler.settings)
        self._http_cache = HttpCache(crawler)
        # Pages on their way between the scheduler and the downloader, in either direction.
        self._pages: dict[Request, RequestTicket] = {}
        self.can_keep = False  # whether the scheduler's queue outlives the crawl

    def new(self, request: Request, kind: Kind, stage: Stage) -> RequestTicket:
        can_keep = self.can_keep and kind == "page"
        return RequestTicket(kind, stage, request, origin=self._driver.nowhere, can_keep=can_keep)

    def address(self, ticket: RequestTicket, agent: str | None = None) -> RequestTicket:
        """Fill in where the request goes, and as whom. Raises ValueError for a hopeless URL."""
        request, outer = ticket.request, ticket.outer
        meta, name = request.meta, None
        ticket.url, ticket.method = request.url, request.method
        ticket.is_exempt = bool(meta.get("dont_obey_robotstxt"))
        if outer is not None and outer.kind == "own":
            # Our fetch waits for it, so it must not wait for our fetch.
            ticket.is_exempt = ticket.is_exempt or bool(outer.request.meta["dont_obey_robotstxt"])
        if ticket.is_exempt:
            with suppress(ValueError):
                name = origin_of(request.url)
        else:
            name = origin_of(request.url)
        if name is None or (ticket.is_exempt and not self._driver.has_site_rule(name)):
            ticket.origin, ticket.is_exempt = self._driver.nowhere, True
            return ticket

        ticket.origin = self._driver.origin(name)
        ticket.agent = self._agents.of(request) if agent is None else agent
        ticket.crawler = product_token(ticket.agent)
        ticket.sent_as, ticket.proxy = self._spelling.of(request), meta.get("proxy")
        ticket.is_sitemap = self._has_purpose and asks_for_sitemap(request)
        if self._http_cache.is_on:
            ticket.is_cached = partial(self._http_cache.will_answer_or_drop, request)
        return ticket

    def in_queue(self, request: Request, *, has_met_middlewares: bool) -> RequestTicket | None:
        """For asking about a request that is still queued. None if its URL is hopeless."""
        ticket = self.new(request, "page", Stage.QUEUED)
        ticket.has_met_middlewares = has_met_middlewares
        try:
            return self.address(ticket)
        except ValueError:  # the middleware will fail it, in sight of its errback
            return None

    def hand_out(self, request: Request) -> RequestTicket:
        """The request leaves the scheduler."""
        if request not in self._pages:
            self._pages[request] = self.new(request, "page", Stage.QUEUED)
        return self._pages[request]

    def release(self, request: Request, origin: Origin) -> None:
        """The request leaves the scheduler, as the one that a paced origin gets for this gap."""
        ticket = self.hand_out(request)
        ticket.origin = origin
        self._driver.receive(origin, Released(ticket))

    def send_back(self, request: Request) -> None:
        """The engine is about to be given the request, to schedule it."""
        self.hand_out(request).has_returned = True

    def is_coming_back(self, request: Request) -> bool:
        return request in self._pages and self._pages[request].has_returned

    def forget(self, request: Request) -> None:
        self._pages.pop(request, None)

    def begin(self, request: Request) -> RequestTicket:
        """The request enters the downloader middlewares."""
        ticket = self._pages.pop(request, None) or self._for_direct(request)
        ticket.stage, ticket.has_met_middlewares = Stage.ENTERING, True
        current_ticket.set(ticket)
        return ticket

    def _for_direct(self, request: Request) -> RequestTicket:
        ticket, outer = self.new(request, "direct", Stage.ENTERING), current_ticket.get()
        if FETCH_KEY in request.meta:
            ticket.kind = "own"
        elif outer and outer.stage is not Stage.ENDED and _is_same_site(outer.request, request):
            ticket.kind, ticket.outer = "own" if outer.kind == "own" else "awaited", outer
        elif page := item_page.get():
            ticket.kind, ticket.file_of = "media", origin_of(page)
            note_direct(request)
        return ticket


def _is_same_site(one: Request, other: Request) -> bool:
    return urlparse_cached(one)[:2] == urlparse_cached(other)[:2]
