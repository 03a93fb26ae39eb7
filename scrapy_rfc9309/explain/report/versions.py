"""An origin's versions, each with what it changed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scrapy_rfc9309.explain.report.diff import Hunk, diff
from scrapy_rfc9309.explain.report.reading import stored_file
from scrapy_rfc9309.explain.report.words import counted
from scrapy_rfc9309.origins.record import Fetch
from scrapy_rfc9309.stores.protocol import Store


@dataclass(frozen=True, slots=True)
class Version:
    fetch: Fetch
    before: Fetch | None  # the good version before it
    hunks: list[Hunk]  # against that one

    @property
    def summary(self) -> str:
        if not self.fetch.is_version:
            return ""
        if self.before is None:
            return "oldest result on record"
        if not self.fetch.differs_from(self.before):
            return "the same as before the outage"
        changes = Counter(line.change for hunk in self.hunks for line in hunk)
        if changes:
            return f"{counted(changes['added'], 'line')} added, {changes['removed']:,} removed"
        if self.fetch.version and self.before.version:
            return "the same lines, saved with other line ends or another encoding"
        return "no lines, as before"


def versions_of(store: Store, origin: str, crawler: str) -> Iterator[Version]:
    """Oldest first."""
    before: Fetch | None = None
    old_lines: Sequence[str] = ()
    for fetch in store.versions(origin, crawler):
        if not fetch.is_version:
            yield Version(fetch, before, [])
            continue
        robots = stored_file(store, origin, fetch)
        lines = robots.lines if robots else ()
        yield Version(fetch, before, diff(old_lines, lines))
        before, old_lines = fetch, lines
