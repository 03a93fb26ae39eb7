"""How many fetches may be on the wire at once: in all, and to one registered domain."""

import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from urllib.parse import urlsplit

from scrapy.settings import BaseSettings
from tldextract import TLDExtract

from scrapy_rfc9309.crawl.concurrency import Semaphores

_MOST_FETCHES = 2000
_OTHER_FILES = 64  # logs, queues, feeds and the store
# It reads the list of suffixes that comes with the package. By the list's private part,
# a.github.io and b.github.io are two domains.
_split_host = TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)


class FetchLimits:
    def __init__(self, settings: BaseSettings) -> None:
        self._in_all = _most_fetches(settings)
        self._per_domain = settings.getint("CONCURRENT_REQUESTS")  # 0 is no limit
        self._semaphores = Semaphores()
        self._failed_answers = 0

    def note_failed_answer(self) -> None:
        self._failed_answers += 1

    def may_keep_connection(self, fetches_under_way: int) -> bool:
        """After a failure no page uses the connection, yet Scrapy keeps it open for minutes."""
        return self._failed_answers + fetches_under_way <= self._in_all

    @asynccontextmanager
    async def room_for(self, url: str) -> AsyncIterator[None]:
        domain = registered_domain(url)
        async with AsyncExitStack() as held:
            # The domain's first, so that those who wait for it take no room from other domains.
            if domain and self._per_domain:
                await held.enter_async_context(self._semaphores.one_of(self._per_domain, domain))
            await held.enter_async_context(self._semaphores.one_of(self._in_all, None))
            yield


def registered_domain(url: str) -> str | None:
    """None for an IP address, or a name without a dot."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    if "." not in host or host.rpartition(".")[2].isdigit():
        return None
    parts = _split_host(host)
    if not parts.suffix:  # the list's default rule: an unknown last label is a suffix
        return ".".join(host.split(".")[-2:])
    return f"{parts.domain}.{parts.suffix}"


def _most_fetches(settings: BaseSettings) -> int:
    """So that silent sites use up neither the open files nor a limit on connections."""
    pages = settings.getint("CONCURRENT_REQUESTS")
    connections = settings.getint("CONCURRENT_CONNECTIONS_PER_HANDLER")  # Scrapy 2.20 and later
    if connections:
        return max(connections - pages, min(connections, 2))
    limit = 512  # of select() on Windows
    if sys.platform != "win32":
        import resource

        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0] % sys.maxsize  # -1 is no limit
    # The other half of the spare files is for the connections that Scrapy keeps alive.
    spare = (limit - _OTHER_FILES - pages) // 2
    return max(min(spare, _MOST_FETCHES), 8)
