"""Skips, added up by what caused them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.wording import (
    answer_in_words,
    dry_run_fate,
    heading,
    site_grounds,
    statement_grounds,
    verdict_grounds,
)
from scrapy_rfc9309.robots import Verdict, product_token

FETCHED_CAUSES = ("discarded", "usage_fetched")  # the request did go out

_RECORD = re.compile(r"([^\s:]*)[\s:]*([^#]*)")


@dataclass(slots=True)
class Tally:
    latest: Skip
    count: int = 0

    @property
    def reason(self) -> str:
        skip, decision = self.latest, self.latest.decision
        what = heading(skip)
        if skip.cause == "failed":  # what robots.txt said of the page is not why
            return f"{what}: {answer_in_words(decision.answer or '')}"
        if decision.refusal is not None:
            purpose = f", for the purpose {skip.purpose}" if skip.purpose else ""
            why = statement_grounds(decision.refusal) + purpose
        elif decision.answer:
            why = f"it answered {decision.answer}"
        elif decision.site and decision.site.block:
            return site_grounds(decision.site)
        elif (verdict := forbidding_verdict(skip)) is not None:
            why = words.in_letters(verdict_grounds(verdict))
        else:
            stopped = skip.cause == "dry_run" and not decision.allowed
            return f"{what}: robots.txt was unreachable" if stopped else what
        if skip.dropped_anyway:
            return f"{why}; Scrapy's middleware dropped these too"
        if skip.dry_run_cause in ("usage_fetched", "nofollow"):
            return f"{why}; these {dry_run_fate(skip)}"
        return why if skip.cause in ("disallowed", "dry_run") else f"{what}: {why}"


class Tallies:
    """One origin's. Rules are told apart by text, as their lines move between versions."""

    def __init__(self, counted: Iterable[tuple[Skip, int]] = ()) -> None:
        self._kinds: dict[tuple[object, ...], Tally] = {}
        self.total = 0
        for skip, count in counted:
            self.add(skip, count)

    def add(self, skip: Skip, count: int = 1) -> None:
        if skip.cause == "recovered":
            return
        decision, refusal = skip.decision, skip.decision.refusal
        said = refusal is not None and (refusal.source, refusal.text, skip.purpose)
        causes = skip.cause, skip.dropped_anyway, skip.dry_run_cause
        kind = *causes, decision.allowed, rule_of(skip), said, decision.answer
        tally = self._kinds.setdefault(kind, Tally(skip))
        tally.count += count
        self.total += count
        if skip.at > tally.latest.at:
            tally.latest = skip

    def largest_first(self) -> list[Tally]:
        return sorted(self._kinds.values(), key=lambda tally: -tally.count)


def forbidding_verdict(skip: Skip) -> Verdict | None:
    """The verdict, if a Disallow line is what caused the skip."""
    verdict = skip.decision.verdict
    by_rule = skip.cause in ("disallowed", "discarded", "dry_run")
    return verdict if by_rule and verdict is not None and not verdict.allowed else None


def rule_of(skip: Skip) -> tuple[str, str] | None:
    """The group's name ("" for `*`) and the rule that caused the skip, however they were spelt."""
    verdict = forbidding_verdict(skip)
    if verdict is None or not (verdict.rule and verdict.group):
        return None
    return group_name(verdict.group.text), spelt_plainly(verdict.rule.text)


def group_name(line: str) -> str:
    return product_token(re.split(r"agent[\s:]*", line, maxsplit=1, flags=re.IGNORECASE)[-1])


def spelt_plainly(line: str) -> str:
    """A rule without its comment, its spaces, and the letter case of its key."""
    record = _RECORD.match(line.strip())
    assert record
    return f"{record[1].lower()}:{record[2].strip()}"
