"""Signing each request on its way to the download handler."""

import logging
import os
import time
from ipaddress import ip_address
from urllib.parse import urlsplit
from weakref import WeakSet

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from scrapy_rfc9309.crawl.recording.asked import is_rewritten, page_of
from scrapy_rfc9309.crawl.scrapy_private.engine import Download
from scrapy_rfc9309.crawl.settings import KEY_EXPECTED, Config
from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.signatures import NONCE_SIZE, Key, agent_url, sign_request

logger = logging.getLogger("scrapy_rfc9309")

_HEADERS = (b"Signature-Agent", b"Signature-Input", b"Signature")
_SHORTEST_LIFE = 60


class Signer:
    def __init__(self, key: Key, agent: str, form: str, crawler: Crawler) -> None:
        self._key, self._agent, self._form = key, agent, form
        self._stats = crawler.stats
        self._is_zyte_default = crawler.settings.getbool("ZYTE_API_TRANSPARENT_MODE")
        self._services: set[str] = set()  # the origins of fetch services
        self._reasons_told: set[str] = set()
        self._unsent: WeakSet[Request] = WeakSet()  # past our middleware, and not at the handler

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
        agent = agent_url(agent, config.signature_form)
        logger.info("Signing requests as %s, with the key %s", agent, key.id)
        return cls(key, agent, config.signature_form, crawler)

    def note_request(self, request: Request) -> None:
        """From our middleware, which sees a request again if a later one has rewritten it."""
        self._unsent.add(request)
        is_for_service = is_rewritten(request) and _asks_for(request, page_of(request).url)
        if is_for_service and (origin := _origin_asked(request)):
            self._services.add(origin)

    def note_end(self, request: Request, response: Response | None) -> None:
        """From our middleware, when a download has ended in a response or an exception."""
        if request not in self._unsent or response is None:
            return
        if "cached" not in response.flags and (origin := _origin_asked(request)):
            self._note_unsigned(origin, "a middleware answered them without Scrapy's downloader")

    async def send(self, download: Download, request: Request) -> Response:
        """The request is signed only for the download, so no redirect, retry or cache sees that."""
        if self._has_our_signature(request):
            _unsign(request)  # it was copied from a request in mid-download
        self._unsent.discard(request)
        origin = _origin_asked(request)
        if origin is None:
            return await download(request)
        if reason := self._reason_not_to_sign(request, origin):
            self._note_unsigned(origin, reason)
            return await download(request)
        self._sign(request, origin)
        try:
            return await download(request)
        finally:
            _unsign(request)

    def _has_our_signature(self, request: Request) -> bool:
        """Only the key tells, since a user's own Web Bot Auth signature has the same tag."""
        signature_input = request.headers.get(b"Signature-Input") or b""
        return f'keyid="{self._key.id}"'.encode() in signature_input

    def _sign(self, request: Request, origin: str) -> None:
        # Until its time-out, a request may wait in the handler for a name or a connection.
        life = min(max(_SHORTEST_LIFE, request.meta.get("download_timeout") or 0), DAY)
        now = int(time.time())
        headers = sign_request(
            self._key,
            origin,
            self._agent,
            self._form,
            created=now,
            expires=now + int(life),
            nonce=os.urandom(NONCE_SIZE),
        )
        for name, value in headers.items():
            request.headers[name] = value
        self._stats.inc_value("robotstxt/signed")

    def _reason_not_to_sign(self, request: Request, origin: str) -> str | None:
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
        if b"Signature" in request.headers:
            return "they have a signature of their own"
        if origin.startswith("http://") and not _is_loopback(origin):
            return "they use plain http://, where anyone on the way could reuse a signature"
        return None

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


def _is_loopback(origin: str) -> bool:
    host = urlsplit(origin).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")  # RFC 6761, 6.3


def _asks_for(request: Request, url: str) -> bool:
    """Whether the request names the host of `url` to another server. A mirror's would not."""
    ours, theirs = urlparse_cached(request), urlsplit(url)
    said = f"{ours.path}?{ours.query}".encode() + request.body
    return ours.netloc != theirs.netloc and (theirs.hostname or "").encode() in said


def _unsign(request: Request) -> None:
    for name in _HEADERS:
        request.headers.pop(name, None)
