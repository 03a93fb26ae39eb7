"""What every store does. Calls block, and may raise StoreError.

Results are kept by origin and crawler. A crawler is the name in an agent (`Fetch.crawler`,
`Skip.crawler`), and "" for all agents that name none.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Protocol

from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import Fetch, Record
from scrapy_rfc9309.origins.site_orders import SiteOrder, SiteSettings
from scrapy_rfc9309.origins.timeline import KeptVersion
from scrapy_rfc9309.robots.source import compressed
from scrapy_rfc9309.runs import WorkerRun

FORMAT = 4  # marked in every store, so that a release refuses one that is too new for it
DEFAULT_KEEP_DAYS = 30

Key = tuple[str, str]  # an origin and a crawler


class StoreError(Exception):
    """The store cannot be opened, read or written. The message names it, without credentials."""


class NoStore(StoreError):
    """Nothing has made the store yet, so it holds nothing that a command could miss."""


def check_format(store_name: str, found: int) -> None:
    if found > FORMAT:
        raise StoreError(
            f"{store_name} has format {found}, and this version of scrapy-rfc9309 is too old for "
            "it: upgrade the package, or name another store"
        )


@dataclass(frozen=True, slots=True)
class Usage:
    """How many of a crawler's requests to an origin were decided, and how many were skipped."""

    origin: str
    crawler: str
    record: Record | None  # None if robots.txt was never fetched, as for a blocked site
    requests: int
    skips: int
    dry_runs: int = 0  # records with the cause `dry_run`, which are not among the skips


@dataclass(frozen=True, slots=True)
class DryRunPace:
    """The pages that one process of a dry run has sent so far to an origin that we would pace."""

    origin: str
    spider: str
    run: str  # a random id of the process
    started: float
    at: float
    pages: int
    gap: float  # the seconds that we would leave between them
    crawler: str | None = None  # format 2 did not say


@dataclass(frozen=True, slots=True)
class Lease:
    """Sole use of `name` for `seconds`. Its owner renews it by asking again; 0 gives it back."""

    name: str
    owner: str
    seconds: float
    replaces: str = ""  # it is also granted if this is its present owner


class NewFetch:
    """A fetch to be written.

    Its body is compressed here. A writing thread would hold the store's lock while it did so,
    and pass the GIL back and forth for every file.
    """

    __slots__ = ("compressed", "fetch", "origin")

    def __init__(self, origin: str, fetch: Fetch, body: bytes) -> None:
        self.origin, self.fetch, self.compressed = origin, fetch, compressed(body)

    @property
    def key(self) -> Key:
        return self.origin, self.fetch.crawler


@dataclass(slots=True)
class Batch:
    """Writes that land together or not at all."""

    fetches: list[NewFetch] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    requests: Counter[Key] = field(default_factory=Counter)
    leases: list[Lease] = field(default_factory=list)
    # Each replaces the row of the same origin, spider and run.
    dry_run_paces: list[DryRunPace] = field(default_factory=list)
    # For its skips, and the versions that it brings or that its requests were decided on.
    keep_days: float = DEFAULT_KEEP_DAYS
    pauses: dict[str, Pause] = field(default_factory=dict)  # by origin; the later `at` wins
    # The record of an origin's tdmrep.json, with its last good body. The later attempt wins.
    tdmreps: list[tuple[Record, bytes]] = field(default_factory=list)
    # Each replaces its own earlier state.
    runs: list[WorkerRun] = field(default_factory=list)
    site_orders: list[SiteOrder] = field(default_factory=list)
    site_settings: list[SiteSettings] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(getattr(self, part.name) for part in fields(self) if part.name != "keep_days")


class Store(Protocol):
    """Whatever gives skips also gives the records of dry runs, with the cause `dry_run`."""

    name: str  # for messages
    is_remote: bool  # if so, many threads may call it at once, and otherwise one at a time

    def record(self, origin: str, crawler: str) -> Record | None: ...

    def records(self, origin: str) -> list[Record]:
        """One for each crawler, in the order of their names."""

    def usage(self) -> Iterator[Usage]:
        """Every origin and crawler with a record, a request or a skip, in no order."""

    def versions(self, origin: str, crawler: str) -> list[Fetch]:
        """The fetches that brought a change of content or outcome, oldest first."""

    def timeline(self, origin: str, crawler: str) -> list[KeptVersion]:
        """The same with the times at which each decided, for `timeline.in_force`."""

    def body(self, origin: str, version: str) -> bytes | None: ...

    def skips(self, origin: str | None = None) -> Iterator[Skip]:
        """The latest skip of each URL by each spider and crawler, in no order.

        A dry run's record stands beside it, and so does a `discarded` one for each URL that
        led there.
        """

    def skip_texts(self, origin: str | None = None) -> Iterator[str]:
        """The same as they are stored, origin by origin, for skip_kinds.py."""

    def skips_of(self, url: str) -> list[Skip]:
        """The skips with this escaped http(s) URL as theirs or as `requested_url`, newest first."""

    def pause(self, origin: str) -> Pause | None: ...

    def pauses(self, since: float) -> list[Pause]:
        """Those that changed or end after `since`."""

    def changed_pauses(self, after: int) -> tuple[list[Pause], int]:
        """Those written since the call that gave `after`, or all for 0, and the next `after`.

        Its cost depends on the changes alone, so it can be polled.
        """

    def tdmrep(self, origin: str, crawler: str) -> tuple[Record, bytes] | None:
        """The record of the origin's tdmrep.json, and its last good body."""

    def runs(self) -> list[WorkerRun]:
        """Those that are not superseded."""

    def all_runs(self) -> list[WorkerRun]:
        """Those that are superseded too."""

    def site_orders(self, since: float) -> list[SiteOrder]:
        """Those that had not ended by `since`."""

    def site_settings(self, since: float) -> list[SiteSettings]:
        """Those that had not been replaced by `since`."""

    def dry_run_paces(self) -> list[DryRunPace]:
        """For each origin and crawler the latest dry run, with overlapping runs added up."""

    def write(self, batch: Batch, now: float) -> None: ...

    def lease(self, lease: Lease) -> float:
        """Take or renew a lease and return 0, or return the seconds left on another's."""

    def lease_holder(self, name: str) -> tuple[str, float] | None:
        """The present owner, and the seconds that it has left."""

    def prune(self, now: float) -> bool:
        """Delete a portion of what has expired, and return whether there may be more."""

    def impatient(self) -> "Store | None":
        """A second handle whose calls fail at once rather than wait, if the store is local."""

    def close(self) -> None: ...
