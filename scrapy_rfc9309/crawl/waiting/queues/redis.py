"""Queues in the Redis of scrapy-redis, from which any worker takes. QUEUE is its queue's key.

QUEUE:rfc9309        sorted set: the keys that have requests, by when their queue began
QUEUE:rfc9309:KEY    sorted set, by priority: a stamp of the arrival, then the request as
                     scrapy-redis writes it
"""

import logging
import time
from collections.abc import Iterable
from secrets import token_hex
from typing import Any

from scrapy import Request
from scrapy.utils.python import to_bytes, to_unicode

from scrapy_rfc9309.crawl.engine import redis_codec
from scrapy_rfc9309.crawl.waiting.queues.base import Entry, Queues, Unserialisable

logger = logging.getLogger("scrapy_rfc9309")

_STAMP_LENGTH = 24

_PUSH = """
redis.call('ZADD', KEYS[2], ARGV[2], ARGV[3])
local now = redis.call('TIME')
redis.call('ZADD', KEYS[1], 'NX', now[1] .. string.format('%06d', now[2]), ARGV[1])
return redis.call('ZCARD', KEYS[2])
"""
_PEEK = """
local length = redis.call('ZCARD', KEYS[2])
if length == 0 then redis.call('ZREM', KEYS[1], ARGV[1]) end
return {length, redis.call('ZRANGE', KEYS[2], ARGV[2], ARGV[2])}
"""
_REMOVE = """
local removed = redis.call('ZREM', KEYS[2], ARGV[2])
local length = redis.call('ZCARD', KEYS[2])
if length == 0 then redis.call('ZREM', KEYS[1], ARGV[1]) end
return {length, removed}
"""


class RedisQueues(Queues):
    is_shared = True

    def __init__(self, scheduler: Any) -> None:
        super().__init__()
        self._redis = scheduler.server
        self._index = f"{scheduler.queue.key}:rfc9309"
        self._encode, self._decode = redis_codec(scheduler.queue)
        self._push, self._peek, self._remove = map(
            self._redis.register_script, (_PUSH, _PEEK, _REMOVE)
        )
        self._worker = token_hex(4)
        self._last_stamp = self._newest_key = 0

    def push(self, key: str, request: Request) -> None:
        try:
            data = to_bytes(self._encode(request))
        except Exception as error:  # of whichever serializer the user chose
            raise Unserialisable from error
        # Equal scores sort by their bytes. The stamp also keeps equal requests apart.
        self._last_stamp = max(self._last_stamp + 1, time.time_ns())
        member = f"{self._last_stamp:016x}{self._worker}".encode() + data
        self._set_length(key, self._push(self._keys(key), (key, -request.priority, member)))

    def peek(self, key: str, nth: int = 0) -> Entry | None:
        while True:
            length, members = self._peek(self._keys(key), (key, nth))
            self._set_length(key, length)
            if not members:
                return None
            try:
                return Entry(self._decode(members[0][_STAMP_LENGTH:]), self, members[0])
            except Exception as error:
                logger.error("Dropping a request for %s that cannot be read back: %r", key, error)
                self._delete(key, members[0])

    def remove(self, key: str, first: Entry) -> bool:
        return self._delete(key, first.handle)

    def _delete(self, key: str, member: object) -> bool:
        length, removed = self._remove(self._keys(key), (key, member))
        self._set_length(key, length)
        return bool(removed)

    def new_keys(self) -> Iterable[str]:
        # With nothing in hand, reading all is cheap, and right whatever Redis's clock has done.
        after = self._newest_key if self.total else 0
        found = self._redis.zrangebyscore(self._index, f"({after}", "+inf", withscores=True)
        if found:
            self._newest_key = int(found[-1][1])
        return [to_unicode(key) for key, _ in found]

    def clear(self) -> None:
        for key in map(to_unicode, self._redis.zrange(self._index, 0, -1)):
            self._redis.pipeline().delete(self._keys(key)[1]).zrem(self._index, key).execute()

    def _keys(self, key: str) -> tuple[str, str]:
        return self._index, f"{self._index}:{key}"
