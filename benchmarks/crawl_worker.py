"""One measured crawl, in a process of its own. Reads its job and prints its figures, as JSON."""

import gc
import json
import sys
import time
from pathlib import Path

from queuelib import LifoDiskQueue
from scrapy import Request, Spider, signals
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.exceptions import CloseSpider
from scrapy.utils.asyncio import create_looping_call

BEAT = 0.02
MARKS = 5


def peak_megabytes() -> float:
    # Not getrusage: its peak includes what the parent had when it started this process.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def page_url(origin: int, page: int, domain: str = "example") -> str:
    return f"http://site{origin}.{domain}/articles/{page}"


class Proxy:
    """For every request: Scrapy's own middleware does not give its fetch the page's proxy."""

    address = ""

    def process_request(self, request):
        request.meta["proxy"] = self.address


class Measured(Spider):
    done = 0

    def figures(self) -> dict:
        """Beside those that every crawl has."""
        return {}

    def parse(self, response):
        self.done += 1

    def queue_all(self, urls):
        """Before the first is sent."""
        for url in urls:
            self.crawler.engine.crawl(Request(url, errback=self.failed))

    def failed(self, failure):
        pass


class Steady(Measured):
    """Crawls `pages` of each of `origins`, and queues no more than it must."""

    name = "steady"
    domain = "example"

    async def start(self):
        for origin in range(self.origins):
            for page in range(self.pages):
                # Left alone, Scrapy reads every start request into memory first.
                if self.crawler.engine.needs_backout():
                    await self.crawler.signals.wait_for(signals.scheduler_empty)
                yield Request(page_url(origin, page, self.domain), dont_filter=True)

    def figures(self):
        path = self.settings["RFC9309_FETCHED_FILE"]
        lines = Path(path).read_text().splitlines() if path and Path(path).exists() else []
        return {
            "rows": sum("/articles/" in line for line in lines),
            "signed": self.crawler.stats.get_value("robotstxt/signed", 0),
        }


class OnLoopback(Steady):
    """Plain http:// is signed nowhere else."""

    name = "loopback"
    domain = "localhost"


class Parsing(Steady):
    name = "parsing"

    def parse(self, response):
        super().parse(response)
        yield {
            "title": response.css("title::text").get(),
            "text": " ".join(response.css("article p::text").getall()),
            "links": response.css("article a::attr(href)").getall(),
        }

    def figures(self):
        return {"items": self.crawler.stats.get_value("item_scraped_count")}


class Watched(Steady):
    """Notes its costs along the way, and how long the reactor is ever kept from running."""

    name = "watched"

    async def start(self):
        self.marks = []
        self.stall = self.collection = self.collection_began = 0.0
        self.last_beat = time.monotonic()
        gc.callbacks.append(self.collecting)
        create_looping_call(self.beat).start(BEAT)
        async for request in super().start():
            yield request

    def parse(self, response):
        super().parse(response)
        if self.done % (self.origins * self.pages // MARKS) == 0:
            self.marks.append((time.process_time(), peak_megabytes()))

    def beat(self):
        now = time.monotonic()
        self.stall, self.last_beat = max(self.stall, now - self.last_beat - BEAT), now

    def collecting(self, phase, info):
        if phase == "start":
            self.collection_began = time.monotonic()
        else:
            self.collection = max(self.collection, time.monotonic() - self.collection_began)

    def figures(self):
        return {"stall": self.stall, "collection": self.collection, "marks": self.marks}


class ManyHosts(Measured):
    """Queues one page of each of `hosts`, and stops after `sample` of them."""

    name = "hosts"

    async def start(self):
        self.queue_all(page_url(host, 0) for host in range(self.hosts))
        self.began = time.process_time()
        return
        yield

    def parse(self, response):
        super().parse(response)
        if self.done == self.sample:
            self.cpu_a_page = (time.process_time() - self.began) / self.sample
            raise CloseSpider

    def figures(self):
        return {"cpu_a_page": self.cpu_a_page}


class Listed(Measured):
    name = "listed"

    async def start(self):
        for url in self.urls:
            yield Request(url)


class Mix(Measured):
    """Queues `urls`, and notes when the last of those in `healthy` has come."""

    name = "mix"

    async def start(self):
        self.missing, self.began = set(self.healthy), time.monotonic()
        self.queue_all(self.urls)
        return
        yield

    def parse(self, response):
        super().parse(response)
        if response.url in self.missing:
            self.missing.remove(response.url)
            self.healthy_seconds = time.monotonic() - self.began

    def figures(self):
        return {
            "missing": len(self.missing),
            "healthy_seconds": self.healthy_seconds,
            "seconds": time.monotonic() - self.began,
        }


class Backlog(Measured):
    """Queues `count` pages of a slow origin, then `healthy` of another, and closes after those."""

    name = "backlog"

    async def start(self):
        self.missing = {page_url(1, page) for page in range(self.healthy)}
        self.queue_all(page_url(0, page) for page in range(self.count))
        self.queue_all(sorted(self.missing))
        return
        yield

    def parse(self, response):
        super().parse(response)
        if self.missing == {response.url}:
            raise CloseSpider
        self.missing.discard(response.url)

    def figures(self):
        files = Path(self.settings["JOBDIR"], "requests.queue").glob("*/*")
        return {"kept": sum(len(LifoDiskQueue(path)) for path in files)}


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text())
    classes = Steady, OnLoopback, Parsing, Watched, ManyHosts, Listed, Mix, Backlog
    spiders = {cls.name: cls for cls in classes}
    settings = job.pop("settings")
    if proxy := job.pop("proxy", None):
        Proxy.address, settings["DOWNLOADER_MIDDLEWARES"] = proxy, {Proxy: 1}
    process = AsyncCrawlerProcess(settings)
    crawler = process.create_crawler(spiders[job.pop("spider")])
    process.crawl(crawler, **job)
    process.start()
    figures = {"cpu": time.process_time(), "memory": peak_megabytes(), "pages": crawler.spider.done}
    figures["files"] = crawler.stats.get_value("robotstxt/response_status_count/200")
    print(json.dumps(figures | crawler.spider.figures()))


if __name__ == "__main__":
    main()
