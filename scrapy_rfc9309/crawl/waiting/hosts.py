"""Scrapy's default priority queue, with the next host chosen in bounded time."""

from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.pqueues import DownloaderAwarePriorityQueue

from scrapy_rfc9309.crawl.engine import Engine


class RotatingPriorityQueue(DownloaderAwarePriorityQueue):
    """Serves the least busy host, as its parent does, and keeps the same files in a JOBDIR.

    The parent looks at every queued host for each request. But only hosts with a download in
    flight can be busy, so it is enough to go round the hosts and step over those.
    """

    pqueues: OrderedDict[str, Any]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pqueues = OrderedDict(self.pqueues)
        self._engine = Engine(self.crawler)

    def pop(self) -> Request | None:
        if not self.pqueues:
            return None
        host = self._next_host()
        queue = self.pqueues[host]
        request: Request | None = queue.pop()
        if len(queue):
            self.pqueues.move_to_end(host)
        else:
            del self.pqueues[host]
            queue.close()
            if self.key:
                with suppress(OSError):
                    Path(queue.key).rmdir()
        return request

    def peek(self) -> Request | None:
        return self.pqueues[self._next_host()].peek() if self.pqueues else None

    def _next_host(self) -> str:
        busy: dict[str, int] = {}
        for host in self.pqueues:
            busy[host] = self._engine.downloads_from(host)
            if not busy[host]:
                return host
        return min(busy, key=busy.__getitem__)
