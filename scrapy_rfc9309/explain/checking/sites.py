"""Getting an origin's files and pages from a session, as a crawl gets them."""

import asyncio
import time

from scrapy import Request, signals
from scrapy.exceptions import StopDownload
from scrapy.http import Headers, HtmlResponse, Response

from scrapy_rfc9309.crawl.command import Unsent
from scrapy_rfc9309.crawl.exceptions import SiteBlocked, SkipError
from scrapy_rfc9309.crawl.fetching.headers import followable, header, reply_of
from scrapy_rfc9309.crawl.fetching.markup import refresh_target
from scrapy_rfc9309.crawl.fetching.trouble import describe, trouble_of
from scrapy_rfc9309.crawl.gate.tickets import RequestTicket
from scrapy_rfc9309.explain.checking.known import Known
from scrapy_rfc9309.explain.live import Live
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.reading import Page
from scrapy_rfc9309.origins.files import File, Files, GetFile, Name
from scrapy_rfc9309.origins.machine import Origin
from scrapy_rfc9309.origins.messages import Deny, FileArrived, Wait
from scrapy_rfc9309.origins.record import Record
from scrapy_rfc9309.origins.snapshot import NO_RULES, Snapshot
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.origins.wording import TROUBLES, site_grounds
from scrapy_rfc9309.usage.tdmrep import TDMREP_PATH

_PAGE_KEY = "_rfc9309_page"
_LARGEST_PAGE = 32 * 2**20
_TRIES = 3  # of a page whose site asks for a pause


class Sites:
    def __init__(self, live: Live) -> None:
        self._live, self._session, self._driver = live, live.session, live.session.driver
        self._crawler, self._policy = live.session.engine.crawler, live.session.config.policy
        self._crawler.signals.connect(_skip_body_without_tags, signals.headers_received)

    async def files(self, origin: str, agent: str) -> Known:
        # robots.txt itself is always allowed, so the machine goes on to tdmrep.json.
        ticket = self._queued(self._live.request(robots_url(origin), agent))
        if ticket.origin.site and not ticket.origin.site.obey:  # only other crawlers need its file
            return Known(await self._load(ticket, is_offline=False))
        files = ticket.origin.files(ticket.crawler)
        unasked = await self._wait_for(files, ticket)
        snapshot, robots, tdmrep = files.snapshot, files.robots, files.tdmrep
        if not robots.was_attempted:
            snapshot = await self._load(ticket, is_offline=True)
        elif robots.record and robots.record.last_attempt.agent != agent and not unasked:
            # The machine has one file for a name, but a site may tell its User-Agents apart.
            snapshot = await self._load(ticket, is_offline=False)
        known = Known(snapshot, unasked=unasked)
        if tdmrep and snapshot.basis != "stopped":
            known.tdmrep, known.tdmrep_record = tdmrep.content, tdmrep.record
            known.tdmrep_fetch = _what_came(origin + TDMREP_PATH, tdmrep.record, unasked)
        return known

    async def _wait_for(self, files: Files, ticket: RequestTicket) -> str | None:
        """Returns why the files cannot be asked for, unless they have come.

        The request is only asked about. If it were sent on, it would take a turn from the crawls.
        """
        while not _have_come(files):
            status = self._driver.status(ticket.origin, ticket)
            if isinstance(status, Deny):
                return f"the site is {words.verdict_word(status.decision)} for now"
            if not isinstance(status, Wait):
                break
            if not self._live.command.sits_out(status):
                return _why_waiting(ticket.origin, status)
            changed = asyncio.Event()
            self._driver.sleep(ticket.origin, status.until, changed.set)
            await changed.wait()
        return None

    async def _load(self, ticket: RequestTicket, *, is_offline: bool) -> Snapshot:
        """A robots.txt that the machine does not ask for. If `is_offline`, only a fresh copy."""
        file, done = File("robots.txt", NO_RULES), asyncio.Event()

        def take(arrived: FileArrived) -> None:
            file.record = arrived.record or file.record
            file.content = arrived.content or file.content
            if arrived.as_of is not None:
                done.set()

        get = self._get("robots.txt", ticket)._replace(is_offline=is_offline)
        self._driver.loader.start(ticket.origin, get, take)
        await done.wait()
        basis = self._policy.basis(file.record, time.time()) if file.record else "stopped"
        if is_offline and basis != "fresh":
            return Snapshot(ticket.origin.name)
        return Snapshot(ticket.origin.name, basis, file.record, file.content)

    async def page(
        self, url: str, agent: str, known: Known | None
    ) -> tuple[Page, Response | str | None]:
        """What came of it, and the page itself or the URL that it redirects to."""
        request = self._live.request(url, agent)
        request.meta.update(
            dict.fromkeys(("dont_redirect", "dont_retry", "dont_merge_cookies", _PAGE_KEY), True),
            download_timeout=self._session.config.fetch_timeout,
            download_maxsize=_LARGEST_PAGE,
        )
        ticket, page = self._queued(request), None  # which keeps the origin in memory
        if known:
            self._remind(ticket, known)
        for _ in range(_TRIES):
            try:
                response = await self._crawler.engine.download_async(request.copy())
            except (Unsent, SkipError) as error:
                why = _why_unsent(ticket.origin, error)
                return page or Page(url, None, f"not fetched, as {why}"), None
            except Exception as error:
                trouble = trouble_of(error, direct=True)
                return Page(url, None, TROUBLES.get(trouble) or describe(error, None)), None
            reply = reply_of(response)
            is_read = 200 <= response.status < 300 and not reply.challenge
            problem = reply.words if reply.challenge else f"HTTP {response.status}"
            page = Page(url, response.status, None if is_read else problem)
            asks_to_wait = reply.may_be_a_ban or reply.retry_after is not None
            if not (asks_to_wait and self._session.config.max_backoff):
                break
        assert page
        return page, _points_to(response, url) or (None if page.problem else response)

    def _remind(self, ticket: RequestTicket, known: Known) -> None:
        """The driver forgets origins, and would fetch their files again."""
        snapshot, origin = known.snapshot, ticket.origin
        if origin.files(ticket.crawler).robots.record is None:
            files: list[tuple[Name, Record | None, object]] = [
                ("robots.txt", snapshot.record, snapshot.last_good_file),
                ("tdmrep.json", known.tdmrep_record, known.tdmrep),
            ]
            for name, record, content in files:
                if record:
                    arrived = FileArrived(self._get(name, ticket), record, content, time.time())
                    self._driver.receive(origin, arrived)

    def _queued(self, request: Request) -> RequestTicket:
        ticket = self._session.tickets.in_queue(request, has_met_middlewares=True)
        assert ticket  # the URL was read as a usable one
        return ticket

    def _get(self, name: Name, ticket: RequestTicket) -> GetFile:
        cause, now = ticket.request, time.time()
        return GetFile(name, ticket.crawler, ticket.agent, cause, None, self._policy, now)


