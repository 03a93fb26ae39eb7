"""What switching on would change, by the latest dry runs."""

from collections.abc import Iterable
from dataclasses import dataclass

from scrapy_rfc9309.explain.report.places import places_of, without_line_number
from scrapy_rfc9309.explain.report.reading import stored_file
from scrapy_rfc9309.explain.report.tallies import Tallies, Tally, forbidding_verdict, rule_of
from scrapy_rfc9309.explain.report.words import counted, crawler_name, in_letters, local_time
from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.snapshot import NO_RULES
from scrapy_rfc9309.origins.wording import duration, quoted
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.runs import latest_runs
from scrapy_rfc9309.stores.protocol import DryRunPace, Key, Store, Usage
from scrapy_rfc9309.stores.skip_kinds import skip_counts

_KINDS_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Change:
    """At one origin, for one crawler."""

    origin: str
    crawler: str
    lost: list[Tally]  # pages that were fetched and that we would skip, largest first
    stopped: int  # pages that would have waited for an unreachable robots.txt
    gained: int  # pages that Scrapy's middleware dropped and we would allow
    pace: DryRunPace | None
    was_visited: bool
    newer_file: RobotsTxt | None  # today's, if the dry run went by another
    earlier_run: float | None  # when it began, if the spider's latest dry run did not come here

    @property
    def paced_seconds(self) -> float | None:
        return None if self.pace is None else max(self.pace.pages - 1, 0) * self.pace.gap

    @property
    def is_empty(self) -> bool:
        return not (self.lost or self.stopped or self.gained or self.pace)

    @property
    def lines(self) -> list[str]:
        shown = self.lost[:_KINDS_SHOWN]
        reasons = zip(shown, _reasons(shown, self.newer_file), strict=True)
        told = [f"{_pages(tally.count)} lost: {reason}" for tally, reason in reasons]
        if rest := self.lost[_KINDS_SHOWN:]:
            pages = _pages(sum(tally.count for tally in rest))
            told.append(f"{pages} lost to {counted(len(rest), 'further rule')}")
        if self.stopped:
            told.append(
                f"Stopped, as robots.txt was unreachable: {_pages(self.stopped)} would wait"
            )
        if self.gained:
            told.append(f"{_pages(self.gained)} gained, which Scrapy's middleware dropped")
        if self.pace and self.paced_seconds is not None:
            pages, took = _pages(self.pace.pages), duration(self.paced_seconds)
            told.append(f"{pages} at {self.pace.gap:g} s apart would take at least {took}")
        if told and self.earlier_run:
            when = local_time(self.earlier_run)
            told.append(f"That is by the dry run of {when}, as no later one came here")
        if self.newer_file is not None:
            told.append("robots.txt has changed since, so a new dry run may count otherwise")
        return told


def _reasons(tallies: list[Tally], newer_file: RobotsTxt | None) -> Iterable[str]:
    """A line's number is always that of today's file, which the report shows."""
    if newer_file is None:
        yield from (tally.reason for tally in tallies)
        return
    places = places_of(newer_file.lines, [tally.latest for tally in tallies])
    for tally in tallies:
        verdict = forbidding_verdict(tally.latest)
        if verdict is None or verdict.rule is None:
            yield without_line_number(tally).reason
            continue
        rule, line = in_letters(quoted(verdict.rule.text)), places.get(rule_of(tally.latest))
        yield f"line {line} {rule}" if line else f"{rule}, a rule of an earlier version"


@dataclass(frozen=True, slots=True)
class DryRun:
    changes: list[Change]  # most pages first
    left_out: int  # origins
    unchanged: int  # origins that a dry run visited, and where nothing would change
    not_visited: int

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.left_out:
            notes.append(f"{counted(self.left_out, 'more origin')} left out, with fewer records.")
        if self.unchanged:
            origins = counted(self.unchanged, "other origin" if self.changes else "origin")
            notes.append(f"Nothing would change at {origins} that a dry run visited.")
        if self.not_visited:
            origins = counted(self.not_visited, "origin")
            notes.append(f"Not known for {origins}, where no dry run's visit is on record.")
        if self.changes:
            command = "scrapy-rfc9309 skipped --cause dry_run --last-run --urls"
            notes.append(f"To list the latest dry run's pages: {command}")
        return notes

    def whose(self, change: Change) -> str:
        several = len({one.crawler for one in self.changes}) > 1
        return f" for {crawler_name(change.crawler)}" if several else ""


