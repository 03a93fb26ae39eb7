"""RFC9309_FETCHED_FILE: a row for each request, as it goes to the download handler."""

import time
from pathlib import Path

from scrapy import Request

from scrapy_rfc9309.crawl import proof
from scrapy_rfc9309.crawl.engine import FETCH_KEY, Engine
from scrapy_rfc9309.crawl.recording.export import FetchedExport
from scrapy_rfc9309.origins.snapshot import Case


class Fetched:
    def __init__(self, engine: Engine, path: Path) -> None:
        self._engine = engine
        self._export = FetchedExport(path)

    def note_sending(self, request: Request) -> None:
        if FETCH_KEY not in request.meta and request.url.startswith(("http:", "https:")):
            self.add(request.url, proof.cases.get(request))

    def add(self, url: str, case: Case | None) -> None:
        spider = self._engine.crawler.spider
        assert spider
        if case:
            self._export.write(case.decide(), time.time(), spider.name)
        else:
            self._export.write_unchecked(url, time.time(), spider.name)

    def close(self) -> None:
        self._export.close()
