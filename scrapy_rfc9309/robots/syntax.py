"""The grammar of a line (RFC 9309, 2.2), with the slips that Google's parser forgives.

Each pattern finds one kind of record in `Source.text`, so the lines that a crawl does not
need are never looked at in Python. `value` may end in white space. None of the patterns
takes more than linear time.
"""

import math
import re
import sys

from .paths import PLAIN_PATTERN
from .source import BLANKS

_BLANK = f"[{BLANKS}]"
# Not giving blanks back changes no result, and is faster where Python can do it.
_BLANKS = _BLANK + ("*+" if sys.version_info >= (3, 11) else "*")
_WORD_TO_END = rf"[^\s#]+{_BLANKS}(?![^#\n])"

# What may follow the beginning of a key.
_SEPARATOR = "|".join(
    [
        ":",
        # Departure from Google, which splits "Sitemap https://..." at the URL's colon.
        rf"[ \t]+(?=/|\*|(?i:https?)://)(?={_WORD_TO_END})",
        r"[^:#\n]*:",
        rf"[^\s:#]*[ \t]+(?={_WORD_TO_END})",  # no colon, but exactly two words
    ]
)


def _record(key: str, separator: str = _SEPARATOR) -> re.Pattern[str]:
    return re.compile(rf"\n{_BLANKS}(?i:{key})(?:{separator}){_BLANKS}(?P<value>[^#\n]*)", re.ASCII)


_AGENT_KEY = r"user-?agent|user agent(?=[^:#\n]*:)"
_RULE_KEY = "disallow|allow|dissallow|dissalow|disalow|diasllow|disallaw"
_SITEMAP_KEY = "site-?map"
_DELAY_KEY = "crawl-delay"
_RATE_KEY = "request-rate"

AGENT = _record(_AGENT_KEY)
RULE = _record(_RULE_KEY)
SITEMAP = _record(_SITEMAP_KEY)
DELAY = _record(_DELAY_KEY)
RATE = _record(_RATE_KEY)
# RFC 9309, 2.2.4. A bare URL is no record with the key "https".
OTHER = _record(
    rf"(?!{_AGENT_KEY}|{_RULE_KEY}|{_SITEMAP_KEY}|{_DELAY_KEY})(?P<key>[a-z][\w-]*)",
    separator=f"{_BLANKS}:(?!//)",
)
USUAL_KEY = "Disallow: "
# For `findall`, which thus counts the lines as well. A rule or Crawl-delay comes in three parts:
# all that is before the value ("" for USUAL_KEY), the value as far as it needs no normalising,
# and the rest of the value.
GROUP_LINE = re.compile(
    rf"\n(?:(?:{USUAL_KEY}(?=/)"
    rf"|{_BLANKS}((?i:{_RULE_KEY}|{_DELAY_KEY}|{_RATE_KEY})(?:{_SEPARATOR}){_BLANKS}))"
    rf"({PLAIN_PATTERN})([^#\n]*)|)",
    re.ASCII,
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


def seconds_of(record: re.Match[str]) -> float | None:
    """The value of a Crawl-delay, if it is a finite number and not negative."""
    value = value_of(record)
    if _NUMBER.fullmatch(value) and math.isfinite(seconds := float(value)):
        return seconds
    return None


def gap_of(record: re.Match[str]) -> float | None:
    """The seconds between requests that a Request-rate comes to, if it can be read."""
    rate = _RATE.fullmatch(value_of(record))
    if not rate or not float(rate[1]):
        return None
    unit = _UNIT_SECONDS[(rate[3] or "s")[0].lower()]
    seconds = float(rate[2] or 1) * unit / float(rate[1])
    return seconds if math.isfinite(seconds) else None
