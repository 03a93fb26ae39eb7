"""The rules of some groups, merged and compiled.

Each rule has a rank. From the high bits down, it holds the length of the pattern, whether the
rule allows, and how early it stands. So the longest pattern wins, then Allow (RFC 9309, 2.2.2),
then the earlier line, by one comparison of integers.
"""

import sys
from array import array
from collections.abc import Iterable

from .paths import END, decode_query, normalise_patterns
from .patterns import Patterns, query_patterns
from .source import BLANKS, Source, readable
from .syntax import RULE_OR_PACE, gap_of, seconds_of
from .values import CrawlDelay, Rule

# The offsets at which a group starts and ends.
Span = tuple[int, int]

_FIRST = (1 << 17) - 1  # above the number of rules that fit the size limit
ALLOWS = _FIRST + 1
_LENGTH = ALLOWS * 2

NO_MATCH = 0
# The file itself is always allowed (RFC 9309, 2.2.2), as if by a rule above all others.
ROBOTS_TXT = 1 << 60
_ROBOTS_TXT_PATTERN = "/robots.txt" + END


class Rules:
    """The Allow, Disallow, Crawl-delay and Request-rate lines within some spans of a file."""

    __slots__ = (
        "_escapes_in_query",
        "_first_try",
        "_heads",
        "_second_try",
        "lines",
        "paces",
        "values",
    )

    def __init__(self, source: Source, spans: Iterable[Span]) -> None:
        lines, heads, values, paces = [], [], [], []
        for nth_span, (start, end) in enumerate(spans):
            records = RULE_OR_PACE.findall(source.text, start, end)
            for line, (head, value) in enumerate(records, source.number(start)):
                if not value:
                    continue
                value = value.rstrip(BLANKS)
                if head[0] in "AaDd":
                    lines.append(line)
                    heads.append(head)
                    values.append(value)
                elif pace := _pace(line, head, value):
                    paces.append((nth_span, pace))
        self.paces = tuple(paces)  # each with the index of its span
        # Three columns take far less memory than an object for each rule. A value is as written.
        self.lines = array("I", lines)
        self._heads = tuple(map(sys.intern, heads))
        self.values = tuple(values)
        ranks = self._ranks()
        self._escapes_in_query = "%" in "".join(ranks) and any(
            decode_query(pattern) != pattern for pattern in ranks if "?" in pattern
        )
        ranks[_ROBOTS_TXT_PATTERN] = ROBOTS_TXT
        self._first_try = Patterns(ranks)
        self._second_try: Patterns | None = None  # few files are ever asked for it

    def best(self, path: str) -> int:
        """The rank of the rule that decides a normalised path, or NO_MATCH."""
        best = self._first_try.best(path)
        if "?" in path and (self._escapes_in_query or "%3A" in path or "%2F" in path):
            if self._second_try is None:
                self._second_try = query_patterns(self._ranks())
            return max(best, self._second_try.best(decode_query(path)))
        return best

    def rule(self, rank: int) -> Rule:
        nth = _FIRST - (rank & _FIRST)
        return Rule(self.lines[nth], readable(self._heads[nth] + self.values[nth]))

    def _ranks(self) -> dict[str, int]:
        """The highest rank of each pattern."""
        ranks: dict[str, int] = {}
        patterns = normalise_patterns(self.values)
        for pattern, head, rank in zip(patterns, self._heads, range(_FIRST, 0, -1), strict=False):
            rank += len(pattern) * _LENGTH
            if head[0] in "Aa":
                rank += ALLOWS
            if ranks.setdefault(pattern, rank) < rank:
                ranks[pattern] = rank
        return ranks


def is_crawl_delay(text: str) -> bool:
    """Tells a Crawl-delay line from a Request-rate line."""
    return text[0] in "Cc"


def _pace(line: int, head: str, value: str) -> CrawlDelay | None:
    seconds = seconds_of(value) if is_crawl_delay(head) else gap_of(value)
    return None if seconds is None else CrawlDelay(seconds, line, readable(head + value))
