"""Obeying what a fetched page says about its use, in its headers and tags."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.http import Response, XmlResponse

from scrapy_rfc9309.crawl.decisions import as_html, case_of, permissions_in
from scrapy_rfc9309.crawl.exceptions import UsageRefused
from scrapy_rfc9309.crawl.gate.tickets import Tickets
from scrapy_rfc9309.crawl.recording.dry_run import DryRun
from scrapy_rfc9309.crawl.recording.first_times import FirstTimes
from scrapy_rfc9309.crawl.recording.skips import Skips
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.origins.decision import Cause, Decision, cause_of
from scrapy_rfc9309.origins.snapshot import Case
from scrapy_rfc9309.usage.sitemaps import SITEMAP_ROOTS
from scrapy_rfc9309.usage.tags import root_element
from scrapy_rfc9309.usage.values import Statement, refusal


@dataclass(slots=True)
class _Page:
    """One that refuses the purpose, or that its links be followed."""

    request: Request
    case: Case
    against_purpose: Statement | None
    against_links: Statement | None
    is_way_to_pages: bool  # robots.txt or a sitemap, which loses only its items
    is_recorded: bool = False

    @property
    def decision(self) -> Decision:
        return replace(self.case.decide(), refusal=self.against_purpose)


class UsageFilter:
    def __init__(
        self, engine: Engine, config: Config, tickets: Tickets, skips: Skips, dry_run: DryRun | None
    ) -> None:
        self._engine = engine
        self._obeys_nofollow = config.obey_nofollow
        self._tickets = tickets
        self._skips = skips
        self._dry_run = dry_run
        self._refusing: WeakKeyDictionary[Response, _Page] = WeakKeyDictionary()
        self._met = FirstTimes()

    def check_direct(self, request: Request, response: Response, case: Case) -> None:
        """For a response that goes to no callback, such as a media file. Raises UsageRefused."""
        page = self._read(request, response, case)
        if page and page.against_purpose is not None and not page.is_way_to_pages:
            self._record_page(page)
            if not self._dry_run:
                raise UsageRefused(page.decision)

    def take_in(self, response: Response) -> None:
        """For a response as the spider gets it, which a downloader middleware may have made."""
        request = response.request
        assert request
        if self._obeys_nofollow:
            self._met.is_new(_target(request))
        case = case_of(response) or self._case(request)
        if case and (page := self._read(request, response, case)):
            self._refusing[response] = page
            # Error pages and feeds often say noindex. They get a record if that costs an item.
            is_feed = isinstance(response, XmlResponse) and as_html(response) is None
            is_content = 200 <= response.status < 300 and not (is_feed or page.is_way_to_pages)
            if page.against_purpose is not None and is_content:
                self._record_page(page)

    def keeps_item(self, response: Response) -> bool:
        page = self._refusing.get(response)
        if page is None or page.against_purpose is None:
            return True
        self._record_page(page)
        if not self._dry_run:
            self._engine.stats.inc_value("robotstxt/usage/items_dropped")
        return self._dry_run is not None

    def keeps_request(self, request: Request, response: Response) -> bool:
        if not self._obeys_nofollow:
            return True
        is_new = self._met.is_new(_target(request))
        page = self._refusing.get(response)
        if page is None or page.against_links is None or page.is_way_to_pages:
            return True
        skips_filter = request.dont_filter or request.meta.get("skip_dupefilter_once")
        is_retry = skips_filter and _target(request) == _target(page.request)
        if is_retry or (case := self._case(request)) is None:
            return True
        # What Scrapy would filter anyway is no loss, and its record would replace a truer one.
        if request.dont_filter or (is_new and not self._is_offsite(request)):
            self._record_link(request, case.decide(), page.against_links)
        return self._dry_run is not None

    def _case(self, request: Request) -> Case | None:
        ticket = self._tickets.in_queue(request, has_met_middlewares=False)
        return ticket.origin.case(ticket) if ticket and not ticket.is_exempt else None

    def _read(self, request: Request, response: Response, case: Case) -> _Page | None:
        if case.snapshot.basis == "site_rule":
            return None
        permissions = permissions_in(response, case.agent, case)
        for source in permissions.ignored:
            self._engine.stats.inc_value(f"robotstxt/usage/ignored/{source}")
        against_purpose = refusal(permissions, case.purposes)
        against_links = permissions.follow if self._obeys_nofollow else None
        if against_purpose is None and against_links is None:
            return None
        # A dry run has a record already if it let the request pass against the rules.
        is_recorded = self._dry_run is not None and not case.is_allowed()
        root = root_element(response.body)
        is_way = root in SITEMAP_ROOTS or (root != "html" and case.is_way_to_pages())
        return _Page(request, case, against_purpose, against_links, is_way, is_recorded)

    @cached_property
    def _offsite(self) -> OffsiteMiddleware | None:
        return self._engine.crawler.get_downloader_middleware(OffsiteMiddleware)

    def _is_offsite(self, request: Request) -> bool:
        spider = self._engine.crawler.spider
        assert spider
        if self._offsite is None or request.meta.get("allow_offsite"):
            return False
        return not self._offsite.should_follow(request, spider)

    def _record_page(self, page: _Page) -> None:
        if not page.is_recorded:
            page.is_recorded = True
            self._record(page.request, page.decision, "usage_fetched")

    def _record_link(self, request: Request, decision: Decision, nofollow: Statement) -> None:
        if self._dry_run and not decision and cause_of(decision) != "unreachable":
            return  # it goes on to the downloader, where that refusal is recorded
        self._record(request, replace(decision, refusal=nofollow), "nofollow")

    def _record(self, request: Request, decision: Decision, cause: Cause) -> None:
        if self._dry_run:
            self._dry_run.would_skip(request, decision, cause)
        else:
            self._skips.add(request, decision, cause)


def _target(request: Request) -> tuple[str, str, bytes]:
    return request.method, request.url.partition("#")[0], request.body
