"""Getting a robots.txt through Scrapy's own downloader."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from OpenSSL import SSL
from scrapy import Request, signals
from scrapy.exceptions import IgnoreRequest, StopDownload
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.engine import Engine
from scrapy_rfc9309.crawl.fetching import responses
from scrapy_rfc9309.origins.record import Fetch, Record, record_after
from scrapy_rfc9309.origins.urls import origin_of, robots_url, scrub_credentials

MAX_REDIRECTS = 5  # RFC 9309 2.3.1.2

# Marks our own requests, by value, so that it survives a middleware that copies them.
FETCH_KEY = "_rfc9309_fetch"

_META = {
    "allow_offsite": True,
    "autothrottle_dont_adjust_delay": True,
    "dont_cache": True,  # the HTTP cache would pin a 503 for good
    "dont_merge_cookies": True,
    "dont_obey_robotstxt": True,
    "dont_redirect": True,
    "dont_retry": True,
    "download_fail_on_dataloss": False,
    "download_maxsize": 0,  # it would throw the body away, and we keep its beginning
    "download_warnsize": 0,
}


class Abandoned(Exception):
    """The crawl is closing, and nothing needs the answer any more."""


@dataclass(slots=True)
class _Hop:
    elsewhere: bool  # on another origin than the one first asked
    received: int = 0
    encoding: str = ""


class Fetcher:
    def __init__(
        self, engine: Engine, config: Config, needed: Callable[[str], bool] = lambda _: True
    ) -> None:
        self._engine = engine
        self._policy = config.policy
        self._timeout = config.fetch_timeout
        self._needed = needed
        self._hops: dict[int, _Hop] = {}
        self._signals = engine.crawler.signals
        self._handlers = (
            (self._stop_at_limit, signals.bytes_received),
            (self._keep_compressed, signals.response_downloaded),
        )

    async def fetch(
        self, origin: str, record: Record | None, cause: Request, agent: str
    ) -> tuple[Fetch, bytes]:
        """Make one attempt, with the proxy and User-Agent of `cause`. A failure is a result too."""
        stats = self._engine.stats
        try:
            response, encoding = await self._follow_redirects(origin, cause)
            fetch, body = responses.result_of(response, encoding, time.time())
        except Abandoned:
            raise
        except Exception as error:
            fetch, body = Fetch("unreachable", time.time(), agent, error=_describe(error)), b""
            if not isinstance(error, IgnoreRequest):
                stats.inc_value(f"robotstxt/exception_count/{type(error)}")
        else:
            moved = response.url if response.url != robots_url(origin) else None
            fetch = replace(fetch, agent=agent, redirected_to=moved)
            stats.inc_value("robotstxt/response_count")
            stats.inc_value(f"robotstxt/response_status_count/{response.status}")
        stats.inc_value("robotstxt/request_count")

        if not fetch.good and self._policy.asks_whether_site_is_up(
            record_after(origin, record, fetch), fetch.at
        ):
            site_up = await self._site_is_up(origin, cause)
            fetch = replace(fetch, site_up=site_up, at=time.time())
        return fetch, body

    async def _follow_redirects(self, origin: str, cause: Request) -> tuple[Response, str]:
        visited = [robots_url(origin)]
        while True:
            response, encoding = await self._download(visited[-1], origin, cause)
            target = responses.redirect_target(response)
            if target is None or target in visited or len(visited) > MAX_REDIRECTS:
                return response, encoding
            visited.append(target)

    async def _site_is_up(self, origin: str, cause: Request) -> bool:
        try:
            response, _ = await self._download(f"{origin}/", origin, cause)
        except Abandoned:
            raise
        except Exception:
            return False
        return 200 <= response.status < 400

    async def _download(self, url: str, origin: str, cause: Request) -> tuple[Response, str]:
        if not self._needed(origin):
            raise Abandoned
        hop = _Hop(elsewhere=origin_of(url) != origin)
        request = self._request(url, cause, id(hop))
        if hop.elsewhere:
            self._signals.connect(self._drop_credentials, signals.request_reached_downloader)
        # Listening only during fetches spares every page these signals.
        if not self._hops:
            for handler, signal in self._handlers:
                self._signals.connect(handler, signal)
        self._hops[id(hop)] = hop
        try:
            return await self._engine.download(request), hop.encoding
        finally:
            del self._hops[id(hop)]
            if not self._hops:
                for handler, signal in self._handlers:
                    self._signals.disconnect(handler, signal)

    def _request(self, url: str, cause: Request, hop_id: int) -> Request:
        meta = {
            **_META,
            FETCH_KEY: hop_id,
            "download_timeout": self._timeout,
            # A slot ignores priority, so in the pages' slot a fetch would queue behind them all.
            "download_slot": f"robots.txt of {origin_of(url)}",
        }
        copied_meta, copied_headers = ["bindaddress"], [b"User-Agent"]
        if "_scheme_proxy" not in cause.meta:  # one from the environment is chosen anew by URL
            copied_meta += ["proxy", "_auth_proxy"]
            copied_headers += [b"Proxy-Authorization"]
        meta |= {key: cause.meta[key] for key in copied_meta if key in cause.meta}
        request = Request(url, NO_CALLBACK, meta=meta, dont_filter=True, priority=1000)
        request.headers[b"Accept-Encoding"] = b"gzip"
        for name in copied_headers:
            if name in cause.headers:
                request.headers.setlist(name, cause.headers.getlist(name))
        return request

    def _hop(self, request: Request) -> _Hop | None:
        return self._hops.get(request.meta.get(FETCH_KEY, 0))

    def _drop_credentials(self, request: Request) -> None:
        # Here, because middlewares after ours add them.
        if (hop := self._hop(request)) and hop.elsewhere:
            request.headers.pop(b"Authorization", None)
            request.headers.pop(b"Cookie", None)

    def _stop_at_limit(self, data: bytes, request: Request) -> None:
        if hop := self._hop(request):
            hop.received += len(data)
            if hop.received > responses.WIRE_LIMIT:
                raise StopDownload(fail=False)

    def _keep_compressed(self, response: Response, request: Request) -> None:
        # Scrapy's decompression has no way to stop at a size, and fails before the status is seen.
        if hop := self._hop(request):
            hop.encoding = responses.header(response, "Content-Encoding")
            response.headers.pop(b"Content-Encoding", None)


def _describe(error: BaseException) -> str:
    # Twisted wraps a reset or a TLS error in a list of failures, whose text says little.
    while reasons := getattr(error.__cause__ or error, "reasons", None):
        error = reasons[0].value
    kind = "TLS failure" if isinstance(error, SSL.Error) else type(error).__name__
    return scrub_credentials(f"{kind}: {error}".removesuffix(": "))[:300]
