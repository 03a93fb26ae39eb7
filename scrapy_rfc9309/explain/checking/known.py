"""The files of every origin that `check` has met: the recent ones in memory, the rest on disk."""

import pickle
import sqlite3
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from scrapy_rfc9309.explain.agents import Agent
from scrapy_rfc9309.explain.report.reading import Page, Reading
from scrapy_rfc9309.origins.record import Record
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.snapshot import Snapshot

if TYPE_CHECKING:
    from scrapy_rfc9309.usage.tdmrep import TdmRep

# In bytes of pickles, which take several times as much once they are loaded and in use.
_IN_MEMORY = 6_000_000


@dataclass(slots=True)
class Known:
    """What an origin sent to one agent."""

    snapshot: Snapshot
    tdmrep: "TdmRep | None" = None
    tdmrep_record: Record | None = None
    tdmrep_fetch: Page | None = None
    unasked: str | None = None  # why a file could not be asked for just now
    readings: dict[tuple[Agent, SiteRule | None], Reading] = field(default_factory=dict)


class KnownFiles:
    def __init__(self) -> None:
        self._recent: OrderedDict[str, tuple[Known, int]] = OrderedDict()
        self._size = 0
        self._disk = sqlite3.connect("")  # a private file, which is gone when the process is
        self._disk.execute("CREATE TABLE known (key TEXT PRIMARY KEY, pickled BLOB)")

    def get(self, key: str) -> Known | None:
        if key in self._recent:
            self._recent.move_to_end(key)
            return self._recent[key][0]
        row = self._disk.execute("SELECT pickled FROM known WHERE key = ?", [key]).fetchone()
        return self._keep(key, pickle.loads(row[0]), len(row[0])) if row else None

    def add(self, key: str, known: Known) -> Known:
        pickled = pickle.dumps(known)
        self._disk.execute("INSERT INTO known VALUES (?, ?)", [key, pickled])
        return self._keep(key, known, len(pickled))

    def close(self) -> None:
        self._disk.close()

    def _keep(self, key: str, known: Known, size: int) -> Known:
        self._recent[key] = known, size
        self._size += size
        while self._size > _IN_MEMORY and len(self._recent) > 1:
            self._size -= self._recent.popitem(last=False)[1][1]
        return known
