"""What switching on would change, by the records of dry runs."""

from collections import Counter
from dataclasses import dataclass

from scrapy_rfc9309.explain.report.tallies import Tallies, Tally
from scrapy_rfc9309.explain.report.words import counted
from scrapy_rfc9309.origins.wording import duration
from scrapy_rfc9309.stores.protocol import DryRunPace, Store, Usage

_KINDS_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Change:
    """At one origin."""

    origin: str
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
        urls = "To list the pages: scrapy-rfc9309 skipped --cause dry_run --urls"
        if not self.changes:
            return ["Nothing, by the records that are kept."]
        return [more, urls] if self.left_out else [urls]


def dry_run_of(store: Store, usages: list[Usage], limit: int) -> DryRun | None:
    """For the `limit` origins with the most records and as many of the slowest; all for 0."""
    records: Counter[str] = Counter()
    for usage in usages:
        records[usage.origin] += usage.dry_runs
    paces = {pace.origin: pace for pace in store.dry_run_paces() if pace.origin in records}
    changed = [origin for origin, count in records.most_common() if count]
    slowest = sorted(paces, key=lambda origin: -paces[origin].pages * paces[origin].gap)
    examined: dict[str, Change] = {}
    for ranked in (changed, slowest):
        found = 0
        for origin in ranked:
            examined[origin] = _change(store, origin, paces.get(origin))
            found += bool(examined[origin].lines)  # Scrapy may have dropped the very same pages
            if limit and found == limit:
                break
    changes = [change for change in examined.values() if change.lines]
    return DryRun(changes, len({*changed, *slowest}) - len(examined)) if examined else None


def _change(store: Store, origin: str, pace: DryRunPace | None) -> Change:
    lost, stopped, gained = Tallies(), 0, 0
    for skip, count in store.skip_counts(origin):
        decision = skip.decision
        if skip.cause != "dry_run" or skip.dropped_anyway:  # the latter changes nothing
            continue
        if decision.allowed:
            gained += count
        elif decision.verdict is None and decision.refusal is None:
            stopped += count
        else:
            lost.add(skip, count)
    return Change(origin, lost.largest_first(), stopped, gained, pace)


def _pages(count: int) -> str:
    return counted(count, "page")
