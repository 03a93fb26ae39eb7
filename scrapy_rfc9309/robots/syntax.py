"""The grammar of a line (RFC 9309, 2.2), with the slips that Google's parser forgives.

Each pattern finds one kind of record in `Source.text`, so the lines that a crawl does not
need are never looked at in Python. `value` may end in white space. None of the patterns
takes more than linear time.
"""

import math
import re

from .source import BLANKS

_BLANK = f"[{BLANKS}]"
_WORD_TO_END = rf"[^{BLANKS}#\n]+{_BLANK}*(?![^#\n])"

# What may follow the beginning of a key.
_SEPARATOR = "|".join(
    [
        ":",
        # Departure from Google, which splits "Sitemap https://..." at the URL's colon.
        rf"{_BLANK}+(?=/|\*|(?i:https?)://)(?={_WORD_TO_END})",
        r"[^:#\n]*:",
        rf"[^{BLANKS}:#\n]*{_BLANK}+(?={_WORD_TO_END})",  # no colon, but exactly two words
    ]
)


def _record(key: str, separator: str = _SEPARATOR) -> re.Pattern[str]:
    """`head` is the key with all that stands between it and the value."""
    return re.compile(
        rf"\n{_BLANK}*(?P<head>(?i:{key})(?:{separator}){_BLANK}*)(?P<value>[^#\n]*)", re.ASCII
    )


_AGENT_KEY = r"user-?agent|user agent(?=[^:#\n]*:)"
_RULE_KEY = "disallow|allow|dissallow|dissalow|disalow|diasllow|disallaw"
_SITEMAP_KEY = "site-?map"
_DELAY_KEY = "crawl-delay"
_RATE_KEY = "request-rate"
_COLON = f"{_BLANK}*:(?!//)"  # a bare URL is no record with the key "https"

AGENT = _record(_AGENT_KEY)
RULE = _record(_RULE_KEY)
SITEMAP = _record(_SITEMAP_KEY)
DELAY = _record(_DELAY_KEY)
RATE = _record(_RATE_KEY)
STATEMENT = _record("(?P<key>content-usage|content-signal)", _COLON)
LICENSE = _record("license", _COLON)
# RFC 9309, 2.2.4.
OTHER = _record(
    rf"(?!{_AGENT_KEY}|{_RULE_KEY}|{_SITEMAP_KEY}|{_DELAY_KEY})(?P<key>[a-z][\w-]*)", _COLON
)
# Matches every line, so that `findall` counts them. Head and value are empty for other kinds.
RULE_OR_PACE = re.compile(
    _record(f"{_RULE_KEY}|{_DELAY_KEY}|{_RATE_KEY}").pattern + r"|\n", re.ASCII
)
# Within a value, where a line end was lost.
ANOTHER_RECORD = re.compile(
    r"(?:user-agent|disallow|\ballow|\bsitemap|crawl-delay) *:(?=\s|/|\*|$|https?:)|user-agent:",
    re.ASCII | re.IGNORECASE,
)

_NUMBER = re.compile(r"\+?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
# Requests, a period, its unit, and a time of day, which is not kept: the rate holds at all hours.
_RATE = re.compile(
    r"(\d+(?:\.\d+)?)\s*/\s*(?=[\dsmhd])(\d+(?:\.\d+)?)?"
    r"(?:\s*(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?))?"
    r"(?:\s+\d\d?:?\d\d\s*-\s*\d\d?:?\d\d(?:\s*(?:utc|gmt))?)?",
    re.ASCII | re.IGNORECASE,
)
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def value_of(record: re.Match[str]) -> str:
    return record["value"].rstrip(BLANKS)


def seconds_of(value: str) -> float | None:
    """The value of a Crawl-delay, if it is a finite number and not negative."""
    if _NUMBER.fullmatch(value) and math.isfinite(seconds := float(value)):
        return seconds
    return None


def gap_of(value: str) -> float | None:
    """The seconds between requests that a Request-rate comes to, if it can be read."""
    rate = _RATE.fullmatch(value)
    if not rate or not float(rate[1]):
        return None
    unit = _UNIT_SECONDS[(rate[3] or "s")[0].lower()]
    seconds = float(rate[2] or 1) * unit / float(rate[1])
    return seconds if math.isfinite(seconds) else None
