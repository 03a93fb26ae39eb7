"""Records, versions and skips, kept in SQLite or Redis behind one protocol."""

from pathlib import Path

from scrapy_rfc9309.stores.protocol import Store, StoreError
from scrapy_rfc9309.stores.sqlite import SqliteStore
from scrapy_rfc9309.stores.upgrade.sqlite import ready_sqlite


def open_store(url: str, *, create: bool = True) -> Store | None:
    """Open the store at `url`. `memory://` keeps nothing beyond a crawl's cache, and gives None.

    With `create`, the store is made or upgraded as needed. Without, one that does not exist is an
    error, and one of an earlier release is read through a temporary copy.
    """
    scheme, separator, rest = url.strip().partition("://")
    scheme = scheme.lower() if separator else ""
    if scheme == "memory":
        return None
    if scheme == "sqlite" and rest.startswith("/") and rest != "/":
        return ready_sqlite(SqliteStore(Path(rest[1:]), create=create), may_write=create)
    if scheme in ("redis", "rediss"):
        try:
            from scrapy_rfc9309.stores.redis import RedisStore
            from scrapy_rfc9309.stores.upgrade.redis import ready_redis
        except ImportError as error:
            raise StoreError(
                f"a Redis store needs this package's `redis` extra, or `pip install redis`: {error}"
            ) from error
        return ready_redis(RedisStore(f"{scheme}://{rest}"), may_write=create)
    # The URL is not repeated: it may hold a password in a place where we cannot find it.
    raise StoreError("a store is sqlite:/// and a path, redis://..., rediss://... or memory://")
