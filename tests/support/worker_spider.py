"""The spider of a `Worker`: it writes what happens to it to a file.

A page's `X-Links` header lists URLs to follow, and its `X-Files` those for the files pipeline.
"""

import json
import sys
import warnings
from pathlib import Path

from scrapy import Request, Spider
from scrapy.exceptions import ScrapyDeprecationWarning

warnings.filterwarnings("error", category=ScrapyDeprecationWarning)
warnings.filterwarnings("error", module="scrapy_rfc9309")
warnings.filterwarnings("ignore", module="scrapy_redis")  # it uses deprecated parts of Scrapy


class WorkerSpider(Spider):
    name = "worker"

    async def start(self):
        for url in self.urls.split():
            yield self.request(url)

    def request(self, url):
        meta = {"asked": url, **self.settings.getdict("WORKER_META")}
        return Request(url, self.page, errback=self.failed, meta=meta, priority=3)

    def page(self, response):
        request = response.request
        assert request.meta["asked"]
        assert not any(key.startswith("_rfc9309") for key in request.meta)
        self.note(
            "page", url=request.url, priority=request.priority, filtered=not request.dont_filter
        )
        yield from map(self.request, response.headers.get("X-Links", b"").decode().split())
        if files := response.headers.get("X-Files"):
            yield {"file_urls": files.decode().split()}

    def failed(self, failure):
        self.note("failure", url=failure.request.url, error=type(failure.value).__name__)

    def closed(self, reason):
        packages = sorted({name.partition(".")[0] for name in sys.modules})
        self.note("closed", reason=reason, stats=self.crawler.stats.get_stats(), packages=packages)

    def note(self, kind, **details):
        with Path(self.events).open("a") as file:
            file.write(json.dumps({"kind": kind, **details}, default=str) + "\n")
