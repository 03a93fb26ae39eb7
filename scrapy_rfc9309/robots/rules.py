"""The rules of some groups, merged and compiled.

Each rule has a rank. From the high bits down, it holds the length of the pattern, whether the
rule allows, and how early it stands. So the longest pattern wins, then Allow (RFC 9309, 2.2.2),
then the earlier line, by one comparison of integers.
"""

from array import array
from collections.abc import Callable, Iterable
from typing import Any

from .paths import END, decode_query, normalise_pattern
from .patterns import Patterns
from .source import BLANKS, Source, readable
from .syntax import DELAY, GROUP_LINE, RATE, USUAL_KEY, gap_of, seconds_of
from .values import CrawlDelay, Rule, RuleDraft

# The offsets at which a group starts and ends.
Span = tuple[int, int]

_FIRST = (1 << 17) - 1  # above the number of rules that fit the size limit
ALLOWS = _FIRST + 1
_LENGTH = ALLOWS * 2

NO_MATCH = 0
# The file itself is always allowed (RFC 9309, 2.2.2), as if by a rule above all others.
ROBOTS_TXT = 1 << 60
_ROBOTS_TXT_PATTERN = "/robots.txt" + END

# So that thousands of rules share one string.
_COMMON_KEYS = {key: key for key in ["Disallow: ", "Allow: ", "Disallow:", "Allow:"]}


class Rules:
    """The Allow and Disallow lines within some spans of a file."""

    __slots__ = (
        "_escapes_in_query",
        "_first_try",
        "_keys",
        "_lines",
        "_second_try",
        "_values",
        "delays",
    )

    def __init__(self, source: Source, spans: Iterable[Span]) -> None:
        # A rule's text is its key, with the colon and blanks after it, plus its value.
        lines, keys, values, patterns, delays = [], [], [], [], []
        self._escapes_in_query = False
        for nth_span, (start, end) in enumerate(spans):
            records = GROUP_LINE.findall(source.text, start, end)
            for line, (key, value, rest) in enumerate(records, source.number(start)):
                pattern = value
                if rest:
                    value = (value + rest).rstrip(BLANKS)
                    pattern = normalise_pattern(value)
                    if "?" in pattern and decode_query(pattern) != pattern:
                        self._escapes_in_query = True
                if key and key[0] in "CcRr":
                    if found := _crawl_delay(line, key + value):
                        delays.append((nth_span, found))
                elif pattern:
                    lines.append(line)
                    keys.append(key and _COMMON_KEYS.get(key, key))
                    values.append(value)
                    patterns.append(pattern)
        self.delays = tuple(delays)
        self._lines = array("I", lines)
        self._keys = tuple(keys)
        self._values = tuple(values)
        ranks = _ranks(patterns, keys)
        ranks[_ROBOTS_TXT_PATTERN] = ROBOTS_TXT
        self._first_try = Patterns(ranks)
        self._second_try: Patterns | None = None

    def best(self, path: str) -> int:
        """The rank of the rule that decides a normalised path, or NO_MATCH."""
        best = self._first_try.best(path)
        if "?" in path and (self._escapes_in_query or "%3A" in path or "%2F" in path):
            return max(best, self._query_patterns().best(decode_query(path)))
        return best

    def best_if_plain(self) -> Callable[[str], int]:
        """A shorter way to `best`, for paths that hold no escaped `:` or `/`."""
        return self.best if self._escapes_in_query else self._first_try.best

    def rule(self, rank: int) -> Rule:
        nth = _FIRST - (rank & _FIRST)
        text = (self._keys[nth] or USUAL_KEY) + self._values[nth]
        rule: Any = RuleDraft()
        rule.line = self._lines[nth]
        rule.text = text if text.isascii() else readable(text)
        rule.__class__ = Rule
        return rule  # type: ignore[no-any-return]

    def _query_patterns(self) -> Patterns:
        """The RFC's table in 2.2.2 has `:` and `/` in a query equal to their escapes."""
        if self._second_try is None:
            ranks = _ranks(map(normalise_pattern, self._values), self._keys)
            with_query = sorted(
                (rank, pattern) for pattern, rank in ranks.items() if "?" in pattern
            )
            self._second_try = Patterns(
                {decode_query(pattern): rank for rank, pattern in with_query}
            )
        return self._second_try


def _ranks(patterns: Iterable[str], keys: Iterable[str]) -> dict[str, int]:
    """The highest rank of each pattern."""
    ranks: dict[str, int] = {}
    for pattern, key, rank in zip(patterns, keys, range(_FIRST, 0, -1)):  # noqa: B905
        rank += len(pattern) * _LENGTH
        if key and key[0] in "Aa":
            rank += ALLOWS
        if ranks.setdefault(pattern, rank) < rank:
            ranks[pattern] = rank
    return ranks


def _crawl_delay(line: int, text: str) -> CrawlDelay | None:
    record = DELAY.match("\n" + text)
    seconds = seconds_of(record) if record else None
    if rate := RATE.match("\n" + text):
        seconds = gap_of(rate)
    return None if seconds is None else CrawlDelay(seconds, line, readable(text))
