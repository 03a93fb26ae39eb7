"""Phrases that the terminal and the pages share."""

import re
from datetime import datetime
from urllib.parse import quote, unquote

from scrapy_rfc9309.origins.decision import Decision
from scrapy_rfc9309.origins.record import Fetch
from scrapy_rfc9309.origins.wording import TROUBLES, duration, failure
from scrapy_rfc9309.robots import SIZE_LIMIT

CUT = "The file is longer than 500 KiB. Lines past that limit do not count."
OUTCOMES = {"fetched": "Fetched", "missing": "Not found", "unreachable": "Unreachable"}
STATUSES = OUTCOMES | {"blocked": "Blocked", "exempt": "Exempt", "unasked": "Not fetched"}
_ESCAPED_LETTERS = re.compile(r"(?:%[89a-f][0-9a-f])+", re.IGNORECASE)
_ENCODED_LABEL = re.compile(r"(?<=[/.])xn--([a-z0-9-]+)")
_NAMES_SHOWN = 3


def local_time(timestamp: float, pattern: str = "%Y-%m-%d %H:%M %Z") -> str:
    return datetime.fromtimestamp(timestamp).astimezone().strftime(pattern)


def time_and_age(timestamp: float, now: float) -> str:
    return f"{local_time(timestamp)} ({duration(now - timestamp)} ago)"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_number(count: int) -> str:
    """At most five characters, for a count of two significant digits."""
    if count >= 1_000_000:
        return f"{count / 1_000_000:g}M"
    return f"{count / 1000:g}k" if count >= 10_000 else f"{count:,}"


def some_names(noun: str, names: list[str]) -> str:
    """Such as "the spiders a, b, c and 2 more"."""
    rest = len(names) - _NAMES_SHOWN
    shown = ", ".join(names[:_NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")
    return f"the {noun}{'' if len(names) == 1 else 's'} {shown}"


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def size(octets: int | None) -> str:
    if octets is None:
        return ""
    if octets > SIZE_LIMIT:
        return "over 500 KiB"
    return f"{octets:,} B" if octets < 1024 else f"{octets / 1024:.1f} KiB"


def in_letters(url: str) -> str:
    """The URL with its escaped letters spelt out. What is invisible or no UTF-8 stays escaped."""

    def spell(run: re.Match[str]) -> str:
        return "".join(
            char if char.isprintable() else quote(char, errors="surrogateescape")
            for char in unquote(run[0], errors="surrogateescape")
        )

    return _ESCAPED_LETTERS.sub(spell, url)


def host_in_letters(origin: str) -> str:
    """The origin as people write it: `xn--bcher-kva.test` is `bücher.test`."""

    def spell(label: re.Match[str]) -> str:
        try:
            letters = label[1].encode().decode("punycode")
        except UnicodeError:
            return label[0]
        return letters if letters.isprintable() else label[0]

    return _ENCODED_LABEL.sub(spell, origin)


def crawler_name(crawler: str) -> str:
    return crawler or "agents that name no crawler"


def what_failed(fetch: Fetch) -> str:
    if fetch.challenge:
        return f"a challenge by {fetch.challenge}, HTTP {fetch.status}"
    if fetch.status == 407:
        return "the proxy asks for a login: HTTP 407"
    return TROUBLES.get(fetch.trouble) or plain_error(failure(fetch))


def plain_error(error: str) -> str:
    """Scrapy's name for a dropped request means nothing to a reader. Stored errors have it too."""
    if error == "IgnoreRequest":
        return "a downloader middleware dropped the request"
    return error.removeprefix("IgnoreRequest: ")


def fetch_status(fetch: Fetch) -> str:
    outcome = OUTCOMES[fetch.outcome]
    return outcome if fetch.outcome == "fetched" else f"{outcome} ({what_failed(fetch)})"


def fetch_result(subject: str, fetch: Fetch) -> str:
    """What came of a fetch, said of the address that gave the last answer."""
    if fetch.redirected_to:
        subject += f" redirects to {in_letters(fetch.redirected_to)}, which"
    if fetch.outcome == "fetched" and not fetch.size:
        status = "" if fetch.status == 200 else f" (HTTP {fetch.status})"
        return f"{subject} sent an empty file{status}"
    if fetch.outcome == "fetched":
        return f"{subject} sent {size(fetch.size)}"
    return f"{subject} is {fetch.outcome} ({what_failed(fetch)})"


def plain_http_hint(origin: str, fetch: Fetch) -> list[str]:
    """For a host that was typed without a scheme, and so was asked over https."""
    if fetch.trouble in (None, "dns", "proxy") or fetch.redirected_to:
        return []
    address = origin.replace("https", "http", 1)
    return [f"With no scheme given, https was tried. If the site speaks plain http, give {address}"]


def verdict_word(decision: Decision) -> str:
    if decision.allowed:
        return "allowed"
    if decision.basis == "site_rule":
        return "blocked"
    if decision.refusal is not None:
        return "refused"
    return "stopped" if decision.verdict is None else "disallowed"
