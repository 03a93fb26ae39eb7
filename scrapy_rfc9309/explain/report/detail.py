"""What an origin's page shows: its file with findings and skips beside the lines, and versions."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import islice

from scrapy_rfc9309.explain.report.copies import good_version, stored_file
from scrapy_rfc9309.explain.report.versions import Version, versions_of
from scrapy_rfc9309.explain.report.words import CAUSES, rule_text
from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.record import Record
from scrapy_rfc9309.robots import Finding, RobotsTxt
from scrapy_rfc9309.stores.protocol import Store

MAX_MARKS = 200  # of findings, and of lines with skips that lie past the first lines


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    text: str
    findings: list[Finding]
    skips: int
    gap: int  # lines left out above this one


@dataclass(frozen=True, slots=True)
class Detail:
    record: Record
    robots: RobotsTxt | None  # the last good file
    lines: list[Line]
    lines_left_out: int  # at the end
    findings: tuple[Finding, ...]
    other_skips: list[tuple[str, int]]  # those that belong to no line of this file
    versions: list[Version]  # newest first


def detail(store: Store, record: Record, first_lines: int) -> Detail:
    """Lists the first lines of the file, and any further ones with findings or skips."""
    version = good_version(record)
    robots = stored_file(store, record.origin, version)
    texts, findings = (robots.lines, robots.findings) if robots else ((), ())

    places = _Places(texts, version)
    skips: Counter[int] = Counter()
    other_skips: Counter[str] = Counter()
    for skip, count in store.skip_counts(record.origin):
        if number := places.line_of(skip):
            skips[number] += count
        else:
            other_skips[_reason(skip)] += count

    found = defaultdict(list)
    for finding in findings[:MAX_MARKS]:
        found[finding.line].append(finding)
    numbers = {*islice(range(1, len(texts) + 1), first_lines), *found}
    numbers.update(number for number, _ in skips.most_common(MAX_MARKS))
    lines, previous = [], 0
    for number in sorted(numbers):
        text = texts[number - 1] if number <= len(texts) else ""  # the line that the limit cut
        lines.append(Line(number, text, found[number], skips[number], number - previous - 1))
        previous = number
    left_out = max(len(texts) - previous, 0)
    versions = list(versions_of(store, record.origin, record.crawler))[::-1]
    return Detail(record, robots, lines, left_out, findings, other_skips.most_common(), versions)


class _Places:
    """Finds a skip's rule in the present file, where it may have moved or gone."""

    def __init__(self, lines: tuple[str, ...], version: str | None) -> None:
        self._version = version
        self._numbers = defaultdict(list)
        for number, line in enumerate(lines, 1):
            self._numbers[line.partition("#")[0].strip()].append(number)

    def line_of(self, skip: Skip) -> int | None:
        verdict = skip.decision.verdict
        if skip.cause != "disallowed" or verdict is None or not (verdict.rule and verdict.group):
            return None
        if skip.decision.version == self._version:
            return verdict.rule.line
        groups = self._numbers[verdict.group.text]
        return next((n for n in self._numbers[verdict.rule.text] if groups and n > groups[0]), None)


def _reason(skip: Skip) -> str:
    rule = rule_text(skip)
    return f"A rule of an earlier version: {rule}" if rule else CAUSES[skip.cause]
