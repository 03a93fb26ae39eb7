"""What a file holds for one name: its groups, merged (RFC 9309, 2.2.1), and their verdicts."""

from bisect import bisect_right
from operator import attrgetter

from .rules import ALLOWS, NO_MATCH, ROBOTS_TXT, Rules, is_crawl_delay
from .values import Group, Verdict

_LINE = attrgetter("line")
_SECONDS = attrgetter("seconds")


class Selection:
    __slots__ = ("_unmatched", "delay", "groups", "name", "pace", "rules")

    def __init__(self, name: str, groups: tuple[Group, ...], rules: Rules) -> None:
        """`groups` has the first line with this name in each of the groups behind `rules`."""
        self.name = name
        self.groups = groups
        self.rules = rules
        # A Crawl-delay or Request-rate belongs to the User-agent lines above it in its group.
        paces = [pace for nth, pace in rules.paces if pace.line > groups[nth].line]
        delays = [pace for pace in paces if is_crawl_delay(pace.text)]
        self.pace = max(paces, key=_SECONDS, default=None)
        self.delay = max(delays, key=_SECONDS, default=None)
        self._unmatched = (
            Verdict(True, "no_match", None, groups[0])
            if groups
            else Verdict(True, "no_group", None, None)
        )

    def verdict(self, path: str) -> Verdict:
        """`path` comes from `path_of`."""
        rank = self.rules.best(path)
        if rank == NO_MATCH:
            return self._unmatched
        if rank == ROBOTS_TXT:
            return Verdict(True, "robots_txt", None, self._unmatched.group)
        rule, groups = self.rules.rule(rank), self.groups
        nth = bisect_right(groups, rule.line, key=_LINE) - 1 if len(groups) > 1 else 0
        return Verdict(rank & ALLOWS > 0, "rule", rule, groups[nth])
