"""Queues in the Redis of scrapy-redis, from which any worker takes. QUEUE is its queue's key.

QUEUE:rfc9309        sorted set: the keys that have requests, by when their queue began
QUEUE:rfc9309:KEY    sorted set, by priority: a stamp of the arrival, then the request as
                     scrapy-redis writes it
"""

import logging
import time
from secrets import token_hex
from typing import Any

from scrapy import Request
from scrapy.utils.asyncio import call_later
from scrapy.utils.python import to_bytes, to_unicode

from scrapy_rfc9309.crawl.gate.agents import Agents
from scrapy_rfc9309.crawl.queues.origin_queues import Queues
from scrapy_rfc9309.crawl.scrapy_private.components import redis_codec

logger = logging.getLogger("scrapy_rfc9309")

_STAMP_LENGTH = 24
_COMPLAINT_INTERVAL = 60.0
_SLEEP_AFTER_FAILURE = 2.0
# Other workers may have emptied a queue, and this one should not stay open for it.
_LONGEST_SLEEP = 5.0
_LOOKS_A_SECOND = 50  # at most, however many queues there are
# A worker whose clock is behind can begin a queue that seems older than the last that was read.
_FULL_READ_INTERVAL = 30.0

# The index comes first: if a script fails half way, the request is not in Redis as well.
_PUSH = """
local newest = tonumber(redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2]) or 0
local began = string.format('%.0f', math.max(newest + 1, tonumber(ARGV[4])))
redis.call('ZADD', KEYS[1], 'NX', began, ARGV[1])
return redis.call('ZCARD', KEYS[2]) + redis.call('ZADD', KEYS[2], ARGV[2], ARGV[3])
"""
# Takes out ARGV[2], if given.
_LOOK = """
local removed = ARGV[2] and redis.call('ZREM', KEYS[2], ARGV[2]) or 0
local length = redis.call('ZCARD', KEYS[2])
if length == 0 then redis.call('ZREM', KEYS[1], ARGV[1]) end
return {length, removed, ARGV[2] and {} or redis.call('ZRANGE', KEYS[2], 0, 0)}
"""


class RedisQueues(Queues):
    is_shared = True

    def __init__(self, scheduler: Any, agents: Agents) -> None:
        super().__init__(agents)
        self._redis = scheduler.server
        self._index = f"{scheduler.queue.key}:rfc9309"
        self._encode, self._decode = redis_codec(scheduler.queue)
        self._push_script, self._look_script = map(self._redis.register_script, (_PUSH, _LOOK))
        self._worker = token_hex(4)
        self._last_stamp = self._newest_key = 0
        self._complain_at = self._full_read_at = 0.0
        self._first: tuple[bytes, Request] | None = None

    def offer(self, request: Request) -> bool:
        """False if it cannot be serialised, or Redis fails."""
        try:
            self.push(request)
        except Exception as error:  # of whichever serializer the user chose, too
            self._complain(error)
            return False
        return True

    def _push(self, key: str, request: Request) -> None:
        # Equal scores sort by their bytes. The stamp also keeps equal requests apart.
        self._last_stamp = stamp = max(self._last_stamp + 1, time.time_ns())
        member = f"{stamp:016x}{self._worker}".encode() + to_bytes(self._encode(request))
        arguments = key, -request.priority, member, stamp // 1000
        self._set_length(key, self._push_script(self._keys(key), arguments))

    def _peek(self, key: str) -> Request | None:
        self._first = None
        while members := self._look(key)[1]:
            try:
                self._first = members[0], self._decode(members[0][_STAMP_LENGTH:])
                return self._first[1]
            except Exception as error:
                logger.error("Dropping a request for %s that cannot be read back: %r", key, error)
                self._look(key, members[0])
        return None

    def _pop(self, key: str) -> Request | None:
        """None if another worker was quicker."""
        first, self._first = self._first, None
        return first[1] if first and self._look(key, first[0])[0] else None

    def _look(self, key: str, *take_out: bytes) -> tuple[bool, list[bytes]]:
        length, removed, first = self._look_script(self._keys(key), (key, *take_out))
        self._set_length(key, length)
        return bool(removed), first

    def _take(self, key: str) -> Request | None:
        try:
            return super()._take(key)
        except Exception as error:
            if not _is_redis_error(error):
                raise
            self._complain(error)
            del self._awake[key]
            self._asleep.add(key)
            call_later(_SLEEP_AFTER_FAILURE, self._wake, key)
            return None

    def _wakes_by(self, until: float) -> float:
        return min(until, time.time() + max(_LONGEST_SLEEP, len(self._asleep) / _LOOKS_A_SECOND))

    def sync(self) -> None:
        """Take up the queues that an earlier run or another worker has begun."""
        if not self.total or time.monotonic() >= self._full_read_at:
            self._newest_key, self._full_read_at = 0, time.monotonic() + _FULL_READ_INTERVAL
        try:
            since = f"({self._newest_key}"
            found = self._redis.zrangebyscore(self._index, since, "+inf", withscores=True)
        except Exception as error:
            self._complain(error)
            return
        for key, began in found:
            self._open(to_unicode(key))
            self._newest_key = int(began)

    def clear(self) -> None:
        for key in map(to_unicode, self._redis.zrange(self._index, 0, -1)):
            self._redis.pipeline().delete(self._keys(key)[1]).zrem(self._index, key).execute()

    def _keys(self, key: str) -> tuple[str, str]:
        return self._index, f"{self._index}:{key}"

    def _complain(self, error: Exception) -> None:
        if _is_redis_error(error) and time.monotonic() >= self._complain_at:
            self._complain_at = time.monotonic() + _COMPLAINT_INTERVAL
            logger.error(
                "The queues of waiting requests failed (%r). Those in them stay there, and new "
                "ones wait in memory until the queues work again.",
                error,
            )


def _is_redis_error(error: Exception) -> bool:
    return isinstance(error, OSError) or type(error).__module__.startswith("redis.")
