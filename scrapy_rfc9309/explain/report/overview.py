"""The report's table: which origins it lists, in what order, and what it leaves out."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.reading import overrules
from scrapy_rfc9309.explain.report.standing import Standing, standing_of, stored_reading
from scrapy_rfc9309.explain.report.words import OUTCOMES, counted, in_letters
from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.origins.snapshot import NO_RULES
from scrapy_rfc9309.origins.wording import quoted
from scrapy_rfc9309.stores.protocol import Store, Usage

FIRST_HOSTS = 20
PAGE_HOSTS = 500
LONG_MISSING = 30 * DAY


@dataclass(frozen=True)
class Filter:
    text: str = ""
    outcome: str | None = None
    long_missing: bool = False

    @cached_property
    def page_origins(self) -> list[str]:
        """If the text is a page's URL, the origins that it stands for."""
        if "/" not in self.text.split("://", 1)[-1]:
            return []
        try:
            return inputs.origins_of(self.text)
        except Problem:
            return []

    @cached_property
    def _part(self) -> str:
        return inputs.trimmed(self.text).lower()

    def matches(self, usage: Usage) -> bool:
        if self.outcome and self.outcome != (usage.record and usage.record.last_attempt.outcome):
            return False
        return usage.origin in self.page_origins or self._part in f"{usage.origin}/robots.txt"

    def __str__(self) -> str:
        """The origins that it lets through; "" for all."""
        parts = [f"whose status is {OUTCOMES[self.outcome]}"] if self.outcome else []
        parts += [f"that match {quoted(in_letters(self._part))}"] if self._part else []
        return " and ".join(parts)


@dataclass(frozen=True, slots=True)
class Row:
    standing: Standing
    usage: Usage
    shared: bool  # the origin has other crawlers too
    in_outage: bool
    errors: int | None  # in the last good file; None without one
    warnings: int | None

    @property
    def remarks(self) -> list[str]:
        return self.standing.remarks(dry_run=bool(self.usage.dry_runs))


@dataclass(slots=True)
class Totals:
    """Of the whole store. An origin has an outcome for each of its crawlers."""

    origins: int
    outcomes: Counter[str]
    requests: int
    skips: int
    shared: int  # origins with several crawlers

    @property
    def note(self) -> str:
        """Why the outcomes may add up to more than the origins."""
        origins = counted(self.shared, "origin")
        return f"Each crawler counts, and there are several on {origins}." if self.shared else ""


@dataclass(frozen=True, slots=True)
class Overview:
    wanted: Filter
    hosts: list[list[Row]]  # busiest first
    totals: Totals
    matching: list[Usage]  # listed or not
    less_busy: int  # origins that match but are left out
    outages_left_out: int  # among those
    long_missing: int

    @property
    def rows(self) -> list[Row]:
        return [row for host in self.hosts for row in host]

    @property
    def listed(self) -> int:
        return _origins(row.usage for row in self.rows)

    @property
    def subset(self) -> str | None:
        if not str(self.wanted):
            return None
        share = f"{_origins(self.matching):,} of {counted(self.totals.origins, 'origin')}"
        return f"Only origins {self.wanted} are listed: {share}."

    def left_out(self, limit_hint: str, long_missing_hint: str) -> list[str]:
        notes = []
        if self.less_busy:
            down = f" ({self.outages_left_out:,} in an outage)" if self.outages_left_out else ""
            origins = counted(self.less_busy, "less busy origin")
            notes.append(f"{origins} left out{down}: {limit_hint}.")
        if self.long_missing:
            origins = counted(self.long_missing, "origin")
            notes.append(f"{origins} not found for 30 days left out: {long_missing_hint}.")
        return notes


def overview(
    project: Project,
    store: Store,
    wanted: Filter,
    limit: int,
    now: float,
    *,
    keep_outages: bool = True,
    by_skips: bool = False,
) -> Overview:
    """The `limit` busiest hosts that match, and as many more that are in an outage; all for 0."""

    def is_down(usage: Usage) -> bool:
        return _in_outage(project, usage, now)

    everything = list(store.usage())
    crawlers = Counter(usage.origin for usage in everything)
    matching = list(filter(wanted.matches, everything))
    hosts: defaultdict[str, list[Usage]] = defaultdict(list)
    long_missing = []
    for usage in matching:
        if _is_long_missing(usage, now) and not (wanted.long_missing or wanted.page_origins):
            long_missing.append(usage)
        else:
            hosts[usage.origin.partition("://")[2]].append(usage)

    def rank(host: str) -> tuple[int, str]:
        return -sum(usage.skips if by_skips else usage.requests for usage in hosts[host]), host

    ranked = sorted(hosts, key=rank)
    listed = ranked[: limit or None]
    if keep_outages:
        listed += [host for host in ranked[len(listed) :] if any(map(is_down, hosts[host]))][:limit]
    left_out = [usage for host in hosts.keys() - listed for usage in hosts[host]]
    rows = [
        [
            _row(project, store, usage, crawlers[usage.origin] > 1, now)
            for usage in sorted(
                hosts[host], key=lambda u: (u.origin.startswith("http:"), u.crawler)
            )
        ]
        for host in listed
    ]
    totals = Totals(
        origins=len(crawlers),
        outcomes=Counter(u.record.last_attempt.outcome for u in everything if u.record),
        requests=sum(usage.requests for usage in everything),
        skips=sum(usage.skips for usage in everything),
        shared=sum(count > 1 for count in crawlers.values()),
    )
    missed = _origins(left_out), _origins(filter(is_down, left_out)), _origins(long_missing)
    return Overview(wanted, rows, totals, matching, *missed)


def _in_outage(project: Project, usage: Usage, now: float) -> bool:
    down = usage.record is not None and usage.record.outage_goes_on(now)
    return down and not overrules(project.site_rule(usage.origin))


def _row(project: Project, store: Store, usage: Usage, shared: bool, now: float) -> Row:
    reading = stored_reading(project, store, usage.origin, usage.record, now)
    standing, down = standing_of(reading, usage.crawler, now), _in_outage(project, usage, now)
    if reading.robots is NO_RULES:
        return Row(standing, usage, shared, down, None, None)
    levels = Counter(finding.level for finding in reading.robots.findings)
    return Row(standing, usage, shared, down, levels["error"], levels["warning"])


def _origins(usages: Iterable[Usage]) -> int:
    return len({usage.origin for usage in usages})


def _is_long_missing(usage: Usage, now: float) -> bool:
    record = usage.record
    if record is None or record.last_attempt.outcome != "missing":
        return False
    return now - record.unchanged_since >= LONG_MISSING
