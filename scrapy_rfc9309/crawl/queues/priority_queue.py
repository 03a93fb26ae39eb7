"""Scrapy's default priority queue, with a queue for each origin, in memory or in its JOBDIR."""

import sys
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

    is_first_stop = True

    def __init__(
        self,
        crawler: Any,
        downstream_queue_cls: Any,
        key: str,
        slot_startprios: Any = None,
        **named: Any,
    ) -> None:
        # Scrapy would open all of a resumed job's queues at once. It is left to refuse a bad state.
        saved = slot_startprios if isinstance(slot_startprios, dict) else {}
        DownloaderAwarePriorityQueue.__init__(
            self, crawler, downstream_queue_cls, key, None if saved else slot_startprios, **named
        )
        Queues.__init__(self, Agents(crawler))
        self._engine = Engine(crawler)  # busy slots are stepped over in any case
        # A queue on disk keeps files open, and waiting origins would use up all that we may have.
        # So the queue that was used longest ago is closed, and only its priorities are kept here.
        self._closed: dict[str, list[int]] = {}
        self._most_open = _most_open_queues() if key else sys.maxsize
        # The last queue to run empty. In a steady crawl, the next request is for that one.
        self._spare: dict[str, ScrapyPriorityQueue] = {}
        for name, priorities in saved.items():
            self._closed[name] = priorities
            self._set_length(name, len(self._queue(name)))
            self._open(name)
        self.changed = False  # Scrapy 2.20 saves `state()` when it is set

    def __len__(self) -> int:
        return self.total

    def peek(self) -> Request | None:
        return next(map(self._peek, self._awake), None)

    def next_priority(self) -> int | None:
        """Scrapy 2.20 chooses between its two priority queues by this."""
        key = next(iter(self._awake), None)
        return self._queue(key).curprio if key is not None and self._length(key) else None

    def state(self) -> dict[str, list[int]]:
        queues: dict[str, Any] = self.pqueues  # they have a `state` from Scrapy 2.20 on
        return self._closed | {key: queue.state() for key, queue in queues.items()}

    def close(self) -> dict[str, list[int]]:
        self._drop_spare()
        while self.pqueues:
            self._close_oldest()
        return self._closed

    def _queue(self, key: str) -> ScrapyPriorityQueue:
        queue = self.pqueues.pop(key, None)
        if queue is None:
            queue = self._spare.pop(key, None)
        if queue is None:
            if len(self.pqueues) >= self._most_open:
                self._close_oldest()
            queue = self.pqfactory(key, self._closed.get(key, ()))
            self._closed.pop(key, None)
        self.pqueues[key] = queue  # last, as the one that was used last
        return queue

    def _close_oldest(self) -> None:
        key = next(iter(self.pqueues))
        self._closed[key] = self.pqueues.pop(key).close()

    def _push(self, key: str, request: Request) -> None:
        try:
            self._queue(key).push(request)
            self._set_length(key, self._length(key) + 1)
        except OSError as error:  # such as a full disk
            raise ValueError(error) from error  # for which the scheduler keeps it in memory
        finally:
            self._after_change(key)

    def _peek(self, key: str) -> Request | None:
        return first_in(self._queue(key)) if self._length(key) else None

    def _pop(self, key: str) -> Request | None:
        if not self._length(key):
            self._after_change(key)
            return None
        queue = self._queue(key)
        try:
            return queue.pop()
        finally:
            self._set_length(key, len(queue))
            self._after_change(key)

    def _after_change(self, key: str) -> None:
        queue: Any = self.pqueues.get(key)
        if getattr(queue, "changed", False):
            queue.changed, self.changed = False, True
        if queue is not None and not self._length(key):
            self._drop_spare()
            self._spare[key] = self.pqueues.pop(key)

    def _drop_spare(self) -> None:
        if self._spare:
            _, queue = self._spare.popitem()
            queue.close()
            if self.key:
                with suppress(OSError):
                    Path(queue.key).rmdir()


def _most_open_queues() -> int:
    """Each has a file or two for each priority, and most files are needed for connections."""
    if sys.platform == "win32":
        return 500
    import resource

    return max(resource.getrlimit(resource.RLIMIT_NOFILE)[0] % sys.maxsize // 16, 4)
