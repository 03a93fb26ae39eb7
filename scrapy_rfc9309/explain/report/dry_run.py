"""What switching on would change, by the latest dry runs."""

from dataclasses import dataclass

from scrapy_rfc9309.explain.report.status import runs_of
from scrapy_rfc9309.explain.report.tallies import Tallies, Tally
from scrapy_rfc9309.explain.report.words import counted, crawler_name
from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.wording import duration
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

    @property
    def paced_seconds(self) -> float | None:
        return None if self.pace is None else max(self.pace.pages - 1, 0) * self.pace.gap

    @property
    def lines(self) -> list[str]:
        told = [f"{_pages(t.count)} lost: {t.reason}" for t in self.lost[:_KINDS_SHOWN]]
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
        return told


@dataclass(frozen=True, slots=True)
class DryRun:
    changes: list[Change]  # most pages first
    left_out: int  # origins

    @property
    def notes(self) -> list[str]:
        more = f"{counted(self.left_out, 'more origin')} left out, with fewer records."
        urls = "To list the pages: scrapy-rfc9309 skipped --cause dry_run --last-run --urls"
        if not self.changes:
            return ["Nothing, by the latest dry run."]
        return [more, urls] if self.left_out else [urls]

    def whose(self, change: Change) -> str:
        several = len({one.crawler for one in self.changes}) > 1
        return f" for {crawler_name(change.crawler)}" if several else ""


class LatestDryRuns:
    """The latest dry run of each spider as each crawler."""

    def __init__(self, store: Store, now: float) -> None:
        runs = runs_of(store, None, now, dry_runs=True)
        self._ids = {one for run in runs for one in run.ids}
        self._starts = {(run.spider, run.last.crawler): run.started for run in runs}
        self.paces = [
            pace
            for pace in store.dry_run_paces()
            if self._counts(
                pace.run if pace.crawler is not None else "", pace.spider, None, pace.at
            )
        ]
        self._paces = {(pace.origin, pace.crawler): pace for pace in self.paces}

    def _counts(self, run: str, spider: str, crawler: str | None, at: float) -> bool:
        """A record of format 2 names no run, and counts until a later dry run has begun."""
        if run:
            return run in self._ids
        later = (key for key, start in self._starts.items() if start > at)
        return not any(name == spider and crawler in (None, its) for name, its in later)

    def change(self, origin: str, crawler: str, counts: list[tuple[Skip, int]]) -> Change:
        lost, stopped, gained = Tallies(), 0, 0
        for skip, count in counts:
            decision = skip.decision
            if skip.cause != "dry_run" or skip.dropped_anyway:  # the latter changes nothing
                continue
            if skip.crawler != crawler or not self._counts(skip.run, skip.spider, crawler, skip.at):
                continue
            if decision.allowed:
                gained += count
            elif decision.verdict is None and decision.refusal is None:
                stopped += count
            else:
                lost.add(skip, count)
        pace = self._paces.get((origin, crawler)) or self._paces.get((origin, None))
        return Change(origin, crawler, lost.largest_first(), stopped, gained, pace)


def dry_run_of(store: Store, usages: list[Usage], limit: int, now: float) -> DryRun | None:
    """For the `limit` origins with the most records and as many of the slowest; all for 0."""
    latest = LatestDryRuns(store, now)
    seconds = {pace.origin: pace.pages * pace.gap for pace in latest.paces}
    changed = sorted((u for u in usages if u.dry_runs), key=lambda u: -u.dry_runs)
    slowest = sorted((u for u in usages if u.origin in seconds), key=lambda u: -seconds[u.origin])
    examined: dict[Key, Change] = {}
    for ranked in (changed, slowest):
        found = 0
        for key in ((usage.origin, usage.crawler) for usage in ranked):
            examined[key] = latest.change(*key, skip_counts(store, key[0]))
            found += bool(examined[key].lines)  # Scrapy may have dropped the very same pages
            if limit and found == limit:
                break
    changes = [change for change in examined.values() if change.lines]
    left_out = {u.origin for u in (*changed, *slowest)} - {origin for origin, _ in examined}
    return DryRun(changes, len(left_out)) if examined else None


def _pages(count: int) -> str:
    return counted(count, "page")
