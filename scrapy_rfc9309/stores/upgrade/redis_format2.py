"""Reading the skips and pauses of a store in Redis as they are, whatever their layout."""

from collections.abc import Iterator

from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.stores import redis_calls
from scrapy_rfc9309.stores.changes import SkipRow, pages
from scrapy_rfc9309.stores.redis import RedisStore
from scrapy_rfc9309.stores.retention import Tier

AT_ONCE = 500


def pause_ends_key(store: RedisStore) -> str:
    """A sorted set of origins, by the end of their pause."""
    return f"{store.keys.prefix}v2:pauses"


def scores(store: RedisStore, index: str) -> Iterator[dict[str, float]]:
    """A sorted set, in portions. A member may come twice."""
    for some in pages(store.client.zscan_iter(index, count=AT_ONCE), AT_ONCE):
        yield {member.decode(): score for member, score in some}


def pause_ends(store: RedisStore) -> dict[str, float]:
    portions = scores(store, pause_ends_key(store))
    return {origin: end for some in portions for origin, end in some.items()}


def skip_rows(store: RedisStore, tier: Tier, expiries: dict[str, float]) -> list[SkipRow]:
    """The rows behind a portion of a tier's index."""
    hashes = {field: store.keys.skips_holding(field) for field in expiries}
    rows = []
    for field, stored in redis_calls.read_fields(store.client, hashes).items():
        page, requested, dry_run, owner = field.split("\n", 3)
        origin, text = origin_of(page) or "", stored.decode(errors="replace")
        rows.append(
            SkipRow(origin, page, owner, int(dry_run), requested, int(tier), expiries[field], text)
        )
    return rows
