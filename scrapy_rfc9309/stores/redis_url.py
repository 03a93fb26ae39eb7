"""From a Redis URL to a client, with errors that never show the password."""

from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from scrapy_rfc9309.stores.protocol import StoreError

_TIMEOUT = 3.0
# The URL may be shared with other clients, but we store bytes and UTF-8, and each of a crawl's
# threads needs a connection.
_IGNORED_OPTIONS = ("decode_responses", "encoding", "encoding_errors", "max_connections")


class RedisPlace(NamedTuple):
    name: str  # for messages
    prefix: str
    client: Any  # untyped, as redis-py's annotations also describe its asyncio client


def redis_place(url: str) -> RedisPlace:
    address, _, query = url.partition("?")
    options = {name: value for name, value in parse_qsl(query) if name not in _IGNORED_OPTIONS}
    prefix = options.pop("prefix", "rfc9309") + ":"
    scheme, _, rest = url.partition("://")
    # Cut at the last "@", so that even a password with an unescaped "/" stays out of logs.
    name = f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"
    try:
        int(urlsplit(address).path.strip("/") or 0)  # redis-py would guess at a database
        _client(address, {})
    except ValueError:
        # Its own message may quote part of the password.
        raise StoreError(
            f"{name} is no valid Redis URL: write redis://:password@host:port/number, "
            "with the password escaped"
        ) from None

    for option, value in options.items():
        try:
            # redis-py looks at most options only when it makes a connection. This one stays shut.
            _client(address, {option: value}).connection_pool.make_connection()
        except (TypeError, ValueError, AttributeError, redis.RedisError) as error:
            problem = "is unknown" if "unexpected keyword" in str(error) else "has an invalid value"
            raise StoreError(f"{name}: the URL's option {option!r} {problem}") from None
    return RedisPlace(name, prefix, _client(address, options))


def _client(address: str, options: dict[str, str]) -> Any:
    return redis.Redis.from_url(
        f"{address}?{urlencode(options)}",
        socket_timeout=_TIMEOUT,
        socket_connect_timeout=_TIMEOUT,
        retry=Retry(NoBackoff(), 0),
    )
