"""Signing each request on its way to the download handler."""

import logging
import os
import time
from functools import partial
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from scrapy_rfc9309.crawl.scrapy_private.engine import Download
from scrapy_rfc9309.crawl.settings import KEY_EXPECTED, Config
from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.signatures import NONCE_SIZE, REQUEST_TAG, Key, sign_request

logger = logging.getLogger("scrapy_rfc9309")

_HEADERS = (b"Signature-Agent", b"Signature-Input", b"Signature")
_OUR_TAG = f'tag="{REQUEST_TAG}"'.encode()
_SHORTEST_LIFE = 60
_MOST_AHEAD = 16
# The URL before later middlewares had their say. In the meta, as they make new requests.
_WANTED_KEY = "_rfc9309_wanted"


class Signer:
    def __init__(self, key: Key, agent: str, form: str, crawler: Crawler) -> None:
        self._key, self._agent, self._form = key, agent, form
        self._stats = crawler.stats
        self._is_zyte_default = crawler.settings.getbool("ZYTE_API_TRANSPARENT_MODE")
        self._services: set[str] = set()  # the origins of fetch services
        self._reasons_told: set[str] = set()
        self._terms, self._made = ("", 0, 0), 0
        self._unused: list[dict[bytes, bytes]] = []

    @classmethod
    def from_config(cls, config: Config, crawler: Crawler) -> "Signer | None":
        """None if signing is off. Raises ValueError, naming the setting, if it cannot work."""
        path, agent = config.signing_key, config.signature_agent
        if not path and not agent:
            return None
        if not path or not agent:
            raise ValueError("RFC9309_SIGNING_KEY and RFC9309_SIGNATURE_AGENT must both be set")
        try:
            key = Key.read(path)
        except ValueError as error:
            raise ValueError(f"RFC9309_SIGNING_KEY must be {KEY_EXPECTED}, but {error}") from None
        logger.info("Signing requests as %s, with the key %s", agent, key.id)
        return cls(key, agent, config.signature_form, crawler)

    def note_request(self, request: Request) -> None:
        """From our middleware, which sees a request again if a later one has rewritten it."""
        meta, url = request.meta, request.url
        wanted, meta[_WANTED_KEY] = meta.get(_WANTED_KEY, url), url
        is_rewritten = wanted != url and wanted not in meta.get("redirect_urls", ())
        if is_rewritten and _asks_for(request, wanted) and (origin := _origin_asked(request)):
            self._services.add(origin)

    def note_end(self, request: Request, response: Response | None) -> None:
        """From our middleware, when a download has ended in a response or an exception."""
        if request.meta.pop(_WANTED_KEY, None) is None or response is None:
            return
        if "cached" not in response.flags and (origin := _origin_asked(request)):
            self._note_unsigned(origin, "a middleware answered them without Scrapy's downloader")

    async def send(self, download: Download, request: Request) -> Response:
        """The request is signed only for the download, so no redirect, retry or cache sees that."""
        is_signed = b"Signature" in request.headers
        if is_signed and _OUR_TAG in (request.headers.get(b"Signature-Input") or b""):
            _unsign(request)  # it was copied from a request in mid-download
            is_signed = False
        request.meta.pop(_WANTED_KEY, None)
        if not (origin := _origin_asked(request)):
            return await download(request)
        if reason := self._reason_not_to_sign(request, origin, is_signed):
            self._note_unsigned(origin, reason)
            return await download(request)
        # Until its time-out, a request may wait in the handler for a name or a connection.
        life = min(max(_SHORTEST_LIFE, request.meta.get("download_timeout") or 0), DAY)
        for name, value in self._signature(origin, int(time.time()), int(life)).items():
            request.headers[name] = value
        self._stats.inc_value("robotstxt/signed")
        try:
            return await download(request)
        finally:
            _unsign(request)

    def _signature(self, origin: str, now: int, life: int) -> dict[bytes, bytes]:
        """Several in a row cost half as much each, so a busy origin gets this second's ahead."""
        if self._terms != (origin, now, life):
            self._terms, self._made, self._unused = (origin, now, life), 0, []
        if not self._unused:
            sign = partial(sign_request, self._key, origin, self._agent, self._form)
            self._unused = [
                sign(created=now, expires=now + life, nonce=os.urandom(NONCE_SIZE))
                for _ in range(min(1 + self._made // 2, _MOST_AHEAD))
            ]
            self._made += len(self._unused)
        return self._unused.pop()

    def _reason_not_to_sign(self, request: Request, origin: str, is_signed: bool) -> str | None:
        meta = request.meta
        if origin in self._services:
            return "a middleware hands them to a fetch service, which makes its own request"
        if meta.get("playwright"):
            return "a browser would pass the signature on to redirects and frames"
        automap = meta.get("zyte_api_automap", self._is_zyte_default)
        if automap is not False or meta.get("zyte_api") not in (None, False):
            return "Zyte API sends them, and may retry them or follow redirects"
        curl = meta.get("impersonate") and meta.get("impersonate_args")
        if curl and (curl.get("allow_redirects") or "headers" in curl):
            return "their impersonate_args set allow_redirects or headers"
        return "they have a signature of their own" if is_signed else None

    def _note_unsigned(self, origin: str, reason: str) -> None:
        self._stats.inc_value("robotstxt/unsigned")
        if reason not in self._reasons_told:
            self._reasons_told.add(reason)
            logger.warning(
                "Some requests, the first to %s, are not signed with RFC9309_SIGNING_KEY: %s.",
                origin,
                reason,
            )


def _origin_asked(request: Request) -> str | None:
    """The origin as the server will see it. None for another scheme, or a host that is none."""
    url = request.url
    if b"Host" in request.headers and (host := request.headers[b"Host"]):
        url = f"{urlparse_cached(request).scheme}://{host.decode('latin-1').strip()}"
    try:
        return origin_of(url)
    except ValueError:
        return None


def _asks_for(request: Request, url: str) -> bool:
    """Whether the request names the host of `url` to another server. A mirror's would not."""
    ours, theirs = urlparse_cached(request), urlsplit(url)
    said = f"{ours.path}?{ours.query}".encode() + request.body
    return ours.netloc != theirs.netloc and (theirs.hostname or "").encode() in said


def _unsign(request: Request) -> None:
    for name in _HEADERS:
        request.headers.pop(name, None)
