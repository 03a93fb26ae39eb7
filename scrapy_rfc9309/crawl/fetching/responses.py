"""What a response to a robots.txt request means (RFC 9309 2.3.1)."""

import re
import zlib
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import urljoin

from scrapy.http import Response
from w3lib.url import safe_url_string

from scrapy_rfc9309.origins.record import Fetch, version_of
from scrapy_rfc9309.origins.urls import origin_of, without_credentials
from scrapy_rfc9309.robots import SIZE_LIMIT

# One byte past the limit tells the parser that the file was cut.
_KEPT = SIZE_LIMIT + 1
# Compression can lengthen a file a little.
WIRE_LIMIT = SIZE_LIMIT + 4096

_MAX_AGE = re.compile(r'(?:^|[\s,])max-age="?([0-9]{1,12})', re.IGNORECASE)
_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")
_NOT_COMPRESSED = {"", "identity", "none", "utf-8"}


def result_of(response: Response, encoding: str, now: float) -> tuple[Fetch, bytes]:
    """Judge the last response of a fetch, whose body is still in `encoding`."""
    status = response.status
    if 200 <= status < 300:
        try:
            body = _body(response, encoding)
        except (ValueError, zlib.error) as error:
            failed = Fetch("unreachable", now, status=status, error=f"unreadable body: {error}")
            return replace(failed, trouble="reset" if "dataloss" in response.flags else None), b""
        version, max_age = version_of(body), _max_age(response)
        return Fetch(
            "fetched", now, status=status, version=version, size=len(body), max_age=max_age
        ), body
    if 300 <= status < 400:
        return Fetch("missing", now, status=status, error="redirects led to no file"), b""
    # Departures: a 429 counts as a 5xx, as it does for Google, and a 407 is our proxy speaking.
    if 400 <= status < 500 and status not in (407, 429):
        return Fetch("missing", now, status=status, max_age=_max_age(response)), b""
    return Fetch("unreachable", now, status=status, retry_after=_retry_after(response, now)), b""


def redirect_target(response: Response) -> str | None:
    location = response.headers.get("Location", b"") or b""
    if not 300 <= response.status < 400 or not location.strip():
        return None
    try:
        target = safe_url_string(urljoin(response.url, safe_url_string(location)))
        return without_credentials(target).partition("#")[0] if origin_of(target) else None
    except ValueError:
        return None


def header(response: Response, name: str) -> str:
    return b",".join(response.headers.getlist(name)).decode("latin-1").strip()


def _body(response: Response, encoding: str) -> bytes:
    body = response.body
    for coding in reversed(encoding.lower().replace(" ", "").split(",")):
        if coding in ("gzip", "x-gzip", "deflate"):
            body = _inflate(body)
        elif coding not in _NOT_COMPRESSED:
            raise ValueError(f"Content-Encoding {coding[:40]} was not asked for")
    if len(body) < _KEPT and {"dataloss", "download_stopped"}.intersection(response.flags):
        raise ValueError("it was cut short")
    return body[:_KEPT]


def _inflate(data: bytes) -> bytes:
    body = bytearray()
    while data and len(body) < _KEPT:
        member = zlib.decompressobj(32 + zlib.MAX_WBITS)  # gzip or zlib
        body += member.decompress(data, _KEPT - len(body))
        if not member.eof and len(body) < _KEPT:
            raise ValueError("the compressed stream was cut short")
        data = member.unused_data if member.unused_data.startswith(b"\x1f\x8b") else b""
    return bytes(body)


def _max_age(response: Response) -> float | None:
    found = _MAX_AGE.search(header(response, "Cache-Control"))
    return float(found[1]) if found else None


def _retry_after(response: Response, now: float) -> float | None:
    value = header(response, "Retry-After")
    if _SECONDS.fullmatch(value):
        return float(value[:12])
    try:
        date = parsedate_tz(value)
        return max(mktime_tz(date) - now, 0.0) if date else None
    except (ValueError, OverflowError):
        return None
