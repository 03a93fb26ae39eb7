"""The origins in memory. Only the updater changes them."""

import time
from collections import OrderedDict
from dataclasses import dataclass
from weakref import WeakValueDictionary

from scrapy_rfc9309.origins.snapshot import Snapshot


@dataclass(eq=False)
class OriginState:
    """What this process knows of one origin, as one crawler."""

    origin: str
    crawler: str
    snapshot: Snapshot
    # Between these times `snapshot` holds, no fetch is due, and the store need not be read again.
    valid_from: float = 0.0
    valid_until: float = 0.0
    attempted: bool = False  # by this process, or by another while this one waited

    def is_current(self) -> bool:
        return self.valid_from <= time.time() < self.valid_until


class OriginCache:
    """Keeps the most recently used origins, and any other for as long as work in hand holds it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._recent: OrderedDict[tuple[str, str], OriginState] = OrderedDict()
        self._evicted: WeakValueDictionary[tuple[str, str], OriginState] = WeakValueDictionary()

    def get(self, origin: str, crawler: str) -> OriginState:
        key = origin, crawler
        state = self._recent.get(key)
        if state is not None:
            self._recent.move_to_end(key)
            return state
        state = self._evicted.pop(key, None) or OriginState(origin, crawler, Snapshot(origin))
        self._recent[key] = state
        if len(self._recent) > self._size:
            oldest, evicted = self._recent.popitem(last=False)
            self._evicted[oldest] = evicted
        return state
