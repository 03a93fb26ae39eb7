"""RFC9309_FETCHED_FILE: a row for each request, when the download handler is done with it."""

import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.http import Response
from scrapy.utils.asyncio import call_later

from scrapy_rfc9309.crawl import decisions
from scrapy_rfc9309.crawl.recording.export import FetchedExport, Sent
from scrapy_rfc9309.crawl.recording.referers import referer_of
from scrapy_rfc9309.crawl.scrapy_private.engine import FETCH_KEY, Download, Engine
from scrapy_rfc9309.origins.snapshot import Case

# Rows that are written together cost a fraction of single ones.
_WRITE_DELAY = 0.1


class Fetched:
    def __init__(self, engine: Engine, path: Path, run: str) -> None:
        self._engine, self._run = engine, run
        self._export = FetchedExport(path)
        self._unwritten: list[tuple[Request, Case | None, float, int | None]] = []

    async def noting(self, download: Download, request: Request) -> Response:
        if FETCH_KEY in request.meta or not request.url.startswith(("http:", "https:")):
            return await download(request)
        case, sent_at, status = decisions.cases.get(request), time.time(), None
        try:
            response = await download(request)
            status = response.status
            return response
        finally:
            self.add(request, case, sent_at, status)

    def add(self, request: Request, case: Case | None, at: float, status: int | None) -> None:
        if not self._unwritten:
            call_later(_WRITE_DELAY, self._write)
        self._unwritten.append((request, case, at, status))

    def _write(self) -> None:
        sent, self._unwritten = self._unwritten, []
        if sent and (spider := self._engine.crawler.spider):
            self._export.write(
                Sent(
                    case.decide() if case else request.url,
                    at,
                    spider.name,
                    status,
                    referer_of(request),
                    self._run,
                    user_agent=_user_agent(request),
                    proxy=_host_of_proxy(request.meta.get("proxy")),
                )
                for request, case, at, status in sent
            )

    def close(self) -> None:
        self._write()
        self._export.close()


def _user_agent(request: Request) -> str | None:
    header = request.headers.get(b"User-Agent")
    return header.decode(errors="replace") if header else None


@lru_cache(maxsize=256)
def _host_of_proxy(proxy: str | None) -> str | None:
    if proxy:
        with suppress(ValueError):
            return urlsplit(proxy if "://" in proxy else f"//{proxy}").hostname
    return None
