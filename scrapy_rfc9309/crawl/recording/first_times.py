"""Saying a thing once, in bounded memory."""

from collections import OrderedDict
from collections.abc import Hashable

_REMEMBERED = 100_000


class FirstTimes:
    def __init__(self) -> None:
        self._seen: OrderedDict[int, None] = OrderedDict()

    def has_seen(self, *event: Hashable) -> bool:
        return hash(event) in self._seen

    def is_new(self, *event: Hashable) -> bool:
        is_new = not self.has_seen(*event)
        self.add(*event)
        return is_new

    def add(self, *event: Hashable) -> None:
        key = hash(event)
        self._seen[key] = None
        self._seen.move_to_end(key)
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
