"""What a file holds for one name: its groups, merged (RFC 9309, 2.2.1), and their verdicts."""

from bisect import bisect_right
from operator import attrgetter
from typing import Any

from .rules import ALLOWS, NO_MATCH, ROBOTS_TXT, Rules
from .values import CrawlDelay, Group, Verdict, VerdictDraft

_LINE = attrgetter("line")


class Selection:
    __slots__ = ("_groups", "best_if_plain", "delay", "pace", "rules", "verdicts")

    def __init__(self, groups: tuple[Group, ...], rules: Rules) -> None:
        """`groups` has the first line with this name in each of the groups behind `rules`."""
        self._groups = groups
        self.rules = rules
        self.best_if_plain = rules.best_if_plain()
        self.delay: CrawlDelay | None = None
        self.pace: CrawlDelay | None = None
        for nth, delay in rules.delays:
            # A Crawl-delay belongs to the User-agent lines above it in its group.
            if delay.line < groups[nth].line:
                continue
            if self.pace is None or delay.seconds > self.pace.seconds:
                self.pace = delay
            if delay.text[0] in "Cc" and (self.delay is None or delay.seconds > self.delay.seconds):
                self.delay = delay
        self.verdicts: dict[int, Verdict] = {}  # by rank, each made when it is first needed

    def add_verdict(self, rank: int) -> Verdict:
        groups = self._groups
        verdict: Any = VerdictDraft()
        verdict.group = groups[0] if groups else None
        if rank == NO_MATCH:
            verdict.allowed, verdict.rule = True, None
            verdict.reason = "no_match" if groups else "no_group"
        elif rank == ROBOTS_TXT:
            verdict.allowed, verdict.rule, verdict.reason = True, None, "robots_txt"
        else:
            verdict.allowed, verdict.reason = rank & ALLOWS > 0, "rule"
            verdict.rule = self.rules.rule(rank)
            if len(groups) > 1:
                verdict.group = groups[bisect_right(groups, verdict.rule.line, key=_LINE) - 1]
        verdict.__class__ = Verdict
        self.verdicts[rank] = verdict
        return verdict  # type: ignore[no-any-return]
