"""What an origin's page shows: its file with findings and skips beside the lines, and versions."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.dry_run import Change, LatestDryRuns
from scrapy_rfc9309.explain.report.places import places_of, without_line_number
from scrapy_rfc9309.explain.report.reading import Reading
from scrapy_rfc9309.explain.report.standing import Standing, crawlers_reading, standing_of
from scrapy_rfc9309.explain.report.tallies import Tallies, Tally, forbidding_verdict, rule_of
from scrapy_rfc9309.explain.report.uses import Use, terms_in, uses_across
from scrapy_rfc9309.explain.report.versions import Version, versions_of
from scrapy_rfc9309.origins.snapshot import NO_RULES
from scrapy_rfc9309.robots import Finding, RobotsTxt
from scrapy_rfc9309.stores.protocol import Key, Store
from scrapy_rfc9309.stores.skip_kinds import skip_counts
from scrapy_rfc9309.usage.values import PURPOSES, refusal

MAX_MARKS = 200  # of findings, and of lines with skips that lie past the first lines


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    text: str
    findings: list[Finding]
    skips: int
    linked: bool  # from the head of the page
    gap: int  # lines left out above this one


@dataclass(frozen=True, slots=True)
class Cost:
    """Skips with one cause."""

    tally: Tally
    line: int | None  # of the rule or statement, in the present file
    purposes: list[str]  # that the statement on that line refuses

    @property
    def is_failure(self) -> bool:
        """These pages were requested, so they are no skips, and no line is to blame."""
        return self.tally.latest.cause == "failed"

    @property
    def rule(self) -> str | None:
        verdict = forbidding_verdict(self.tally.latest)
        return verdict.rule.text if verdict is not None and verdict.rule else None


@dataclass(frozen=True, slots=True)
class Detail:
    standing: Standing
    other_crawlers: list[str]
    dry_run: bool  # one has left records
    change: Change  # by the latest dry run
    robots: RobotsTxt | None  # the last good file
    lines: list[Line]
    lines_left_out: int  # at the end
    findings: tuple[Finding, ...]
    costs: list[Cost]  # largest first
    uses: list[Use]
    terms: list[tuple[str, str]]
    versions: list[Version]  # newest first


def detail(
    project: Project, store: Store, key: Key, latest: LatestDryRuns, first_lines: int, now: float
) -> Detail:
    """Lists the first lines of the file, and any further ones that there is something to say of."""
    origin, crawler = key
    records = {record.crawler: record for record in store.records(origin)}
    record = records.pop(crawler, None)
    reading = crawlers_reading(project, store, key, record, now)
    texts, findings = reading.robots.lines, reading.robots.findings

    counted = [pair for pair in skip_counts(store, origin) if pair[0].crawler == crawler]
    tallies = Tallies(pair for pair in counted if pair[0].cause != "dry_run").largest_first()
    places = places_of(texts, [tally.latest for tally in tallies[:MAX_MARKS]])
    costs = [_cost(tally, places, reading) for tally in tallies]
    skips: Counter[int] = Counter()
    for cost in costs:
        if cost.line:
            skips[cost.line] += cost.tally.count

    found = defaultdict(list)
    for finding in most_serious(findings):
        found[finding.line].append(finding)
    uses = uses_across(reading.robots, reading.agent)
    linked = {*skips, *(use.statement.line for use in uses if use.statement.line)}
    if (pace := reading.notes.pace) and pace.asked:
        linked.add(pace.asked.line)
    lines, previous = [], 0
    for number in sorted({*islice(range(1, len(texts) + 1), first_lines), *found, *linked}):
        text = texts[number - 1] if number <= len(texts) else ""  # the line that the limit cut
        marks = found[number], skips[number], number in linked
        lines.append(Line(number, text, *marks, gap=number - previous - 1))
        previous = number
    return Detail(
        standing=standing_of(reading, store, crawler, now),
        other_crawlers=list(records),
        dry_run=any(skip.cause == "dry_run" for skip, _ in counted),
        change=latest.change(origin, crawler, counted),
        robots=None if reading.robots is NO_RULES else reading.robots,
        lines=lines,
        lines_left_out=max(len(texts) - previous, 0),
        findings=findings,
        costs=costs,
        uses=uses,
        terms=terms_in(reading.agent.permissions(reading.robots, "/")),
        versions=list(versions_of(store, origin, crawler))[::-1],
    )


def _cost(tally: Tally, places: dict[tuple[str, str] | None, int], reading: Reading) -> Cost:
    skip, then = tally.latest, tally.latest.decision.refusal
    if skip.cause == "failed":
        return Cost(tally, None, [])
    if then is None or then.line is None:
        return Cost(tally, places.get(rule_of(skip)), [])
    said = reading.agent.permissions(reading.robots, skip.decision.url)
    lines = {
        purpose: present.line
        for purpose in PURPOSES
        if purpose in (skip.purpose or purpose)
        and (present := refusal(said, [purpose])) is not None
        and present.text == then.text
    }
    if not lines:
        return Cost(without_line_number(tally), None, [])
    return Cost(tally, next(iter(lines.values())), list(lines))


def most_serious(findings: Iterable[Finding]) -> list[Finding]:
    """As many as a page shows, errors first."""
    return sorted(findings, key=lambda finding: finding.level != "error")[:MAX_MARKS]
