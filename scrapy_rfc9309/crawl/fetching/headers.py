"""Reading a response's headers: where it points, how long it lasts, when to come back."""

import re
import time
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import urljoin

from scrapy.http import Headers, Response
from w3lib.url import safe_url_string

from scrapy_rfc9309.origins.reply import SERVED, Reply
from scrapy_rfc9309.origins.urls import origin_of, without_credentials
from scrapy_rfc9309.robots import outcome_of

_DIRECTIVE = re.compile(r'([\w-]+)(?:\s*=\s*(?:"([^"]*)"|([^\s,;]*)))?')
_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")
_LONGEST = 2.0**31  # RFC 9111 1.2.2
# No site asks for a wait of 31 years, so a higher Retry-After is a Unix time.
_EARLIEST_UNIX_TIME = 1e9
_LONGEST_PRICE = 60
# The header by which a CDN marks a challenge, its values, and who that is.
_CHALLENGES = {
    b"cf-mitigated": ((b"challenge",), "Cloudflare"),
    b"x-amzn-waf-action": ((b"challenge", b"captcha"), "AWS WAF"),
    b"x-vercel-mitigated": ((b"challenge",), "Vercel"),
}


def header(headers: Headers, name: bytes) -> str:
    return b",".join(headers.getlist(name)).decode("latin-1").strip()


def followable(location: str | bytes, base: str) -> str | None:
    """The http(s) URL that a redirect names, if it names one."""
    if not location.strip():
        return None
    try:
        target = safe_url_string(urljoin(base, safe_url_string(location)))
        return without_credentials(target).partition("#")[0] if origin_of(target) else None
    except ValueError:
        return None


def freshness(headers: Headers, now: float) -> float | None:
    """For how many more seconds the response is fresh in a private cache (RFC 9111 4.2).

    None if the site does not say.
    """
    directives: dict[str, str] = {}
    for name, quoted, bare in _DIRECTIVE.findall(header(headers, b"Cache-Control").lower()):
        directives.setdefault(name, quoted or bare)
    # With an argument, no-cache is about those headers alone.
    if "no-store" in directives or directives.get("no-cache") == "":
        return 0.0
    if "max-age" not in directives and b"Expires" not in headers:
        return None

    sent = _date(header(headers, b"Date")) or now
    # A value that cannot be read means stale (RFC 9111 4.2.1 and 5.3).
    if "max-age" in directives:
        lifetime = _seconds(directives["max-age"]) or 0.0
    else:
        lifetime = (_date(header(headers, b"Expires")) or sent) - sent
    age = max(_seconds(header(headers, b"Age").partition(",")[0]) or 0.0, int(now - sent))
    return max(lifetime - age, 0.0)


def retry_after(headers: Headers, now: float) -> float | None:
    """The longest, if the header is repeated. A date or Unix time is by the site's own clock."""
    sent, waits = _date(header(headers, b"Date")) or now, []
    for value in (line.decode("latin-1") for line in headers.getlist(b"Retry-After")):
        if (date := _date(value)) is not None:
            waits.append(max(date - sent, 0.0))
            continue
        for part in value.split(","):  # a proxy may have joined the lines
            seconds = _seconds(part.strip())
            if seconds is not None:
                is_time = seconds >= _EARLIEST_UNIX_TIME
                waits.append(max(seconds - sent, 0.0) if is_time else seconds)
    return max(waits, default=None)


def is_failure(response: Response) -> bool:
    """Whether the site says that it cannot answer just now, which tells nothing of its rules."""
    if 300 <= response.status < 400:
        return False
    # A departure from RFC 9309 2.3.1.3: any error that says when to come back counts as a 429.
    says_when = response.status >= 400 and b"Retry-After" in response.headers
    return says_when or outcome_of(response.status) == "unreachable"


def challenge_in(response: Response) -> str | None:
    """Who has put a challenge in the place of what was asked for."""
    for name in sorted(_CHALLENGES.keys() & map(bytes.lower, response.headers)):
        values, sender = _CHALLENGES[name]
        if (response.headers[name] or b"").strip().lower() in values:
            return sender
    return None


def reply_of(response: Response) -> Reply:
    status, headers, challenge = response.status, response.headers, challenge_in(response)
    if status < 400 and not challenge:
        return SERVED
    price = header(headers, b"crawler-price")[:_LONGEST_PRICE] if status == 402 else None
    return Reply(status, retry_after(headers, time.time()), challenge, price)


def _seconds(text: str) -> float | None:
    return min(float(text), _LONGEST) if _SECONDS.fullmatch(text) else None


def _date(text: str) -> float | None:
    try:
        date = parsedate_tz(text)
        return float(mktime_tz(date)) if date else None
    except (ValueError, OverflowError):
        return None
