"""Getting an origin's files and pages from the crawl's state machines."""

import asyncio
import time
from dataclasses import replace

from scrapy import Request, signals
from scrapy.exceptions import StopDownload
from scrapy.http import Headers, HtmlResponse, Response

from scrapy_rfc9309.crawl.fetching.headers import followable, header, reply_of
from scrapy_rfc9309.crawl.fetching.markup import refresh_target
from scrapy_rfc9309.crawl.fetching.trouble import describe, trouble_of
from scrapy_rfc9309.explain.checking.known import Known
from scrapy_rfc9309.explain.crawling import Crawl, Unsent, why_waiting
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.reading import Page
from scrapy_rfc9309.origins.files import File, GetFile, Name
from scrapy_rfc9309.origins.messages import Ask, Deny, FileArrived, Wait
from scrapy_rfc9309.origins.record import Record
from scrapy_rfc9309.origins.snapshot import NO_RULES, Snapshot
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.usage.tdmrep import TDMREP_PATH

_PAGE_KEY = "_rfc9309_page"
_LARGEST_PAGE = 32 * 2**20
_TRIES = 3  # of a page whose site asks for a pause


class Sites:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl, self._policy = crawl, crawl.config.policy
        crawl.engine.crawler.signals.connect(_skip_body_without_tags, signals.headers_received)

    async def files(self, origin: str, agent: str) -> Known:
        # robots.txt itself is always allowed, so the machine goes on to tdmrep.json.
        ask = self._ask(self._crawl.request(robots_url(origin), agent))
        if ask.origin.site and not ask.origin.site.obey:  # only other crawlers need its file
            return Known(await self._load(ask, is_offline=False))
        files = ask.origin.files(ask.crawler)
        robots, tdmrep = files.robots, files.tdmrep

        def have_come() -> bool:
            if not robots.was_attempted or robots.is_coming:
                return False
            return files.snapshot.basis == "stopped" or not tdmrep or tdmrep.was_attempted

        status = await self._crawl.wait(replace(ask, is_queued=True), have_come)
        snapshot, unasked = files.snapshot, None
        if isinstance(status, Wait):
            unasked = why_waiting(ask, status)
        elif isinstance(status, Deny):
            unasked = f"the site is {words.verdict_word(status.decision)} for now"
        if not robots.was_attempted:
            snapshot = await self._load(ask, is_offline=True)
        elif robots.record and robots.record.last_attempt.agent != agent and not unasked:
            # The machine has one file for a name, but a site may tell its User-Agents apart.
            snapshot = await self._load(ask, is_offline=False)
        known = Known(snapshot, unasked=unasked)
        if tdmrep and snapshot.basis != "stopped":
            known.tdmrep, known.tdmrep_record = tdmrep.content, tdmrep.record
            known.tdmrep_fetch = _what_came(origin + TDMREP_PATH, tdmrep.record, unasked)
        return known

    async def _load(self, ask: Ask, *, is_offline: bool) -> Snapshot:
        """A robots.txt that the machine does not ask for. If `is_offline`, only a fresh copy."""
        file, done = File("robots.txt", NO_RULES), asyncio.Event()

        def take(arrived: FileArrived) -> None:
            file.record = arrived.record or file.record
            file.content = arrived.content or file.content
            if arrived.as_of is not None:
                done.set()

        get = self._get("robots.txt", ask)._replace(is_offline=is_offline)
        self._crawl.driver.loader.start(ask.origin, get, take)
        await done.wait()
        basis = self._policy.basis(file.record, time.time()) if file.record else "stopped"
        if is_offline and basis != "fresh":
            return Snapshot(ask.origin.name)
        return Snapshot(ask.origin.name, basis, file.record, file.content)

    async def page(
        self, url: str, agent: str, known: Known | None
    ) -> tuple[Page, Response | str | None]:
        """What came of it, and the page itself or the URL that it redirects to."""
        request = self._crawl.request(url, agent)
        request.meta.update(
            dict.fromkeys(("dont_redirect", "dont_retry", "dont_merge_cookies", _PAGE_KEY), True),
            download_timeout=self._crawl.config.fetch_timeout,
            download_maxsize=_LARGEST_PAGE,
        )
        ask, page = self._ask(request), None  # which keeps the origin in memory
        if known:
            self._remind(ask, known)
        for _ in range(_TRIES):
            try:
                response = await self._crawl.download(request.copy())
            except Unsent as why:
                return page or Page(url, None, f"not fetched, as {why}"), None
            except Exception as error:
                trouble = trouble_of(error, direct=True)
                return Page(url, None, words.TROUBLES.get(trouble) or describe(error, None)), None
            reply = reply_of(response)
            is_read = 200 <= response.status < 300 and not reply.challenge
            problem = reply.words if reply.challenge else f"HTTP {response.status}"
            page = Page(url, response.status, None if is_read else problem)
            if reply.kind != "slower" or not ask.origin.pages.pause(time.time()):
                break
        assert page
        return page, _points_to(response, url) or (None if page.problem else response)

    def _remind(self, ask: Ask, known: Known) -> None:
        """The driver forgets origins, and would fetch their files again."""
        snapshot, origin = known.snapshot, ask.origin
        if origin.files(ask.crawler).robots.record is None:
            files: list[tuple[Name, Record | None, object]] = [
                ("robots.txt", snapshot.record, snapshot.last_good_file),
                ("tdmrep.json", known.tdmrep_record, known.tdmrep),
            ]
            for name, record, content in files:
                if record:
                    arrived = FileArrived(self._get(name, ask), record, content, time.time())
                    self._crawl.driver.receive(origin, arrived)

    def _ask(self, request: Request) -> Ask:
        ask = self._crawl.ask_of(request)
        assert ask
        return ask

    def _get(self, name: Name, ask: Ask) -> GetFile:
        return GetFile(name, ask.crawler, ask.agent, ask.request, None, self._policy, time.time())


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
