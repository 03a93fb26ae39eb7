"""Making Scrapy's own download handlers fit for fetches, by way of their private parts."""

import sys
from contextlib import suppress
from copy import copy
from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

_MOST_LOOK_UP_THREADS = 250


def prepare_for_fetches(handler: Any, settings: BaseSettings) -> int:
    """Returns how many connections the handler keeps to one origin, or 0 for any number."""
    ancestry = {cls.__name__ for cls in type(handler).__mro__}
    # Before that setting, a pool held CONCURRENT_REQUESTS, and fetches run beside those.
    is_small = "CONCURRENT_CONNECTIONS_PER_HANDLER" not in settings
    with suppress(AttributeError, KeyError):
        if "HttpxDownloadHandler" in ancestry and is_small:
            handler._limits = copy(handler._limits)
            handler._limits.max_connections = None
            for client in (handler._default_client, *handler._proxy_clients.values()):
                client._transport._pool._max_connections = sys.maxsize
        elif "AiohttpDownloadHandler" in ancestry:
            connector = handler._session.connector
            connector._limit = 0 if is_small else connector.limit
            return int(connector.limit_per_host)
    return 0


def add_look_up_threads(settings: BaseSettings, fetches: int) -> None:
    """Names are looked up in ten threads, which ten silent name servers would take from all others.

    A thread starts only when no other is free. A size that the user has set stays.
    """
    name = "REACTOR_THREADPOOL_MAXSIZE"
    reactor: Any = sys.modules.get("twisted.internet.reactor")
    if reactor and settings.getpriority(name) == SETTINGS_PRIORITIES["default"]:
        pool = reactor.getThreadPool()
        size = settings.getint(name) + min(fetches, _MOST_LOOK_UP_THREADS)
        if size > pool.max:
            pool.adjustPoolsize(maxthreads=size)
