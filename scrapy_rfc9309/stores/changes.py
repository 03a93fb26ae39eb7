"""What a batch changes in a store, worked out once for both backends."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeVar

from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.origins.urls import origin_of, page_key
from scrapy_rfc9309.stores import codec
from scrapy_rfc9309.stores.history import History
from scrapy_rfc9309.stores.protocol import Batch, Key
from scrapy_rfc9309.stores.retention import RECORD_RETENTION, tier_of

T = TypeVar("T")

# Leaves out what is damaged, which a write must neither overwrite nor fail on.
ReadHistories = Callable[[Collection[Key]], dict[Key, History]]


@dataclass(slots=True)
class Counts:
    """Counts to add to a record, and stamps that replace its own if they are later."""

    expires: float
    requests: int = 0
    skips: int = 0
    dry_runs: int = 0
    # For the current versions. It stands beside them until a fetch rewrites them.
    keep_until: float = 0.0


class SkipRow(NamedTuple):
    """The first five fields identify it."""

    origin: str
    page: str
    owner: str  # the spider, and a line with the crawler
    dry_run: int
    requested: str  # the page that led to this one, or ""
    tier: int
    keep_until: float
    text: str

    @classmethod
    def of(cls, skip: Skip, keep: float) -> "SkipRow":
        is_dry_run, url = skip.cause == "dry_run", skip.requested_url
        return cls(
            skip.origin,
            page_key(skip.decision.url),
            f"{skip.spider}\n{skip.crawler}",
            int(is_dry_run),
            page_key(url) if url and origin_of(url) else "",
            int(tier_of(is_dry_run, keep)),
            skip.at + keep,
            codec.dump_skip(skip),
        )


@dataclass(slots=True)
class Changes:
    tallies: dict[Key, Counts] = field(default_factory=dict)  # for every record that is touched
    skips: list[SkipRow] = field(default_factory=list)
    histories: dict[Key, History] = field(default_factory=dict)


def counts_and_skips(batch: Batch, now: float) -> Changes:
    """The part that does not depend on what is stored, and so needs no lock."""
    keep = batch.keep_days * DAY
    expires = now + max(keep, RECORD_RETENTION)
    tallies: defaultdict[Key, Counts] = defaultdict(lambda: Counts(expires))
    for key, requests in batch.requests.items():
        if requests:
            tallies[key] = Counts(expires, requests, keep_until=now + keep)
    for skip in batch.skips:
        tally = tallies[skip.origin, skip.crawler]
        tally.keep_until = max(tally.keep_until, skip.at + keep)
        if skip.cause == "dry_run":
            tally.dry_runs += 1
        elif skip.cause not in ("failed", "recovered"):  # these were requested
            tally.skips += 1
    for new in batch.fetches:
        tallies.setdefault(new.key, Counts(expires))
    return Changes(tallies, [SkipRow.of(skip, keep) for skip in batch.skips])


def histories_after(batch: Batch, read: ReadHistories, now: float) -> dict[Key, History]:
    """Apply fetches to what is stored, so that processes add to each other's knowledge."""
    histories = read({new.key for new in batch.fetches})
    for new in batch.fetches:
        fetch, history = new.fetch, histories.get(new.key)
        if history is None:
            continue
        keep_until = fetch.at + batch.keep_days * DAY
        if not history.is_news(fetch, now):
            history.keep_current(keep_until)
            continue
        history.add(new.origin, fetch, keep_until)
        if fetch.version:
            history.bodies[fetch.version] = new.compressed
    for history in histories.values():
        history.drop_expired(now)
    return histories


def pages(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while page := list(islice(remaining, size)):
        yield page
