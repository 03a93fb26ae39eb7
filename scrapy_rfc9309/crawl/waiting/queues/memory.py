"""Queues in memory, which hold any request as it is."""

import heapq
from itertools import count

from scrapy import Request

from scrapy_rfc9309.crawl.waiting.queues.base import Entry, Queues


class MemoryQueues(Queues):
    def __init__(self) -> None:
        super().__init__()
        self._heaps: dict[str, list[tuple[int, int, Request]]] = {}
        self._arrivals = count()

    def push(self, key: str, request: Request) -> None:
        heap = self._heaps.setdefault(key, [])
        heapq.heappush(heap, (-request.priority, next(self._arrivals), request))
        self._set_length(key, len(heap))

    def peek(self, key: str, nth: int = 0) -> Entry | None:
        heap = self._heaps.get(key, [])
        return Entry(heap[nth][-1], self) if nth < len(heap) else None

    def remove(self, key: str, first: Entry) -> bool:
        heap = self._heaps[key]
        heapq.heappop(heap)
        self._set_length(key, len(heap))
        if not heap:
            del self._heaps[key]
        return True
