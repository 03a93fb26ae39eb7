"""Getting a site's file: through its redirects, within limits, and the way that a page goes."""

import time
from dataclasses import dataclass

from scrapy import Request
from scrapy.exceptions import IgnoreRequest, NotSupported
from scrapy.http import Response

from scrapy_rfc9309.crawl.concurrency import sleep
from scrapy_rfc9309.crawl.fetching import markup
from scrapy_rfc9309.crawl.fetching.borrowing import Borrower
from scrapy_rfc9309.crawl.fetching.cookies import Cookies
from scrapy_rfc9309.crawl.fetching.downloader import HopDownloader
from scrapy_rfc9309.crawl.fetching.headers import challenge_in, followable, header
from scrapy_rfc9309.crawl.fetching.hops import KEPT, Hop
from scrapy_rfc9309.crawl.fetching.project_faults import FaultLog, ProjectFault
from scrapy_rfc9309.crawl.fetching.trouble import (
    describe,
    is_our_fault,
    is_short_of_files,
    trouble_of,
)
from scrapy_rfc9309.crawl.scrapy_private.downloads import Abandoned, OwnDownloads
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.origins.record import Trouble
from scrapy_rfc9309.origins.urls import origin_of

MAX_REDIRECTS = 5  # RFC 9309 2.3.1.2

# A browser may write a character of the file as six: `&nbsp;`.
_LONGEST_PAGE = 6 * KEPT
_PAUSE_WHEN_SHORT_OF_FILES = 0.5


@dataclass(slots=True)
class Answer:
    """How the last hop ended."""

    response: Response | None = None  # for its status and headers
    exception: Exception | None = None  # why there is no response
    body: bytes = b""  # of a 2xx: decoded, and at most one byte longer than the size limit
    error: str | None = None  # why there is no response, or why its body is of no use
    trouble: Trouble | None = None
    points_to: str | None = None  # a redirect, which was not followed if this is the last hop
    redirected_to: str | None = None  # the last hop's URL, unless it is the first
    from_page: bool = False  # the body was taken out of an HTML page
    doubt: str | None = None  # why a 2xx may not be the site's; its body is not kept


