"""Format 1 in Redis.

origin:ORIGIN      hash: record, versions, requests, skips, and body:VERSION for each file
origins            sorted set: the origins, by last use
skips:ORIGIN       hash: "PAGE\\nSPIDER" to the skip
skips              sorted set: the same fields, of all origins, by time
spiders            set: the spiders that have skips
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.stores import redis_calls
from scrapy_rfc9309.stores.changes import Changes
from scrapy_rfc9309.stores.retention import RECORD_RETENTION
from scrapy_rfc9309.stores.upgrade.format1.conversion import Target, convert_origins, convert_skips
from scrapy_rfc9309.stores.upgrade.format1.values import OldOrigin, Text
from scrapy_rfc9309.stores.upgrade.redis_lock import UpgradeLock

_SKIPS_AT_ONCE = 500
_ORIGINS_AT_ONCE = 100

Apply = Callable[[Any, Changes, float], None]  # queues the changes on a pipeline


class Format1Keys:
    def __init__(self, client: Any, prefix: str) -> None:
        self._redis, self._prefix = client, prefix

    def hold_anything(self) -> bool:
        return bool(self._redis.exists(self._key("origins"), self._key("skips")))

    def origins(self) -> list[str]:
        scan = self._redis.zscan_iter(self._key("origins"), count=1000)
        return list({origin.decode() for origin, _ in scan})

    def load(self, origins: Sequence[str]) -> list[OldOrigin]:
        pipeline = self._redis.pipeline(transaction=False)
        for origin in origins:
            pipeline.hgetall(self._key("origin", origin))
        return list(map(_old_origin, origins, pipeline.execute()))

    def skips(self, origins: Sequence[str]) -> Iterator[Text]:
        for origin in origins:
            yield from dict(self._redis.hscan_iter(self._key("skips", origin), count=1000)).values()

    def move(self, target: Target, apply: Apply, lock: UpgradeLock, now: float) -> None:
        for index, size, move_some in (
            ("skips", _SKIPS_AT_ONCE, self._move_skips),
            ("origins", _ORIGINS_AT_ONCE, self._move_origins),
        ):
            damaged, more = 0, True  # damaged values stay at the head of the index
            while more:
                lock.acquire()
                last = damaged + size - 1
                found = self._redis.zrange(self._key(index), damaged, last, withscores=True)
                members = {member.decode(): score for member, score in found}
                more = len(members) == size
                if members:
                    damaged += lock.transaction(partial(move_some, members, target, apply, now))
        self._redis.delete(self._key("spiders"))

    def _move_skips(
        self, times: dict[str, float], target: Target, apply: Apply, now: float, pipeline: Any
    ) -> int:
        keys = {field: self._key("skips", origin_of(field) or "") for field in times}
        texts = redis_calls.read_fields(self._redis, keys)
        converted = convert_skips(list(texts.values()), target, now)
        for position, field in enumerate(texts):
            if position in converted.damaged:
                del keys[field]

        pipeline.multi()
        apply(pipeline, converted.changes, now)
        rows = [(field, times[field], ()) for field in keys]
        index = self._key("skips")
        redis_calls.run(pipeline, redis_calls.PRUNE_FIELDS, [index, index, *keys.values()], rows)
        for origin, count in converted.counted().items():
            pipeline.hincrby(self._key("origin", origin), "requests", -count)
            pipeline.hincrby(self._key("origin", origin), "skips", -count)
            pipeline.expire(self._key("origin", origin), int(RECORD_RETENTION))
            pipeline.zadd(self._key("origins"), {origin: now}, nx=True)
        return len(converted.damaged)

    def _move_origins(
        self, times: dict[str, float], target: Target, apply: Apply, now: float, pipeline: Any
    ) -> int:
        origins = list(times)
        converted = convert_origins(self.load(origins), target, now)
        pipeline.multi()
        apply(pipeline, converted.changes, now)
        if moved := [origin for n, origin in enumerate(origins) if n not in converted.damaged]:
            pipeline.delete(*(self._key("origin", origin) for origin in moved))
            pipeline.zrem(self._key("origins"), *moved)
        return len(converted.damaged)

    def _key(self, *parts: str) -> str:
        return self._prefix + ":".join(parts)


def _old_origin(origin: str, fields: dict[bytes, bytes]) -> OldOrigin:
    bodies = {name[5:].decode(): body for name, body in fields.items() if name.startswith(b"body:")}
    requests, skips = (int(fields.get(name, 0)) for name in (b"requests", b"skips"))
    return OldOrigin(
        origin, fields.get(b"record"), fields.get(b"versions"), requests, skips, bodies
    )
