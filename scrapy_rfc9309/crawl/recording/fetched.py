"""RFC9309_FETCHED_FILE: a row for each request, when the download handler is done with it."""

import time
from pathlib import Path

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
                    *(at, spider.name, status, referer_of(request), self._run),
                )
                for request, case, at, status in sent
            )

    def close(self) -> None:
        self._write()
        self._export.close()
