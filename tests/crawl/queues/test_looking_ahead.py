"""A paced site neither drains the source of the requests nor changes their order."""

import json
import signal
from itertools import count
from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request, signals
from scrapy.pqueues import ScrapyPriorityQueue

from tests.support.crawls import RULES, SHORT, Recorder, messages, short_crawl, until
from tests.support.schedulers import EachUrlOnce, Frontier
from tests.support.web import reply, wait_until

PACED = RULES + "Crawl-delay: 0.1"


def has_settled(web, taken, most):
    """A condition: `taken()` is over `most`, or has hardly grown while five pages were served."""
    at_page = {}

    def condition():
        pages, now = len(web.pages), taken()
        at_page.setdefault(pages, now)
        earlier = [value for page, value in at_page.items() if 0 < page <= pages - 5]
        return now > most or (bool(earlier) and now - earlier[-1] < 40)

    return condition


@ensureDeferred
async def test_what_is_taken_from_a_frontier_is_bounded_and_fetched_or_recorded(site):
    web = site(PACED)

    class Fed(Recorder):
        frontier_urls = web.urls(20_000)

        async def start(self):
            yield Request("data:,")
            await until(has_settled(web, lambda: len(self.frontier.taken), 1100))
            self.close_crawl()

    spider = await short_crawl([], Fed, SCHEDULER=Frontier)
    assert len(spider.frontier.taken) <= 1100
    recorded = [decision.url for cause, decision in spider.skips if cause == "closed"]
    assert sorted([*map(web.url, web.pages), *recorded]) == sorted(spider.frontier.taken)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["stop", "kill"])
@pytest.mark.parametrize("in_redis", [False, True], ids=["Scrapy's queue", "scrapy-redis's"])
def test_a_redis_spider_without_a_persistent_queue_leaves_most_start_urls_in_redis(
    site, worker, fleet, redis_server, in_redis, ending
):
    web, client, key = site(PACED), redis_server.client, "worker:start_urls"
    client.rpush(key, *(json.dumps({"url": url}) for url in web.urls(2000)))
    settings = (
        {**fleet, "SCHEDULER_PERSIST": False} if in_redis else {"REDIS_URL": redis_server.url}
    )
    run = worker(spider="redis_spider.py", RFC9309_SKIPPED_FILE="skipped.jsonl", **settings)
    wait_until(has_settled(web, lambda: 2000 - client.llen(key), 1100), SHORT)
    run.process.send_signal(ending)
    run.process.wait(SHORT)

    left = [json.loads(entry)["url"] for entry in client.lrange(key, 0, -1)]
    assert len(left) >= 900
    if ending == signal.SIGINT:
        rows = Path("skipped.jsonl").read_text().splitlines()
        recorded = [json.loads(row)["url"] for row in rows]
        assert sorted([*left, *recorded, *map(web.url, web.pages)]) == sorted(web.urls(2000))


@pytest.mark.parametrize(
    ("settings", "most"),
    [
        ({}, 11_000),
        ({"RFC9309_MAX_HELD": 200}, 250),
        ({"RFC9309_MAX_HELD": 200, "JOBDIR": "job"}, 250),
    ],
    ids=["by default", "RFC9309_MAX_HELD", "JOBDIR"],
)
@ensureDeferred
async def test_an_endless_lazy_start_is_held_back_and_goes_on(site, caplog, settings, most):
    caplog.set_level("INFO", "scrapy_rfc9309")
    web, pulled = site(PACED), []
    is_settled = has_settled(web, lambda: len(pulled), most)

    class Endless(Recorder):
        async def start(self):
            for number in count():
                # As Scrapy's docs have it, under "Delaying start request iteration".
                if self.crawler.engine.needs_backout():
                    await self.crawler.signals.wait_for(signals.scheduler_empty)
                pulled.append(number)
                yield Request(web.url(f"/{number}"))

        def parse(self, response):
            if is_settled() and not self.responses:
                self.responses.append(response)
                self.close_crawl()

    await short_crawl([], Endless, **settings)
    assert len(pulled) - len(web.pages) <= most


