"""The downloader middleware: the last check before the wire."""

from typing import NoReturn

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response

from scrapy_rfc9309.crawl import proof
from scrapy_rfc9309.crawl.browser import Documents
from scrapy_rfc9309.crawl.config import Config, is_switched_on
from scrapy_rfc9309.crawl.engine import FETCH_KEY, Recalled
from scrapy_rfc9309.crawl.exceptions import SCRAPYS_WORDS, refusal_for
from scrapy_rfc9309.crawl.fetching.borrowing import moved
from scrapy_rfc9309.crawl.parts import Parts
from scrapy_rfc9309.crawl.recording.skips import cause_of
from scrapy_rfc9309.crawl.set_up import check_set_up
from scrapy_rfc9309.crawl.visit import REDIRECTED_KEY, Visit
from scrapy_rfc9309.crawl.waiting.wait import Wait
from scrapy_rfc9309.origins.decision import Decision
from scrapy_rfc9309.origins.snapshot import Case


class RobotsTxtMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        if not is_switched_on(crawler.settings):
            raise NotConfigured(
                "ROBOTSTXT_OBEY is off, so robots.txt is not obeyed and no RFC9309_ setting applies"
            )
        config = Config.from_settings(crawler.settings)
        check_set_up(crawler.settings, config)
        self._parts = Parts(crawler, config)
        self._documents = Documents(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "RobotsTxtMiddleware":
        return cls(crawler)

    async def process_request(self, request: Request) -> Request | None:
        parts = self._parts
        visit = parts.judge.visit(request)
        if visit and (wait := parts.gate.wait_for(visit)):
            if not (parts.scheduler and parts.scheduler.is_unchecked(request)):
                await self._wait_here(visit, wait, request)
            elif wait := await parts.lobby.wait_briefly(request, wait):
                parts.scheduler.expect_back(visit, wait)
                return request
            visit = parts.judge.visit(request)  # its site's rule may have changed meanwhile
        if visit:
            self._enforce(visit, await self._case(visit), request)
        else:
            proof.cases.pop(request, None)
        if parts.scheduler:
            parts.scheduler.note_passed(request)
        if FETCH_KEY not in request.meta:
            parts.holds.note_page()
        return None

    async def _wait_here(self, visit: Visit, wait: Wait, in_downloader: Request) -> None:
        parts = self._parts
        with parts.engine.uncounted(in_downloader):
            cut_short = await parts.lobby.wait_out(visit.request, wait)
        if cut_short and cut_short.reason != "outage" and not parts.dry_run:
            if not visit.is_our_own:
                parts.skips.add(visit.request, parts.judge.case(visit).decide(), "closed")
            raise IgnoreRequest("The crawl closed while the request waited for its origin")

    async def _case(self, visit: Visit) -> Case:
        if self._parts.gate.is_replayed(visit):
            return await self._parts.judge.case_in_replay(visit)
        return self._parts.judge.case(visit)

    def _enforce(self, visit: Visit, case: Case, in_downloader: Request) -> None:
        parts = self._parts
        if parts.dry_run and not (visit.is_blocked or visit.is_our_own):
            gap = 0.0 if visit.redirected_from else parts.judge.gap(visit)[0]
            parts.dry_run.note_request(visit.request, case, gap)
        elif not case.is_allowed():
            self._refuse(visit, case.decide())
        if visit.is_our_own:
            return
        proof.cases[in_downloader] = case
        if visit.site:
            parts.notices.site_rule(visit.origin, visit.site)
        if not visit.redirected_from:
            parts.store.count_request(visit.origin, visit.state.crawler)

    def _refuse(self, visit: Visit, decision: Decision) -> NoReturn:
        cause = cause_of(decision)
        if not visit.is_our_own:
            if cause == "unreachable":
                self._parts.holds.note_lost_request(visit.state)
            recorded = "discarded" if visit.redirected_from else cause
            self._parts.skips.add(visit.request, decision, recorded, visit.redirected_from)
        raise refusal_for(cause, decision)

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        parts = self._parts
        if isinstance(exception, Recalled):
            visit = parts.judge.visit(request)
            if visit and parts.scheduler and parts.scheduler.has_handed_out(request):
                parts.scheduler.expect_back(visit, Wait(visit.state, "pause"))
            return request
        is_scrapys = type(exception) is IgnoreRequest and str(exception) == SCRAPYS_WORDS
        if is_scrapys and parts.dry_run and (case := proof.cases.get(request)):
            parts.dry_run.note_dropped_by_scrapy(request, case)
        return None

    async def process_response(self, request: Request, response: Response) -> Response:
        parts = self._parts
        if parts.scheduler:
            parts.scheduler.crowding.note_response(request, len(response.body))
        if response.url != request.url and response.url != request.url.partition("#")[0]:
            await self._check_landing(request, response)
        if case := proof.cases.get(request):
            if response.request is not None:  # a middleware may have put another in its place
                proof.cases[response.request] = case
            if parts.uses and not (parts.scheduler and parts.scheduler.has_handed_out(request)):
                parts.uses.check_direct(request, response, case)
        return response

    async def _check_landing(self, request: Request, response: Response) -> None:
        """Check where a download handler that follows redirects itself has ended up."""
        parts = self._parts
        landed = moved(request, self._documents.url_of(request, response))
        if landed.url == request.url.partition("#")[0]:  # a script changed only the address
            return
        landed.meta[REDIRECTED_KEY] = request.url
        if visit := parts.judge.visit(landed):
            if wait := parts.gate.wait_for(visit):
                await self._wait_here(visit, wait, request)
            case = await self._case(visit)
            if parts.fetched and not visit.is_our_own and "cached" not in response.flags:
                parts.fetched.add(landed.url, case)
            self._enforce(visit, case, request)
