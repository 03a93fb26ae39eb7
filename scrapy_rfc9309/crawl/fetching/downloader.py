"""One hop's way through Scrapy's downloader, with bounds on its size, its time and its tries."""

from collections.abc import Awaitable
from itertools import count
from typing import Any

from scrapy import Request, signals
from scrapy.exceptions import IgnoreRequest, StopDownload
from scrapy.http import Response
from scrapy.utils.asyncio import call_later
from scrapy.utils.defer import deferred_from_coro, ensure_awaitable
from twisted.python.failure import Failure

from scrapy_rfc9309.crawl.concurrency import Latch
from scrapy_rfc9309.crawl.fetching.borrowing import OWN_META
from scrapy_rfc9309.crawl.fetching.handler_options import BrowserVisit, prepare_for_curl
from scrapy_rfc9309.crawl.fetching.hops import OURS_KEY, Hop, Sent
from scrapy_rfc9309.crawl.fetching.limits import FetchLimits
from scrapy_rfc9309.crawl.fetching.project_faults import ProjectFault
from scrapy_rfc9309.crawl.fetching.trouble import trouble_of
from scrapy_rfc9309.crawl.scrapy_private.downloads import Abandoned, OwnDownloads, Step
from scrapy_rfc9309.crawl.scrapy_private.engine import FETCH_KEY, Download, Engine
from scrapy_rfc9309.robots import SIZE_LIMIT

# Compression can lengthen a file a little.
_WIRE_LIMIT = SIZE_LIMIT + 4096
_MOST_REPLACEMENTS = 30
# A handler that keeps to `download_timeout` gets to end the download in its own way.
_GRACE = 0.25


class HopDownloader:
    def __init__(self, engine: Engine, downloads: OwnDownloads) -> None:
        self._engine, self._downloads = engine, downloads
        self._limits = FetchLimits(engine.crawler.settings)
        self._running: dict[int, Hop] = {}  # by the FETCH_KEY of their requests
        self._keys = count(1)
        self._listeners = (
            (self._prepare, signals.request_reached_downloader),
            (self._stop_at_limit, signals.bytes_received),
        )

    def open(self) -> None:
        self._engine.around_sending(self._send)
        self._downloads.around_project_middlewares(self._take_step)
        self._downloads.ignore_stops(self._is_for_a_file, but_from=self._stop_at_limit)

    async def download(self, hop: Hop, request: Request) -> Response:
        """Return the answer that counts, or raise why there is none."""
        key = next(self._keys)
        request.meta.update({FETCH_KEY: key, OURS_KEY: True, "download_timeout": hop.timeout})
        hop.sent = hop.failure = hop.replaced = hop.stand_in = None
        hop.replacements = 0
        outcome: Response | Exception
        self._begin(key, hop)
        try:
            outcome = await self._downloads.download(request)
        except Abandoned:
            raise
        except Exception as error:
            outcome = error
        finally:
            self._end(key)
        outcome = hop.answer_that_counts(outcome)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _begin(self, key: int, hop: Hop) -> None:
        # Listening only during fetches spares every page these signals.
        if not self._running:
            for listener, signal in self._listeners:
                self._engine.crawler.signals.connect(listener, signal)
        self._running[key] = hop

    def _end(self, key: int) -> None:
        del self._running[key]
        if not self._running:
            for listener, signal in self._listeners:
                self._engine.crawler.signals.disconnect(listener, signal)

    def _hop(self, request: Request) -> Hop | None:
        return self._running.get(request.meta.get(FETCH_KEY, 0))

    def _is_for_a_file(self, request: Request) -> bool:
        hop = self._hop(request)
        return hop is not None and hop.is_file and hop.request is request

    # In the project's middlewares.

    async def _take_step(self, step: Step) -> Any:
        hop = self._hop(step.request)
        if hop is None:
            return await ensure_awaitable(step.run())
        deadline = call_later(hop.patience, self._end_kept_request, hop, step)
        try:
            result = await ensure_awaitable(step.run())
        except Exception as error:
            if step.method != "process_exception" and not (hop.sent or hop.failure):
                hop.failure = _failure_in_middleware(step, error)
            raise
        finally:
            deadline.cancel()
        is_changed = result is not None and result is not step.response
        if is_changed and (step.method == "process_request" or hop.stand_in is None):
            hop.stand_in = step.middleware, step.method
        if not isinstance(result, Request):
            return result
        if step.method != "process_request" and not hop.may_try_again:
            return step.response  # as if the middleware had let the answer or the error pass
        return self._adopt(hop, step, result)

    def _end_kept_request(self, hop: Hop, step: Step) -> None:
        what_it_did = f"kept the request for {hop.patience:g} s"
        fault = ProjectFault.in_middleware(step.middleware, step.method, what_it_did)
        hop.failure = hop.failure or fault
        self._downloads.cancel(step.request.meta[FETCH_KEY])

    def _adopt(self, hop: Hop, step: Step, request: Request) -> Request:
        """Even a request for a token may go on, as the middleware may return to ours after it."""
        hop.replacements += 1
        fault = ProjectFault.replaced(step.middleware, step.method)
        if hop.replacements > _MOST_REPLACEMENTS:
            hop.replaced = fault
            raise IgnoreRequest(f"{fault} without end")
        is_ours = hop.is_asked_for_by(request)
        hop.replaced = None if is_ours else fault
        if FETCH_KEY not in request.meta:  # it must not wait for the file that waits for it
            request.meta[FETCH_KEY] = step.request.meta[FETCH_KEY]
            request.meta.setdefault("dont_obey_robotstxt", not hop.is_obeying)
            if is_ours:
                request.meta.update(OWN_META, download_timeout=hop.timeout)
                request.meta[OURS_KEY] = True
        return request

    # After them, as they add proxies, credentials and browsers.

    def _prepare(self, request: Request) -> None:
        hop = self._hop(request)
        if hop is None or not hop.is_asked_for_by(request):
            return
        headers, meta = request.headers, request.meta
        hop.request, hop.received = request, 0
        hop.rewritten_to = request.url if request.url != hop.url else None
        hop.proxy = meta.get("proxy")
        if not hop.at_home and not hop.rewritten_to:  # a service needs its own key
            for name in (b"Authorization", b"Cookie", b"Host"):
                headers.pop(name, None)
        _set_cookies(hop, request)
        if meta.get("impersonate"):
            prepare_for_curl(request, with_login=hop.at_home)

    def _stop_at_limit(self, data: bytes, request: Request) -> None:
        hop = self._hop(request)
        if hop and hop.request is request:
            hop.received += len(data)
            if hop.received > _WIRE_LIMIT:
                raise StopDownload(fail=False)

    # Around the download handler.

    def _send(self, download: Download, request: Request) -> Awaitable[Response]:
        hop = self._hop(request) if self._running else None
        if hop is None:
            return download(request)
        if hop.request is not request:  # a middleware's own, which the fetch waits for
            return _within(hop.patience, download(request))
        return self._try(hop, download, request)

    async def _try(self, hop: Hop, download: Download, request: Request) -> Response:
        async with self._limits.room_for(hop.url):
            if self._hop(request) is None:
                raise IgnoreRequest("The fetch was abandoned")
            hop.tries += 1
            hop.sent = hop.failure = None
            try:
                response = await self._from_handler(hop, download, request)
                hop.sent = Sent.read(response)
            except Exception as error:
                hop.failure = error
                raise
            finally:
                request.meta["dont_retry"] = not _is_worth_a_retry(hop)
        if hop.has_failed:
            self._limits.note_failed_answer()
        hop.cookies.take(hop.sent.response, hop.url)
        return hop.sent.response

    async def _from_handler(self, hop: Hop, download: Download, request: Request) -> Response:
        is_built_in = self._downloads.has_built_in_handler(request)
        seconds = hop.timeout + _GRACE if is_built_in else hop.patience
        if is_built_in and not self._limits.may_keep_connection(len(self._running)):
            request.headers.setdefault(b"Connection", b"close")
        browser = BrowserVisit(request) if request.meta.get("playwright") else None
        try:
            response = await _within(seconds, download(request))
        except StopDownload as stop:  # with `fail=True`
            if stop.response is None:
                raise
            return stop.response
        except Exception as error:
            behind = browser.response_behind(error) if browser else None
            if behind is None:
                raise
            return behind
        if browser and browser.body is not None:
            return response.replace(body=browser.body)
        return response


