"""From format 1's values to changes in the present format.

They are merged with what is there already. An upgrade may have been interrupted, and stores of
formats 2 and 3 may hold what a first-release worker wrote late. A damaged value is reported, so
that it can stay where it is.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from scrapy_rfc9309.origins.record import DAY, Fetch, Record
from scrapy_rfc9309.stores import codec
from scrapy_rfc9309.stores.changes import Changes, Counts, SkipRow
from scrapy_rfc9309.stores.history import History
from scrapy_rfc9309.stores.protocol import Key
from scrapy_rfc9309.stores.retention import RECORD_RETENTION
from scrapy_rfc9309.stores.upgrade.format1 import values
from scrapy_rfc9309.stores.upgrade.format1.values import OldOrigin, Text

_KEEP = 30 * DAY  # what the first release promised


class Target(Protocol):
    """A store in the present format."""

    def records(self, origin: str) -> list[Record]: ...

    def histories(self, keys: Collection[Key]) -> dict[Key, History]: ...

    def stored_skips(self, rows: Sequence[SkipRow]) -> list[Text | None]:
        """What stands in the place of each row."""


@dataclass(slots=True)
class Converted:
    changes: Changes = field(default_factory=Changes)
    damaged: set[int] = field(default_factory=set)  # positions in the input

    def tally(self, key: Key, now: float) -> Counts:
        fresh = Counts(now + RECORD_RETENTION, keep_until=now + _KEEP)
        return self.changes.tallies.setdefault(key, fresh)

    def counted(self) -> Counter[str]:
        """The skips that are now counted under their own crawler, by origin."""
        counts: Counter[str] = Counter()
        for (origin, _), tally in self.changes.tallies.items():
            counts[origin] += tally.skips
        return counts


def convert_skips(texts: Sequence[Text], target: Target, now: float) -> Converted:
    """Each also counts as a request and a skip, which the caller takes off the old counts."""
    converted, rows, times = Converted(), [], []
    for position, text in enumerate(texts):
        try:
            skip = values.load_skip(text)
            key, row = (skip.origin, skip.crawler), SkipRow.of(skip, _KEEP)
        except codec.DAMAGE:
            converted.damaged.add(position)
            continue
        rows.append(row)
        times.append(skip.at)
        tally = converted.tally(key, now)
        tally.requests += 1
        tally.skips += 1
    for row, at, stored in zip(rows, times, target.stored_skips(rows), strict=True):
        if stored is None or codec.load_skip(stored).at < at:
            converted.changes.skips.append(row)
    return converted


def convert_origins(olds: Sequence[OldOrigin], target: Target, now: float) -> Converted:
    """Each fetch goes to the crawler that made it, and the counts to the one that fetched last."""
    converted = Converted()
    loaded: dict[int, tuple[Record | None, list[Fetch]]] = {}
    keys: set[Key] = set()
    for position, old in enumerate(olds):
        try:
            record = values.load_record(old.origin, old.record) if old.record else None
            fetches = _known_fetches(record, values.load_versions(old.versions)) if record else []
            keys.update([(old.origin, fetch.crawler) for fetch in fetches])
            loaded[position] = record, fetches
        except codec.DAMAGE:
            converted.damaged.add(position)

    stored = target.histories(keys)
    for position, (record, fetches) in loaded.items():
        old = olds[position]
        for crawler in {fetch.crawler for fetch in fetches}:
            if (history := stored.get((old.origin, crawler))) and record:
                _replay(history, old, record, [f for f in fetches if f.crawler == crawler], now)
                converted.changes.histories[old.origin, crawler] = history
                converted.tally((old.origin, crawler), now)
        if old.requests or old.skips:  # below 0, they take back a skip that was counted twice
            last = record or max(target.records(old.origin), key=_last_attempt, default=None)
            tally = converted.tally((old.origin, last.crawler if last else ""), now)
            tally.requests, tally.skips = old.requests, old.skips
    return converted


def _last_attempt(record: Record) -> float:
    return record.last_attempt.at


def _known_fetches(record: Record, versions: list[Fetch]) -> list[Fetch]:
    """In the order in which they were made, which after a clock's reset is not that of `at`."""
    fetches = list(versions)
    after_good = max((n + 1 for n, fetch in enumerate(fetches) if fetch.good), default=0)
    if record.last_good:
        fetches.insert(after_good, record.last_good)
    fetches.append(record.last_attempt)
    return list({fetch.at: fetch for fetch in fetches}.values())


def _replay(
    history: History, old: OldOrigin, record: Record, fetches: list[Fetch], now: float
) -> None:
    is_new = history.record is None
    for fetch in fetches:
        if is_new or history.is_news(fetch, now):
            history.add(old.origin, fetch, fetch.at + _KEEP, gaps=False)
            if fetch.version in old.bodies:
                history.bodies[fetch.version] = old.bodies[fetch.version]
    if is_new and history.record and history.record.crawler == record.crawler:
        # Only the old record knows of the fetches that changed nothing.
        history.record = replace(record, last_good=history.record.last_good)
