"""Where a file's groups are, whom they name, and what they hold for one crawler."""

from bisect import bisect_right
from collections.abc import Iterable

from .agents import EVERYONE, names_in
from .rules import Rules, Span
from .selection import Selection
from .source import Source
from .syntax import AGENT, RULE
from .values import Group

# How many sets of rules of one file are kept ready at a time.
MAX_KEPT = 32
_NO_TEXT = Source(b"")


class Groups:
    """An index of the User-agent lines. A group's rules are read when a crawler needs them."""

    __slots__ = ("_bounds", "_compiled", "_named", "_source", "is_empty")

    def __init__(self, source: Source) -> None:
        named: dict[str, list[int]] = {}  # the offset of a name's first line in each group
        bounds: list[int] = []  # each group's start, then the end of the last
        text, start, run_end = source.text, -1, 0
        for record in AGENT.finditer(text):
            offset, end = record.span()
            # Only a rule ends a run of User-agent lines.
            if start < 0 or (offset > run_end and RULE.search(text, run_end, offset)):
                bounds.append(start := offset)
            run_end = end
            for name in names_in(record["value"]):
                if name not in named:
                    named[name] = [offset]
                elif named[name][-1] < start:
                    named[name].append(offset)
        bounds.append(len(text))
        self.is_empty = not named
        self._source = source if named else _NO_TEXT
        self._named, self._bounds = named, bounds
        self._compiled: dict[tuple[Span, ...], Rules] = {}

    def select(self, names: Iterable[str]) -> Selection:
        """The groups of the first name that has any, else those of `*`."""
        name = next((name for name in names if name in self._named), EVERYONE)
        source, bounds = self._source, self._bounds
        groups, spans = [], []
        for offset in self._named.get(name, ()):
            groups.append(Group(source.number(offset), source.quote(offset)))
            after = bisect_right(bounds, offset)
            spans.append((bounds[after - 1], bounds[after]))
        return Selection(name, tuple(groups), self._rules(tuple(spans)))

    def _rules(self, spans: tuple[Span, ...]) -> Rules:
        """Names that are in the same groups share their rules."""
        if spans not in self._compiled:
            if len(self._compiled) >= MAX_KEPT:
                self._compiled.clear()
            self._compiled[spans] = Rules(self._source, spans)
        return self._compiled[spans]
