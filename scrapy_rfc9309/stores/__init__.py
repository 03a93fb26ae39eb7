"""Records, versions and skips, kept in SQLite or Redis behind one protocol."""

from pathlib import Path
from typing import TYPE_CHECKING

from scrapy_rfc9309.stores.format1.view import Format1View
from scrapy_rfc9309.stores.protocol import Store, StoreError
from scrapy_rfc9309.stores.sqlite import SqliteStore

if TYPE_CHECKING:
    from scrapy_rfc9309.stores.redis import RedisStore


def open_store(url: str, *, create: bool = True) -> Store | None:
    """Open the store at `url`. `memory://` keeps nothing beyond a crawl's cache, and gives None.

    With `create`, the store is made or upgraded as needed. Without, one that does not exist is an
    error, and one in format 1 can only be read.
    """
    scheme, separator, rest = url.strip().partition("://")
    scheme = scheme.lower() if separator else ""
    if scheme == "memory":
        return None
    if scheme == "sqlite" and rest.startswith("/") and rest != "/":
        return _in_format_2(SqliteStore(Path(rest[1:]), create=create))
    if scheme in ("redis", "rediss"):
        try:
            from scrapy_rfc9309.stores.redis import RedisStore
        except ImportError as error:
            raise StoreError(
                f"a Redis store needs this package's `redis` extra, or `pip install redis`: {error}"
            ) from error
        return _in_format_2(RedisStore(f"{scheme}://{rest}", create=create))
    # The URL is not repeated: it may hold a password in a place where we cannot find it.
    raise StoreError("a store is sqlite:/// and a path, redis://..., rediss://... or memory://")


def _in_format_2(store: "SqliteStore | RedisStore") -> Store:
    if store.is_format1:
        return Format1View(store.name, store.format1, store.errors, store.close)
    return store
