"""Working through a stream in bounded memory: an origin's jobs in turn, origins side by side."""

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

_ORIGINS_AT_ONCE = 100
_READ_AHEAD = 16_000_000  # characters


class Job(NamedTuple):
    origin: str
    size: int  # the characters that it holds until it is done
    run: Callable[[], Awaitable[None]]


async def run_all(jobs: Iterable[Job]) -> None:
    """`jobs` is read in a thread, so that waiting for input holds up no answer."""
    await _Feed().run(jobs)


class _Feed:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[str, deque[Job]] = {}
        self._origins: asyncio.Queue[str] = asyncio.Queue()  # those that no worker has yet
        self._held = 0
        self._has_room = threading.Condition()
        self._all_read = self._loop.create_future()

    async def run(self, jobs: Iterable[Job]) -> None:
        threading.Thread(target=self._read, args=[jobs], daemon=True).start()
        tasks = [asyncio.create_task(self._work()) for _ in range(_ORIGINS_AT_ONCE)]
        tasks.append(asyncio.create_task(self._end()))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.gather(*done)  # a worker ends only by failing
        finally:
            for task in tasks:
                task.cancel()

    def _read(self, jobs: Iterable[Job]) -> None:
        failure = None
        try:
            for job in jobs:
                with self._has_room:
                    self._has_room.wait_for(lambda: self._held < _READ_AHEAD)
                    self._held += job.size
                self._loop.call_soon_threadsafe(self._add, job)
        except Exception as error:
            failure = error
        with suppress(RuntimeError):  # the loop is closed
            self._loop.call_soon_threadsafe(self._all_read.set_result, failure)

    def _add(self, job: Job) -> None:
        if job.origin not in self._waiting:
            self._waiting[job.origin] = deque()
            self._origins.put_nowait(job.origin)
        self._waiting[job.origin].append(job)

    async def _work(self) -> None:
        while True:
            jobs = self._waiting[origin := await self._origins.get()]
            while jobs:
                job = jobs.popleft()
                await job.run()
                with self._has_room:
                    self._held -= job.size
                    if self._held < _READ_AHEAD * 0.9:  # each change of thread takes time
                        self._has_room.notify()
                await asyncio.sleep(0)  # a job that needs no fetch does not let others run
            del self._waiting[origin]
            self._origins.task_done()

    async def _end(self) -> None:
        failure = await self._all_read
        await self._origins.join()
        if failure:
            raise failure
