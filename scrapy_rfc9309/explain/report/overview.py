"""The report's table: which origins it lists, in what order, and what it leaves out."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from scrapy_rfc9309.explain.report.copies import good_version, stored_file
from scrapy_rfc9309.explain.report.words import counted
from scrapy_rfc9309.origins.record import DAY, Record
from scrapy_rfc9309.stores.protocol import Store, Usage

FIRST_HOSTS = 20
LONG_MISSING = 30 * DAY


@dataclass(frozen=True, slots=True)
class Filter:
    text: str = ""
    outcome: str | None = None
    long_missing: bool = False

    def matches(self, record: Record) -> bool:
        outcome_fits = self.outcome in (None, record.last_attempt.outcome)
        return outcome_fits and self.text.strip().lower() in f"{record.origin}/robots.txt"


@dataclass(frozen=True, slots=True)
class Row:
    record: Record
    requests: int
    skips: int
    errors: int | None  # in the last good file; None without one
    warnings: int | None


@dataclass(frozen=True, slots=True)
class Overview:
    hosts: list[list[Row]]  # busiest first
    outcomes: Counter[str]  # this and the next two cover the whole store
    requests: int
    skips: int
    less_busy: int  # origins that match but are left out
    long_missing: int

    @property
    def rows(self) -> list[Row]:
        return [row for host in self.hosts for row in host]

    def left_out(self, limit_hint: str, long_missing_hint: str) -> list[str]:
        notes = []
        if self.less_busy:
            notes.append(f"{counted(self.less_busy, 'less busy origin')} left out: {limit_hint}.")
        if self.long_missing:
            origins = counted(self.long_missing, "origin")
            notes.append(f"{origins} not found for 30 days left out: {long_missing_hint}.")
        return notes


def overview(store: Store, wanted: Filter, limit: int, now: float) -> Overview:
    """The `limit` busiest hosts that match; all of them for 0."""
    hosts: defaultdict[str, list[Usage]] = defaultdict(list)
    outcomes: Counter[str] = Counter()
    requests = skips = long_missing = 0
    for usage in store.usage():
        if (record := usage.record) is None:
            continue
        outcomes[record.last_attempt.outcome] += 1
        requests += usage.requests
        skips += usage.skips
        if not wanted.matches(record):
            continue
        if _is_long_missing(record, now) and not wanted.long_missing:
            long_missing += 1
        else:
            hosts[record.origin.partition("://")[2]].append(usage)

    ranked = sorted(hosts, key=lambda host: (-sum(u.requests for u in hosts[host]), host))
    listed = ranked[: limit or None]
    less_busy = sum(len(hosts[host]) for host in ranked[len(listed) :])
    rows = [
        [_row(store, usage) for usage in sorted(hosts[host], key=_is_plain_http)] for host in listed
    ]
    return Overview(rows, outcomes, requests, skips, less_busy, long_missing)


def _is_long_missing(record: Record, now: float) -> bool:
    return record.last_attempt.outcome == "missing" and now - record.unchanged_since >= LONG_MISSING


def _is_plain_http(usage: Usage) -> bool:
    return usage.origin.startswith("http:")


def _row(store: Store, usage: Usage) -> Row:
    record = usage.record
    assert record
    robots = stored_file(store, record.origin, good_version(record))
    if robots is None:
        return Row(record, usage.requests, usage.skips, None, None)
    levels = Counter(finding.level for finding in robots.findings)
    return Row(record, usage.requests, usage.skips, levels["error"], levels["warning"])
