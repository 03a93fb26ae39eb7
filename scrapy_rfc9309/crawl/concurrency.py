"""Waiting, in ways that work on the asyncio reactor, on other reactors and with none."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from scrapy.utils.asyncio import call_later, is_asyncio_available
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import Deferred, DeferredSemaphore

logger = logging.getLogger("scrapy_rfc9309")

T = TypeVar("T")

OWN_FAULT = "A fault in scrapy-rfc9309"


class Latch:
    """Opens once, for any number of waiters."""

    def __init__(self) -> None:
        self._is_open = False
        # One each: of several waiters on one Deferred, only the first gets its result.
        self._waiters: list[Deferred[None]] = []

    def open(self) -> None:
        self._is_open = True
        for waiter in self._waiters:
            # A waiter must not resume inside the caller's own work. With asyncio it cannot.
            if is_asyncio_available():
                _fire(waiter)
            else:
                call_later(0, _fire, waiter)
        self._waiters.clear()

    async def wait(self, timeout: float | None = None) -> None:
        if self._is_open:
            return
        waiter: Deferred[None] = Deferred()
        self._waiters.append(waiter)
        timer = None if timeout is None else call_later(timeout, _fire, waiter)
        await maybe_deferred_to_future(waiter)
        if timer:
            timer.cancel()


def _fire(waiter: Deferred[None]) -> None:
    if not waiter.called:
        waiter.callback(None)


async def sleep(seconds: float) -> None:
    await Latch().wait(seconds)


class Semaphores:
    """Limits how many may do a thing at once, for any number of things."""

    def __init__(self) -> None:
        self._in_use: dict[object, DeferredSemaphore] = {}

    @asynccontextmanager
    async def one_of(self, size: int, thing: object) -> AsyncIterator[None]:
        if (semaphore := self._in_use.get(thing)) is None:
            semaphore = self._in_use[thing] = DeferredSemaphore(size)
        if not (granted := semaphore.acquire()).called:
            await maybe_deferred_to_future(granted)
            await sleep(0)  # not from inside the last holder's call
        try:
            yield
        finally:
            semaphore.release()
            if semaphore.tokens == size:
                del self._in_use[thing]


class own_faults:
    """For work whose failure must not end what comes after it."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Exception):
            logger.error("%s. The crawl goes on.", OWN_FAULT, exc_info=error)
        return isinstance(error, Exception)


def spawn(work: Coroutine[Any, Any, object]) -> None:
    """Run `work` later, and never from inside the caller."""

    async def logged() -> None:
        with own_faults():
            if not is_asyncio_available():
                await sleep(0)
            await work

    deferred_from_coro(logged())


async def run_in(executor: Executor, function: Callable[[], T]) -> T:
    future = executor.submit(function)
    if is_asyncio_available():
        return await asyncio.wrap_future(future)

    from twisted.internet import reactor

    done: Deferred[None] = Deferred()
    future.add_done_callback(lambda _: reactor.callFromThread(done.callback, None))
    await done
    return future.result()