@pytest.mark.parametrize(
    "settings",
    [{}, {"SCHEDULER": EachUrlOnce}, {"SCHEDULER_PRIORITY_QUEUE": ScrapyPriorityQueue}],
    ids=["by default", "another scheduler", "another priority queue"],
)
@ensureDeferred
async def test_a_handler_of_scheduler_empty_is_held_back_too(site, caplog, monkeypatch, settings):
    monkeypatch.setattr("scrapy_rfc9309.crawl.queues.scheduler._MOST_QUEUED", 300)
    web, taken = site(PACED), []

    class Fed(Recorder):
        def feed(self):
            for _ in range(50):
                taken.append(web.url(f"/{len(taken)}"))
                self.crawler.engine.crawl(Request(taken[-1]))

        async def start(self):
            self.crawler.signals.connect(self.feed, signals.scheduler_empty)
            yield Request("data:,")
            await until(lambda: len(web.pages) >= 15)
            self.close_crawl()

    await short_crawl([], Fed, **settings)
    assert 300 <= len(taken) <= 700
    assert sum("RFC9309_MAX_HELD" in text for text in messages(caplog, "WARNING")) == 1


@ensureDeferred
async def test_the_slot_that_is_kept_for_a_waiting_site_does_not_unleash_a_lazy_start(site, caplog):
    caplog.set_level("INFO")
    down, slow, pulled = site(503, host="127.0.0.2"), site(RULES, page=reply(delay=0.3)), []
    is_settled = has_settled(slow, lambda: len(pulled), 11_000)

    class Endless(Recorder):
        async def start(self):
            yield Request(down.url())
            for number in count():
                if self.crawler.engine.needs_backout():
                    await self.crawler.signals.wait_for(signals.scheduler_empty)
                pulled.append(number)
                yield Request(slow.url(f"/{number}"))

        def parse(self, response):
            if is_settled() and not self.responses:
                self.responses.append(response)
                self.close_crawl()

    await short_crawl([], Endless)
    assert len(pulled) - len(slow.pages) <= 11_000


@ensureDeferred
async def test_a_start_that_was_held_back_is_read_to_its_end(site):
    web = site(RULES + "Crawl-delay: 0.01")
    spider = await short_crawl(web.urls(60), RFC9309_MAX_HELD=5)
    assert (len(spider.responses), spider.stats["finish_reason"]) == (60, "finished")


class Tree(Recorder):
    """Each page links to three below it, down to /xxx."""

    def parse(self, response):
        if len(response.url.rpartition("/")[2]) < 3:
            yield from (Request(response.url + branch) for branch in "abc")


@pytest.mark.parametrize("settings", [{}, {"JOBDIR": "job"}], ids=["in memory", "JOBDIR"])
@ensureDeferred
async def test_a_paced_tree_is_crawled_depth_first_as_by_scrapy(site, settings):
    web = site(RULES + "Crawl-delay: 0.05")
    await short_crawl([web.url("/")], Tree, **settings)
    assert len(web.pages) == len(set(web.pages)) == 40
    # A late callback can swap neighbours, so the order is judged as a whole.
    last_branch = max(map(web.pages.index, ["/a", "/b", "/c"]))
    assert sum(len(path) == 4 for path in web.pages[:last_branch]) >= 9


@ensureDeferred
async def test_a_paced_tree_is_crawled_breadth_first_if_scrapy_is_told_to(site):
    web = site(RULES + "Crawl-delay: 0.03")
    fifo = "scrapy.squeues.FifoMemoryQueue"
    await short_crawl([web.url("/")], Tree, DEPTH_PRIORITY=1, SCHEDULER_MEMORY_QUEUE=fifo)
    assert len(web.pages) == 40
    assert web.pages == sorted(web.pages, key=lambda path: (len(path), path))