class LatestDryRuns:
    """Each spider's latest dry run as each crawler, and the last one that visited each origin."""

    def __init__(self, store: Store, now: float) -> None:
        workers = (worker for worker in store.runs() if worker.dry_run)
        runs = latest_runs(workers, now, lambda worker: worker.crawler)
        self._store = store
        self._ids = {one for run in runs for one in run.ids}
        self._starts = {(run.spider, run.last.crawler): run.started for run in runs}
        self._visits = {(pace.origin, pace.crawler): pace for pace in store.dry_run_paces()}

    def _is_latest(self, run: str, spider: str, crawler: str | None, at: float) -> bool:
        """A record of format 2 names no run, and counts until a later dry run has begun."""
        if run:
            return run in self._ids
        later = (key for key, start in self._starts.items() if start > at)
        return not any(name == spider and crawler in (None, its) for name, its in later)

    def visit(self, origin: str, crawler: str) -> DryRunPace | None:
        if visit := self._visits.get((origin, crawler)):
            return visit
        unnamed = self._visits.get((origin, None))  # of format 2
        is_latest = unnamed and self._is_latest("", unnamed.spider, None, unnamed.at)
        return unnamed if is_latest else None

    def change(self, origin: str, crawler: str, counts: list[tuple[Skip, int]]) -> Change:
        visit = self.visit(origin, crawler)

        def is_current(skip: Skip) -> bool:
            if skip.cause != "dry_run" or skip.crawler != crawler:
                return False
            if visit and skip.spider == visit.spider and skip.at >= visit.started:
                return True
            return self._is_latest(skip.run, skip.spider, crawler, skip.at)

        current = [(skip, count) for skip, count in counts if is_current(skip)]
        was_visited = bool(visit or current)
        if len({skip.spider for skip, _ in current}) > 1:
            current = _each_page_once(filter(is_current, self._store.skips(origin)))
        lost, stopped, gained, versions = Tallies(), 0, 0, set()
        for skip, count in current:
            decision = skip.decision
            if skip.dropped_anyway:  # which changes nothing
                continue
            if decision.allowed:
                gained += count
            elif decision.verdict is None and decision.refusal is None:
                stopped += count
            else:
                lost.add(skip, count)
            if decision.verdict is not None:
                versions.add(decision.version)
        is_earlier = visit and self._starts.get((visit.spider, crawler), 0) > visit.at
        return Change(
            origin=origin,
            crawler=crawler,
            lost=lost.largest_first(),
            stopped=stopped,
            gained=gained,
            pace=visit if visit and visit.pages and visit.gap else None,
            was_visited=was_visited,
            newer_file=self._newer_file(origin, crawler, versions),
            earlier_run=visit.started if visit and is_earlier else None,
        )

    def _newer_file(self, origin: str, crawler: str, used: set[str | None]) -> RobotsTxt | None:
        record = self._store.record(origin, crawler) if used else None
        today = record.last_good if record else None
        if today is None or used == {today.version}:
            return None
        return stored_file(self._store, origin, today) or NO_RULES


def _each_page_once(skips: Iterable[Skip]) -> list[tuple[Skip, int]]:
    """Several spiders may have met the same page. The newest record speaks for it."""
    newest: dict[str, Skip] = {}
    for skip in skips:
        url = skip.decision.url
        if not skip.dropped_anyway and (url not in newest or skip.at > newest[url].at):
            newest[url] = skip
    return [(skip, 1) for skip in newest.values()]


def dry_run_of(store: Store, usages: list[Usage], limit: int, now: float) -> DryRun | None:
    """For the `limit` origins with the most records and as many of the slowest; all for 0."""
    latest = LatestDryRuns(store, now)
    seconds: dict[Key, float] = {}  # of every visit
    for usage in usages:
        if visit := latest.visit(usage.origin, usage.crawler):
            seconds[usage.origin, usage.crawler] = visit.pages * visit.gap
    by_records = sorted((u for u in usages if u.dry_runs), key=lambda u: -u.dry_runs)
    recorded = [(usage.origin, usage.crawler) for usage in by_records]
    paced = sorted((key for key in seconds if seconds[key]), key=lambda key: -seconds[key])
    if not (recorded or seconds):
        return None

    examined: dict[Key, Change] = {}
    for ranked in (recorded, paced):
        found = 0
        for key in ranked:
            if key not in examined:
                examined[key] = latest.change(*key, skip_counts(store, key[0]))
            found += not examined[key].is_empty  # Scrapy may have dropped the very same pages
            if limit and found == limit:
                break
    changes = [change for change in examined.values() if not change.is_empty]
    changed = {change.origin for change in changes}
    left_out = {key[0] for key in (*recorded, *paced) if key not in examined} - changed
    visited = {origin for origin, _ in seconds}
    visited |= {change.origin for change in examined.values() if change.was_visited}
    not_visited = {usage.origin for usage in usages} - visited - left_out
    return DryRun(changes, len(left_out), len(visited - changed - left_out), len(not_visited))


def _pages(count: int) -> str:
    return counted(count, "page")
