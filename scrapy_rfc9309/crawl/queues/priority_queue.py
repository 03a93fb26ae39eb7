"""Scrapy's default priority queue, with a queue for each origin, in memory or in its JOBDIR."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.pqueues import DownloaderAwarePriorityQueue, ScrapyPriorityQueue

from scrapy_rfc9309.crawl.gate.agents import Agents
from scrapy_rfc9309.crawl.queues.origin_queues import Queues
from scrapy_rfc9309.crawl.scrapy_private.components import first_in
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine


class OriginPriorityQueue(Queues, DownloaderAwarePriorityQueue):
    """Requests stay where Scrapy keeps them, in its order, and Scrapy alone can resume the job."""

    is_unseen = True

    def __init__(self, *arguments: Any, **named: Any) -> None:
        DownloaderAwarePriorityQueue.__init__(self, *arguments, **named)
        Queues.__init__(self, Agents(self.crawler))
        self._engine = Engine(self.crawler)  # busy slots are stepped over in any case
        # The last queue to run empty. In a steady crawl, the next request is for that one.
        self._spare: dict[str, ScrapyPriorityQueue] = {}
        for key, queue in self.pqueues.items():
            self._set_length(key, len(queue))
            self._open(key)

    def __len__(self) -> int:
        return self.total

    def peek(self) -> Request | None:
        return next(map(self._peek, self._awake), None)

    def close(self) -> dict[str, list[int]]:
        self._drop_spare()
        return super().close()

    def _push(self, key: str, request: Request) -> None:
        if key not in self.pqueues:
            self.pqueues[key] = self._spare.pop(key) if key in self._spare else self.pqfactory(key)
        try:
            self.pqueues[key].push(request)
            self._set_length(key, self._length(key) + 1)
        except OSError as error:  # such as a full disk
            raise ValueError(error) from error  # for which the scheduler keeps it in memory
        finally:
            self._drop_if_empty(key)

    def _peek(self, key: str) -> Request | None:
        return first_in(self.pqueues.get(key))

    def _pop(self, key: str) -> Request | None:
        try:
            return self.pqueues[key].pop() if self._length(key) else None
        finally:
            self._set_length(key, len(self.pqueues.get(key, ())))
            self._drop_if_empty(key)

    def _drop_if_empty(self, key: str) -> None:
        if not self._length(key) and (queue := self.pqueues.pop(key, None)) is not None:
            self._drop_spare()
            self._spare[key] = queue

    def _drop_spare(self) -> None:
        if self._spare:
            _, queue = self._spare.popitem()
            queue.close()
            if self.key:
                with suppress(OSError):
                    Path(queue.key).rmdir()
