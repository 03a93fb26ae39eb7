"""The threads on which a crawl calls its store, so that the reactor never waits for it."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, TypeVar

from scrapy_rfc9309.crawl.concurrency import Latch, run_in

T = TypeVar("T")

Work = Literal["write", "look-up", "turn", "question"]

# A call to a remote store is nearly all waiting, so many run at once, each on a connection of its
# own. Each kind of work has its own threads: a block must not queue behind a thousand look-ups,
# nor any read behind a write that hangs.
_REMOTE_THREADS: dict[Work, int] = {"write": 1, "look-up": 16, "turn": 8, "question": 3}


class StoreThreads:
    """A local store has one thread for everything."""

    def __init__(self, *, is_remote: bool) -> None:
        if is_remote:
            self._pools = {work: _pool(size) for work, size in _REMOTE_THREADS.items()}
        else:
            self._pools = dict.fromkeys(_REMOTE_THREADS, _pool(1))
        self._unfinished: set[Latch] = set()
        self._last_job_on: dict[str, Latch] = {}  # by the name of a lease

    @property
    def are_idle(self) -> bool:
        return not self._unfinished

    async def run(self, work: Work, job: Callable[[], T], leases: Collection[str] = ()) -> T:
        """Jobs that name the same lease run in the order in which they were given.

        Otherwise the release of one turn could arrive after the claim of the next, and undo it.
        """
        earlier = {self._last_job_on[name] for name in leases if name in self._last_job_on}
        finished = Latch()
        self._unfinished.add(finished)
        self._last_job_on.update(dict.fromkeys(leases, finished))
        try:
            for other in earlier:
                await other.wait()
            return await run_in(self._pools[work], job)
        finally:
            for name in leases:
                if self._last_job_on.get(name) is finished:
                    del self._last_job_on[name]
            self._unfinished.remove(finished)
            finished.open()

    async def close(self, last_job: Callable[[], None]) -> None:
        """`last_job` runs once all others have finished."""
        while self._unfinished:
            await next(iter(self._unfinished)).wait()
        await self.run("write", last_job)
        for pool in self._pools.values():
            pool.shutdown(wait=False)


def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix="rfc9309-store")
