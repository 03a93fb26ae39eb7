"""The report's table: which origins it lists, in what order, and what it leaves out."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from unicodedata import normalize

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.pauses import in_force
from scrapy_rfc9309.explain.report.spiders import spiders_of
from scrapy_rfc9309.explain.report.standing import (
    Standing,
    crawlers_reading,
    site_of,
    standing_of,
    tone_of,
)
from scrapy_rfc9309.explain.report.words import (
    OUTCOMES,
    STATUSES,
    counted,
    host_in_letters,
    in_letters,
)
from scrapy_rfc9309.origins.record import DAY, MAX_ATTEMPT_GAP
from scrapy_rfc9309.origins.snapshot import NO_RULES
from scrapy_rfc9309.origins.wording import quoted
from scrapy_rfc9309.stores.protocol import Key, Store, Usage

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

    @cached_property
    def _folded(self) -> str:
        """The same however its letters were composed, as host names are."""
        return normalize("NFKC", self._part).casefold().replace("/robots.txt", "/")

    def matches(self, usage: Usage) -> bool:
        """By the text alone."""
        part, address = self._folded, f"{usage.origin}/"
        if usage.origin in self.page_origins or part in address:
            return True
        return "xn--" in address and part in host_in_letters(address).casefold()

    def __str__(self) -> str:
        """The origins that it lets through; "" for all."""
        parts = [f"whose status is {STATUSES[self.outcome]}"] if self.outcome else []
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
    def key(self) -> Key:
        return self.usage.origin, self.usage.crawler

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
    def statuses(self) -> dict[str, int]:
        """The outcomes of fetches, and whichever other statuses occur."""
        return {s: self.outcomes[s] for s in STATUSES if s in OUTCOMES or self.outcomes[s]}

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
    text_matches: bool  # any origin, whatever its status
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
    """The `limit` busiest hosts that match, and as many more that are in trouble; all for 0."""
    everything, spiders = list(store.usage()), spiders_of(project, store, now)
    tones = {
        id(u): tone_of(site_of(spiders, store, (u.origin, u.crawler), u.record), u.record)
        for u in everything
    }
    pauses = store.pauses(now - MAX_ATTEMPT_GAP)
    refusing = {pause.origin for pause in pauses if in_force(pause, spiders, now)}

    def is_down(usage: Usage) -> bool:
        record = usage.record
        return tones[id(usage)] == "unreachable" and bool(record and record.outage_goes_on(now))

    def needs_a_look(usage: Usage) -> bool:
        return is_down(usage) or usage.origin in refusing

    crawlers = Counter(usage.origin for usage in everything)
    by_text = list(filter(wanted.matches, everything))
    matching = [usage for usage in by_text if wanted.outcome in (None, tones[id(usage)])]
    hosts: defaultdict[str, list[Usage]] = defaultdict(list)
    long_missing = []
    for usage in matching:
        is_dull = tones[id(usage)] == "missing" and not needs_a_look(usage)
        if is_dull and _is_old(usage, now) and not (wanted.long_missing or wanted.page_origins):
            long_missing.append(usage)
        else:
            hosts[usage.origin.partition("://")[2]].append(usage)

    def rank(host: str) -> tuple[int, str]:
        return -sum(usage.skips if by_skips else usage.requests for usage in hosts[host]), host

    ranked = sorted(hosts, key=rank)
    listed = ranked[: limit or None]
    if keep_outages:
        rest = [host for host in ranked[len(listed) :] if any(map(needs_a_look, hosts[host]))]
        listed += sorted(rest, key=lambda host: not any(map(is_down, hosts[host])))[:limit]
    left_out = [usage for host in hosts.keys() - listed for usage in hosts[host]]
    rows = [
        [
            _row(project, store, usage, crawlers[usage.origin] > 1, is_down(usage), now)
            for usage in sorted(
                hosts[host], key=lambda u: (u.origin.startswith("http:"), u.crawler)
            )
        ]
        for host in listed
    ]
    totals = Totals(
        origins=len(crawlers),
        outcomes=Counter(tones.values()),
        requests=sum(usage.requests for usage in everything),
        skips=sum(usage.skips for usage in everything),
        shared=sum(count > 1 for count in crawlers.values()),
    )
    missed = _origins(left_out), _origins(filter(is_down, left_out)), _origins(long_missing)
    return Overview(wanted, rows, totals, matching, bool(by_text), *missed)


def _row(project: Project, store: Store, usage: Usage, shared: bool, down: bool, now: float) -> Row:
    reading = crawlers_reading(project, store, (usage.origin, usage.crawler), usage.record, now)
    standing = standing_of(reading, store, usage.crawler, now)
    if reading.robots is NO_RULES:
        return Row(standing, usage, shared, down, None, None)
    levels = Counter(finding.level for finding in reading.robots.findings)
    return Row(standing, usage, shared, down, levels["error"], levels["warning"])


def _origins(usages: Iterable[Usage]) -> int:
    return len({usage.origin for usage in usages})


def _is_old(usage: Usage, now: float) -> bool:
    return usage.record is not None and now - usage.record.unchanged_since >= LONG_MISSING
