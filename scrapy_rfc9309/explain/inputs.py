"""What people type and save: URLs, hosts, paths and robots.txt files."""

import os
import re
import sys
from pathlib import Path

from w3lib.url import safe_url_string

from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.origins.urls import origin_of, page_key, without_credentials
from scrapy_rfc9309.origins.wording import quoted
from scrapy_rfc9309.robots import SIZE_LIMIT

# A dot or a port tells a host from a stray word, such as the heading of a column.
_BARE_HOST = re.compile(r"(localhost|\[[\w:.]+\]|[\w-]+(\.[\w-]+)+\.?|[\w-]+(?=:))(:\d+)?([/?#]|$)")
_HTTP = re.compile(r"https?://", re.IGNORECASE)
_REMARK = re.compile(r"\s#")
_ANY_ORIGIN = "http://host"
# Text copied from a right-to-left page or a chat brings these along unseen.
_UNSEEN = "\u061c\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufeff"


def trimmed(text: str) -> str:
    """The text without the spaces and invisible marks around it."""
    return text.strip(_UNSEEN + "".join(filter(str.isspace, set(text))))


def is_url(text: str) -> bool:
    return bool(_HTTP.match(trimmed(text)))


def urls_of(text: str) -> list[str]:
    """The URL, escaped as Scrapy does it; without a scheme, its https and http forms."""
    text = trimmed(without_remark(text))
    if is_url(text):
        return [_escaped(text)]
    if _BARE_HOST.match(text):
        return [_escaped(f"{scheme}://{text}") for scheme in ("https", "http")]
    raise Problem(f"{shown(text)} is no http(s) URL or host name")


def live_url(text: str) -> str:
    """A target to ask its site about."""
    if trimmed(text).startswith("/"):
        raise Problem(f"{text} is a path: give the whole URL, or a robots.txt with --file")
    url = urls_of(text)[0]
    # `urls.txt` would pass for a host. Path.is_file would raise on a long URL.
    if not is_url(text) and os.path.isfile(text):  # noqa: PTH113
        raise Problem(f"{text} is a file: use `- < {text}` for a list, or --file for a robots.txt")
    return url


def origins_of(text: str) -> list[str]:
    return [origin_in(url) for url in urls_of(text)]


def origin_in(url: str) -> str:
    """The origin of a target, or "" for a path."""
    return origin_of(url) or ""


def path_or_url(text: str) -> str:
    """A target to match against a given file, where `a.html` could be a host or a page."""
    text = trimmed(without_remark(text))
    if text.startswith("/") or is_url(text):
        return _escaped(text)
    raise Problem(f"{shown(text)} is neither a path, which starts with /, nor an http(s) URL")


def without_remark(text: str) -> str:
    """In `/a.pdf # old`, the space is no part of the path."""
    return _REMARK.split(text, maxsplit=1)[0] if "#" in text else text


def _escaped(text: str) -> str:
    if "\t" in text:  # escaping would drop it, and join two columns into one URL
        raise Problem(f"{shown(text)} holds a tab: give one column")
    stand_in = _ANY_ORIGIN if text.startswith("/") else ""
    try:
        url = page_key(safe_url_string(without_credentials(stand_in + text)))
    except ValueError as error:
        raise Problem(f"{shown(text)} is no usable URL: {error}") from None
    # Escaping drops a bare "?", which a rule can match.
    bare_query = "?" if "?" in text.partition("#")[0] and "?" not in url else ""
    return url.removeprefix(stand_in) + bare_query


def shown(text: str) -> str:
    return quoted(without_credentials(text))


def read_robots_file(name: str) -> bytes:
    """As much of a file, or of standard input for `-`, as shows whether it passes the limit."""
    if name == "-":
        return sys.stdin.buffer.read(SIZE_LIMIT + 1)
    try:
        with Path(name).open("rb") as file:
            return file.read(SIZE_LIMIT + 1)
    except OSError as error:
        raise Problem(f"cannot read {name}: {error.strerror}") from None
