"""Getting a site's file: through its redirects, within limits, and the way that a page goes."""

from dataclasses import dataclass
from http.cookiejar import DefaultCookiePolicy

from scrapy import Request
from scrapy.http import Response
from scrapy.http.cookies import CookieJar

from scrapy_rfc9309.crawl.fetching import codings, markup
from scrapy_rfc9309.crawl.fetching.borrowing import Borrower
from scrapy_rfc9309.crawl.fetching.headers import followable, header
from scrapy_rfc9309.crawl.fetching.hops import Hop, HopDownloader
from scrapy_rfc9309.crawl.fetching.trouble import describe, is_our_fault, trouble_of
from scrapy_rfc9309.crawl.scrapy_private.downloads import Abandoned, OwnDownloads
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.origins.record import Trouble
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.robots import SIZE_LIMIT

MAX_REDIRECTS = 5  # RFC 9309 2.3.1.2

# One byte past the limit tells the reader that the file was cut.
_KEPT = SIZE_LIMIT + 1
# A browser may write a character of the file as six: `&nbsp;`.
_LONGEST_PAGE = 6 * _KEPT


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


class Client:
    def __init__(self, engine: Engine, config: Config) -> None:
        self._engine = engine
        self.downloads = OwnDownloads(engine, is_unobtrusive=config.dry_run)
        self._downloader = HopDownloader(engine, self.downloads)
        self._borrower = Borrower(engine.crawler.settings, config.fetch_meta)
        self._timeout = config.fetch_timeout

    async def get(
        self,
        url: str,
        page: Request,
        timeout: float | None = None,
        max_redirects: int = MAX_REDIRECTS,
        *,
        obeying: bool = False,
    ) -> Answer:
        """Get `url`, which is escaped and of the same origin as `page`. A failure is an answer too.

        `timeout` is for each hop. If `obeying`, the hops are checked and paced as pages are.
        """
        hop, cookies = Hop(url), None
        asked: list[tuple[str, bytes | None]] = []
        while True:
            answer = await self._ask(hop, page, timeout or self._timeout, obeying)
            if hop.url != url:
                answer.redirected_to = answer.redirected_to or hop.url
            target = answer.points_to
            if answer.response is None or target is None or len(asked) == max_redirects:
                return answer
            asked.append((hop.url, hop.cookie))
            cookies = cookies or _Cookies()
            cookies.take(answer.response, hop.url)
            hop = Hop(target, origin_of(target) == origin_of(url), cookies.header_for(target))
            if (hop.url, hop.cookie) in asked:
                return answer

    async def _ask(self, hop: Hop, page: Request, timeout: float, obeying: bool) -> Answer:
        try:
            request = self._borrower.request(hop.url, page, with_login=hop.at_home)
            request.meta["dont_obey_robotstxt"] = not obeying
            hop.url = request.url  # as Scrapy spells it
            if obeying and hop.at_home:
                self._engine.count_as_last_download(page, request)
            response = await self._downloader.download(hop, request, timeout)
        except Abandoned:
            raise
        except Exception as error:
            if is_our_fault(error):
                raise
            trouble = trouble_of(error, direct=not (hop.proxy or hop.rewritten_to))
            words = "through a proxy: " * bool(hop.proxy) + describe(error, hop.rewritten_to)
            return Answer(exception=error, error=words, trouble=trouble)

        if hop.at_home:
            self._engine.count_as_last_download(request, page)
        answer = Answer(response)
        # A browser follows redirects itself.
        if response.url != hop.url and not hop.rewritten_to:
            answer.redirected_to = followable(response.url, hop.url)
        url = answer.redirected_to or hop.url
        if 200 <= response.status < 300:
            try:
                _read(answer, response, hop.content_encoding, url)
            except ValueError as error:
                answer.error = f"unreadable body: {error}"
                answer.trouble = "reset" if "dataloss" in response.flags else None
        elif 300 <= response.status < 400:
            answer.points_to = followable(response.headers.get(b"Location") or b"", url)
        return answer


class _Cookies:
    """The cookies of one fetch. The crawl's own jars neither give nor get any."""

    def __init__(self) -> None:
        as_browsers_do = DefaultCookiePolicy(
            strict_domain=True, strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain
        )
        self._jar = CookieJar(as_browsers_do)

    def take(self, response: Response, url: str) -> None:
        if b"Set-Cookie" in response.headers:
            self._jar.extract_cookies(response, Request(url))

    def header_for(self, url: str) -> bytes | None:
        if not self._jar:
            return None
        request = Request(url)
        self._jar.add_cookie_header(request)
        return request.headers.get(b"Cookie")


def _read(answer: Answer, response: Response, content_encoding: str, url: str) -> None:
    """Take the file in a 2xx response, or where it points. Raises ValueError if unreadable."""
    body = response.body
    if content_encoding:
        body = codings.decode(body, content_encoding, _KEPT)
    is_cut = "dataloss" in response.flags or "download_stopped" in response.flags
    if is_cut and len(body) < _KEPT:
        raise ValueError("it was cut short")

    content_type = header(response.headers, b"Content-Type")
    if page := markup.as_page(body[:_LONGEST_PAGE], content_type):
        if (text := markup.preformatted_text(page)) is not None:
            if len(text) < _KEPT <= len(body) and "</pre" not in page.lower():
                text = text[: text.rfind(b"\n") + 1]  # half a rule is another rule
            body, answer.from_page = text, True
        elif (target := markup.refresh_target(page, url)) and (target := followable(target, url)):
            body, answer.points_to = b"", target
    answer.body = body[:_KEPT]