def _failure_in_middleware(step: Step, error: Exception) -> Exception:
    """An error of the network is the site's, as the middleware may be downloading by itself."""
    if isinstance(error, IgnoreRequest) or trouble_of(error, direct=False) == "other":
        return ProjectFault.raised(step.middleware, step.method, error)
    return error


def _is_worth_a_retry(hop: Hop) -> bool:
    """We retry a failure ourselves, later. At once it is only of use through another proxy."""
    if not hop.has_failed:
        return hop.may_try_again
    says_when = hop.sent is not None and b"Retry-After" in hop.sent.response.headers
    return hop.may_try_again and bool(hop.proxy) and not says_when


def _set_cookies(hop: Hop, request: Request) -> None:
    """The site's latest take the place of those of the last try, after the project's own."""
    cookie = hop.cookies.header_for(hop.url)
    if cookie is None and hop.cookie_sent is None:
        return
    before = b"; ".join(request.headers.getlist(b"Cookie"))
    projects = before.removesuffix(hop.cookie_sent or b"").removesuffix(b"; ")
    request.headers[b"Cookie"] = b"; ".join(filter(None, [projects, cookie])) or None
    hop.cookie_sent = cookie


async def _within(seconds: float, download: Awaitable[Response]) -> Response:
    """Some handlers time each read by itself, and some never report a failed connection."""
    outcomes: list[Response | Failure] = []
    ended = Latch()

    def end(outcome: Response | Failure) -> None:
        outcomes.append(outcome)
        ended.open()

    running = deferred_from_coro(download).addBoth(end)
    await ended.wait(seconds)
    if not outcomes:
        running.cancel()
        raise TimeoutError(f"the download took longer than {seconds:.0f} s")
    if isinstance(outcomes[0], Failure):
        outcomes[0].raiseException()
    return outcomes[0]
