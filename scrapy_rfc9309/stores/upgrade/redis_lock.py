"""One process at a time upgrades a store in Redis, while the others wait.

One transaction for a whole store would stall the server and double its memory. So it is upgraded in
portions, each in a transaction. If the process dies, its lock lapses and another goes on.
"""

import time
from collections.abc import Callable
from secrets import token_hex
from typing import Any, TypeVar

from scrapy_rfc9309.stores import redis_calls

T = TypeVar("T")

_MILLISECONDS = 3000


class UpgradeLock:
    def __init__(self, client: Any, key: str) -> None:
        self._client, self._key, self._owner = client, key, token_hex(8)

    def acquire(self) -> None:
        """Or renew it."""
        while self._ask(_MILLISECONDS):
            time.sleep(0.1)

    def release(self) -> None:
        self._ask(0)

    def _ask(self, milliseconds: int) -> Any:
        return self._client.eval(redis_calls.LEASE, 1, self._key, self._owner, milliseconds)

    def transaction(self, fill: Callable[[Any], T]) -> T:
        """The lock may lapse. Of two processes that then take one portion, one starts again."""

        def attempt(pipeline: Any) -> T:
            result = fill(pipeline)
            pipeline.set(self._key, self._owner, px=_MILLISECONDS)
            return result

        return redis_calls.transaction(self._client, attempt, [self._key])