class Client:
    def __init__(self, engine: Engine, config: Config) -> None:
        settings = engine.crawler.settings
        self._engine = engine
        self.downloads = OwnDownloads(engine, is_unobtrusive=config.dry_run)
        self._downloader = HopDownloader(engine, self.downloads)
        self._borrower = Borrower(settings, config.fetch_meta)
        self._faults = FaultLog(engine.crawler)
        self._timeout = config.fetch_timeout
        self._fails_on_dataloss = settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")

    def open(self) -> None:
        """Once the engine exists."""
        self._downloader.open()

    async def get(
        self,
        url: str,
        page: Request,
        timeout: float | None = None,
        max_redirects: int = MAX_REDIRECTS,
        *,
        obeying: bool = False,
        is_file: bool = True,
    ) -> Answer:
        """Get `url`, which is escaped and of the same origin as `page`. A failure is an answer too.

        `timeout` is for each download. If `obeying`, the hops are checked and paced as pages are.
        Unless it `is_file`, `url` is a page, and middlewares are not told to treat it otherwise.
        """
        cookies, target = Cookies(), url
        asked: list[tuple[str, bytes | None]] = []
        while True:
            at_home = origin_of(target) == origin_of(url)
            hop = Hop(target, timeout or self._timeout, cookies, at_home, obeying, is_file)
            answer = await self._ask(hop, page)
            if hop.is_worth_asking_with_cookie:
                answer = await self._ask(hop, page)
            if asked and hop.url != asked[0][0]:
                answer.redirected_to = answer.redirected_to or hop.url
            if answer.response is None or answer.points_to is None or len(asked) == max_redirects:
                return answer
            asked.append((hop.url, hop.cookie_sent))
            cookies.take(answer.response, hop.url)
            target = answer.points_to
            if (target, cookies.header_for(target)) in asked:
                return answer

    async def _ask(self, hop: Hop, page: Request) -> Answer:
        """A shortage of open files passes as other downloads end, so it is waited out."""
        give_up_at = time.monotonic() + hop.patience
        while True:
            answer = await self._ask_once(hop, page)
            if answer.exception is None or not is_short_of_files(answer.exception):
                break
            if time.monotonic() > give_up_at:
                answer = _blame(ProjectFault.short_of_files())
                break
            await sleep(_PAUSE_WHEN_SHORT_OF_FILES)
            if self._engine.closing:
                raise Abandoned
            hop.tries = 0
        if isinstance(answer.exception, ProjectFault) and hop.is_file:
            self._faults.tell(hop.url, answer.exception)
        return answer

    async def _ask_once(self, hop: Hop, page: Request) -> Answer:
        try:
            request = self._borrower.request(hop.url, page, at_home=hop.at_home)
        except ValueError as error:
            return Answer(exception=error, error=describe(error, None), trouble="other")
        request.meta["dont_obey_robotstxt"] = not hop.is_obeying
        if hop.is_file:
            request.meta["is_robotstxt_request"] = True  # as Scrapy 2.20 marks its own
        elif request.url == page.url:  # a page is asked for again, and may need its key or cookie
            request.headers.update(page.headers)
        hop.url = request.url  # as Scrapy spells it
        if hop.is_obeying and hop.at_home:
            self._engine.count_as_last_download(page, request)
        try:
            response = await self._downloader.download(hop, request)
        except Abandoned:
            raise
        except Exception as error:
            return _failed(hop, error)
        if hop.at_home:
            self._engine.count_as_last_download(request, page)
        return self._answered(hop, page, response)

    def _answered(self, hop: Hop, page: Request, response: Response) -> Answer:
        answer = Answer(response)
        # A browser follows redirects itself. A service's URL is no redirect, and may hold a key.
        if response.url != hop.url and not (hop.rewritten_to or hop.replaced):
            answer.redirected_to = followable(response.url, hop.url)
        url = answer.redirected_to or hop.url
        if 300 <= response.status < 400:
            answer.points_to = followable(response.headers.get(b"Location") or b"", url)
        if not 200 <= response.status < 300:
            return answer

        sent = hop.sent if hop.sent and hop.sent.response.body == response.body else None
        is_stopped = hop.is_file and "download_stopped" in response.flags
        is_cut = (is_stopped or "dataloss" in response.flags) and len(response.body) < KEPT
        is_strict = page.meta.get("download_fail_on_dataloss", self._fails_on_dataloss)
        if sent and sent.damage:
            answer.error = f"unreadable body: {sent.damage}"
        elif is_cut and (is_strict or not response.body):
            answer.error = "unreadable body: it was cut short"
        else:
            _read(answer, response, url)
        if answer.error and is_cut:
            answer.trouble = "reset"
        if answer.error or answer.points_to or not hop.is_file or challenge_in(response):
            return answer
        if hop.is_straight_from_site(response) or hop.reads_as_file(answer.body):
            return answer
        return self._without_rules(hop, response, answer.body)

    def _without_rules(self, hop: Hop, response: Response, body: bytes) -> Answer:
        """A middleware's 2xx that does not read as the file. It may be a token, so it is not kept.

        Many sites do send nothing or a web page, which a middleware may just have passed on.
        """
        middleware, method = hop.stand_in or ("a downloader middleware", "process_request")
        if body.strip() and not markup.as_page(body, header(response.headers, b"Content-Type")):
            what_it_did = "answered with something other than the file"
            return _blame(ProjectFault.in_middleware(middleware, method, what_it_did))
        what_it_did = f"answered with {'a web page' if body.strip() else 'an empty body'}"
        fault = ProjectFault.in_middleware(middleware, method, what_it_did)
        self._faults.warn_of_doubt(hop.url, fault)
        return Answer(response, doubt=str(fault))


def _failed(hop: Hop, error: Exception) -> Answer:
    if isinstance(error, ProjectFault):
        return _blame(error)
    if is_our_fault(error):
        raise error
    trouble = trouble_of(error, direct=not (hop.proxy or hop.rewritten_to))
    words = describe(error, hop.rewritten_to)
    is_from_the_network = error is hop.failure and not isinstance(error, NotSupported)
    # An IgnoreRequest that no middleware of the project's has raised is our own gate's.
    if trouble == "other" and not (is_from_the_network or isinstance(error, IgnoreRequest)):
        return _blame(ProjectFault.in_downloader(error, words))
    if hop.proxy:
        words = f"through a proxy: {words}"
    return Answer(exception=error, error=words, trouble=trouble)


def _blame(fault: ProjectFault) -> Answer:
    return Answer(exception=fault, error=str(fault), trouble="project")


def _read(answer: Answer, response: Response, url: str) -> None:
    """Take the file in a 2xx response, or where it points."""
    body = response.body
    content_type = header(response.headers, b"Content-Type")
    if page := markup.as_page(body[:_LONGEST_PAGE], content_type):
        if (text := markup.preformatted_text(page)) is not None:
            if len(text) < KEPT <= len(body) and "</pre" not in page.lower():
                text = text[: text.rfind(b"\n") + 1]  # half a rule is another rule
            body, answer.from_page = text, True
        elif (target := markup.refresh_target(page, url)) and (target := followable(target, url)):
            body, answer.points_to = b"", target
    answer.body = body[:KEPT]
