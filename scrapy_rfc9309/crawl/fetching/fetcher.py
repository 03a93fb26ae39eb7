"""Getting a robots.txt through Scrapy's own downloader."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from scrapy import Request, signals
from scrapy.exceptions import IgnoreRequest, StopDownload
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.engine import Engine
from scrapy_rfc9309.crawl.fetching import responses
from scrapy_rfc9309.crawl.fetching.trouble import describe, trouble_of
from scrapy_rfc9309.origins.record import Fetch, Record, record_after
from scrapy_rfc9309.origins.urls import origin_of, robots_url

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
    url: str
    elsewhere: bool  # on another origin than the one first asked
    direct: bool = False  # it went to the site, and not to a proxy or a fetch service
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
            (self._about_to_send, signals.request_reached_downloader),
            (self._stop_at_limit, signals.bytes_received),
            (self._keep_compressed, signals.response_downloaded),
        )

    async def fetch(
        self,
        origin: str,
        record: Record | None,
        cause: Request,
        agent: str,
        timeout: float | None = None,
    ) -> tuple[Fetch, bytes]:
        """Make one attempt, with the proxy and User-Agent of `cause`. A failure is a result too."""
        stats, timeout = self._engine.stats, timeout or self._timeout
        hops = [_Hop(robots_url(origin), elsewhere=False)]
        try:
            response = await self._follow_redirects(hops, origin, cause, timeout)
            fetch, body = responses.result_of(response, hops[-1].encoding, time.time())
        except Abandoned:
            raise
        except Exception as error:
            trouble = trouble_of(error, direct=hops[-1].direct)
            fetch, body = (
                Fetch("unreachable", time.time(), error=describe(error), trouble=trouble),
                b"",
            )
            if not isinstance(error, IgnoreRequest):
                stats.inc_value(f"robotstxt/exception_count/{type(error)}")
        else:
            stats.inc_value("robotstxt/response_count")
            stats.inc_value(f"robotstxt/response_status_count/{response.status}")
        stats.inc_value("robotstxt/request_count")
        fetch = replace(fetch, agent=agent, redirected_to=hops[-1].url if hops[1:] else None)

        if not fetch.good and self._policy.asks_whether_site_is_up(
            record_after(origin, record, fetch), fetch.at
        ):
            site_up = await self._site_is_up(origin, cause, timeout)
            fetch = replace(fetch, site_up=site_up, at=time.time())
        return fetch, body

    async def _follow_redirects(
        self, hops: list[_Hop], origin: str, cause: Request, timeout: float
    ) -> Response:
        while True:
            response = await self._download(hops[-1], origin, cause, timeout)
            target = responses.redirect_target(response)
            if target is None or any(h.url == target for h in hops) or len(hops) > MAX_REDIRECTS:
                return response
            hops.append(_Hop(target, elsewhere=origin_of(target) != origin))

    async def _site_is_up(self, origin: str, cause: Request, timeout: float) -> bool:
        try:
            response = await self._download(_Hop(f"{origin}/", False), origin, cause, timeout)
        except Abandoned:
            raise
        except Exception:
            return False
        return 200 <= response.status < 400

    async def _download(self, hop: _Hop, origin: str, cause: Request, timeout: float) -> Response:
        if not self._needed(origin):
            raise Abandoned
        request = self._request(hop.url, cause, id(hop), timeout)
        # Listening only during fetches spares every page these signals.
        if not self._hops:
            for handler, signal in self._handlers:
                self._signals.connect(handler, signal)
        self._hops[id(hop)] = hop
        try:
            return await self._engine.download(request)
        finally:
            del self._hops[id(hop)]
            if not self._hops:
                for handler, signal in self._handlers:
                    self._signals.disconnect(handler, signal)

    def _request(self, url: str, cause: Request, hop_id: int, timeout: float) -> Request:
        meta = {
            **_META,
            FETCH_KEY: hop_id,
            "download_timeout": timeout,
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

    def _about_to_send(self, request: Request) -> None:
        # Here, because middlewares after ours add proxies and credentials.
        if hop := self._hop(request):
            hop.direct = request.url == hop.url and not request.meta.get("proxy")
            if hop.elsewhere:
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