def _have_come(files: Files) -> bool:
    if not files.robots.was_attempted or files.robots.is_coming:
        return False
    return files.snapshot.basis == "stopped" or not files.tdmrep or files.tdmrep.was_attempted


def _why_waiting(origin: Origin, wait: Wait) -> str:
    if wait.reason == "pause":
        until = words.local_time(wait.ends, "%Y-%m-%d %H:%M:%S %Z")
        return f"the site is paused until {until}, after {wait.answer}"
    if wait.reason == "hold" and origin.site:
        return site_grounds(origin.site)
    return "robots.txt is unreachable"


def _why_unsent(origin: Origin, error: Unsent | SkipError) -> str:
    if isinstance(error, Unsent):
        return _why_waiting(origin, error.wait)
    if isinstance(error, SiteBlocked) and error.decision.site:
        return site_grounds(error.decision.site)
    return str(error)


def _what_came(url: str, record: Record | None, unasked: str | None) -> Page:
    if record is None:
        return Page(url, None, f"not fetched, as {unasked}")
    fetch = record.last_attempt
    return Page(
        fetch.redirected_to or url, fetch.status, None if fetch.good else words.what_failed(fetch)
    )


def _points_to(response: Response, url: str) -> str | None:
    if 300 <= response.status < 400:
        return followable(response.headers.get(b"Location") or b"", url)
    if response.status < 300 and isinstance(response, HtmlResponse):
        target = refresh_target(response.text, url)
        return followable(target, url) if target else None
    return None


def _skip_body_without_tags(headers: Headers, request: Request) -> None:
    media_type = header(headers, b"Content-Type").lower()
    if (
        _PAGE_KEY in request.meta
        and media_type
        and not ("html" in media_type or "xml" in media_type)
    ):
        headers.pop(b"Content-Encoding", None)
        raise StopDownload(fail=False)
