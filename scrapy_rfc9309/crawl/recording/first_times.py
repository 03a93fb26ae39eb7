"""Saying a thing once, in bounded memory."""

from collections import OrderedDict
from collections.abc import Hashable

_REMEMBERED = 100_000


class FirstTimes:
    def __init__(self) -> None:
        self._seen: OrderedDict[int, None] = OrderedDict()

    def is_new(self, *event: Hashable) -> bool:
        key = hash(event)
        is_new = key not in self._seen
        self._seen[key] = None
        self._seen.move_to_end(key)
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
        return is_new
