"""RFC9309_FETCHED_FILE: a row for each request, as it goes to the download handler."""

import time
from pathlib import Path

from scrapy import Request
from scrapy.utils.asyncio import call_later

from scrapy_rfc9309.crawl import proof
from scrapy_rfc9309.crawl.private.engine import FETCH_KEY, Engine
from scrapy_rfc9309.crawl.recording.export import FetchedExport
from scrapy_rfc9309.origins.snapshot import Case

# Rows that are written together cost a fraction of single ones.
_WRITE_DELAY = 0.1


class Fetched:
    def __init__(self, engine: Engine, path: Path) -> None:
        self._engine = engine
        self._export = FetchedExport(path)
        self._unwritten: list[tuple[str, Case | None, float]] = []

    def note_sending(self, request: Request) -> None:
        if FETCH_KEY not in request.meta and request.url.startswith(("http:", "https:")):
            self.add(request.url, proof.cases.get(request))

    def add(self, url: str, case: Case | None) -> None:
        if not self._unwritten:
            call_later(_WRITE_DELAY, self._write)
        self._unwritten.append((url, case, time.time()))

    def _write(self) -> None:
        sent, self._unwritten = self._unwritten, []
        if sent and (spider := self._engine.crawler.spider):
            self._export.write(
                [(case.decide() if case else url, at) for url, case, at in sent], spider.name
            )

    def close(self) -> None:
        self._write()
        self._export.close()
