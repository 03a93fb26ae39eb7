"""How many fetches run at once, so that silent ones use up neither the files nor the way in.

Half of the places give a fetch its whole time-out. When silent fetches have filled those, a new
origin is asked from the other half, in a hurry. If it does not answer in time, that counts for
nothing, and it waits for a place of the first kind.
"""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import DeferredSemaphore

from scrapy_rfc9309.crawl.loop import sleep

HURRIED_TIMEOUT = 2.0

_MOST_FETCHES = 2000
_FEWEST_FETCHES = 8
_OTHER_FILES = 64  # logs, queues, feeds and the store


class FetchPlaces:
    def __init__(self, concurrent_requests: int) -> None:
        # The other half of the spare files is for the connections that Scrapy keeps alive.
        spare = (_open_file_limit() - _OTHER_FILES - concurrent_requests) // 2
        half = max(min(spare, _MOST_FETCHES), _FEWEST_FETCHES) // 2
        self._patient, self._hurried = DeferredSemaphore(half), DeferredSemaphore(half)

    @property
    def are_crowded(self) -> bool:
        return not self._patient.tokens

    @asynccontextmanager
    async def place(self, *, hurried: bool) -> AsyncIterator[None]:
        places = self._hurried if hurried else self._patient
        granted = places.acquire()
        if not granted.called:
            await maybe_deferred_to_future(granted)
            await sleep(0)  # not from inside the last holder's call
        try:
            yield
        finally:
            places.release()


def _open_file_limit() -> int:
    if sys.platform == "win32":
        return 512  # of select()
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit
