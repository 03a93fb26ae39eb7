"""One download through Scrapy's downloader, with a bound on its size."""

from dataclasses import dataclass

from scrapy import Request, signals
from scrapy.exceptions import StopDownload
from scrapy.http import Response

from scrapy_rfc9309.crawl.fetching.handler_options import BrowserVisit, prepare_for_curl
from scrapy_rfc9309.crawl.fetching.headers import header
from scrapy_rfc9309.crawl.scrapy_private.downloads import OwnDownloads
from scrapy_rfc9309.crawl.scrapy_private.engine import FETCH_KEY, Engine
from scrapy_rfc9309.crawl.scrapy_private.handlers import LIMIT_KEY
from scrapy_rfc9309.robots import SIZE_LIMIT

# Compression can lengthen a file a little.
WIRE_LIMIT = SIZE_LIMIT + 4096


@dataclass(slots=True)
class Hop:
    url: str
    at_home: bool = True  # on the origin first asked, which alone gets credentials
    cookie: bytes | None = None  # set by earlier hops

    # What the download showed.
    rewritten_to: str | None = None  # by a middleware, for a fetch service; it may hold a key
    proxy: str | None = None
    was_missing: bool = False
    received: int = 0
    content_encoding: str = ""
    browser: BrowserVisit | None = None


class HopDownloader:
    def __init__(self, engine: Engine, downloads: OwnDownloads) -> None:
        self._downloads = downloads
        self._running: dict[int, Hop] = {}
        self._signals = engine.crawler.signals
        self._listeners = (
            (self._about_to_send, signals.request_reached_downloader),
            (self._stop_at_limit, signals.bytes_received),
            (self._answered, signals.response_downloaded),
        )

    async def download(self, hop: Hop, request: Request, timeout: float) -> Response:
        """Return the response with its body still in `hop.content_encoding`."""
        request.meta.update(
            {FETCH_KEY: id(hop), LIMIT_KEY: WIRE_LIMIT, "download_timeout": timeout}
        )
        # Listening only during fetches spares every page these signals.
        if not self._running:
            for listener, signal in self._listeners:
                self._signals.connect(listener, signal)
        self._running[id(hop)] = hop
        try:
            return await self._downloads.download(request)
        except Exception as error:
            if hop.browser and (response := hop.browser.response_behind(error)):
                return response
            raise
        finally:
            del self._running[id(hop)]
            if not self._running:
                for listener, signal in self._listeners:
                    self._signals.disconnect(listener, signal)

    def _hop(self, request: Request) -> Hop | None:
        return self._running.get(request.meta.get(FETCH_KEY, 0))

    def _about_to_send(self, request: Request) -> None:
        # Here, because middlewares after ours add proxies, credentials and browsers.
        if not (hop := self._hop(request)):
            return
        headers, meta = request.headers, request.meta
        hop.rewritten_to = request.url if request.url != hop.url else None
        # We retry a failure ourselves, later. A retry middleware may do so while it swaps proxies.
        meta["dont_retry"] = meta.get("proxy") in (None, "", hop.proxy)
        hop.proxy = meta.get("proxy")
        hop.received, hop.content_encoding = 0, ""
        if not hop.at_home and not hop.rewritten_to:  # a service needs its own key
            headers.pop(b"Authorization", None)
            headers.pop(b"Cookie", None)
        if hop.cookie and not (headers.get(b"Cookie") or b"").endswith(hop.cookie):
            headers[b"Cookie"] = b"; ".join([*headers.getlist(b"Cookie"), hop.cookie])
        if meta.get("impersonate"):
            prepare_for_curl(request, with_login=hop.at_home)
        if meta.get("playwright"):
            hop.browser = BrowserVisit(request)

    def _stop_at_limit(self, data: bytes, request: Request) -> None:
        if hop := self._hop(request):
            hop.received += len(data)
            if hop.received > WIRE_LIMIT:
                raise StopDownload(fail=False)

    def _answered(self, response: Response, request: Request) -> None:
        if not (hop := self._hop(request)):
            return
        # It would allow everything, so it is worth one retry. After many, the last might fail.
        if 400 <= response.status < 500 and response.status != 429:
            request.meta["dont_retry"], hop.was_missing = hop.was_missing, True
        elif b"Retry-After" in response.headers:
            request.meta["dont_retry"] = True
        # Scrapy's decompression has no way to stop at a size, and fails before the status is seen.
        if b"Content-Encoding" in response.headers:
            hop.content_encoding = header(response.headers, b"Content-Encoding")
            del response.headers[b"Content-Encoding"]
