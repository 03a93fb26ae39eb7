"""tdmrep.json is kept as robots.txt is: in a bounded cache, and in the store."""

import asyncio
import gc
import json
import sys
import time

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request

from scrapy_rfc9309 import UsageRefused
from tests.support.crawls import RULES, TDMREP, Recorder, short_crawl, until
from tests.support.web import respond

ENTRIES = 200
RESERVED = json.dumps([{"location": f"/no{n}/", "tdm-reservation": 1} for n in range(ENTRIES)])


def reserving(handler):
    respond(handler, RESERVED if handler.path.endswith(TDMREP) else "page")


@ensureDeferred
async def test_the_copies_in_memory_are_bounded_by_the_cache(site, caplog):
    caplog.set_level("WARNING", "scrapy_rfc9309")
    proxy, blocks = site(RULES, page=reserving), []

    class Broad(Recorder):
        pages = 0

        async def start(self):
            for numbers in (range(20), range(20, 100)):
                for number in numbers:
                    yield Request(f"http://site{number}.example/", meta={"proxy": proxy.origin})
                await until(lambda numbers=numbers: self.pages == numbers.stop)
                await asyncio.sleep(1)  # for the store's writes
                proxy.hits.clear()
                caplog.clear()
                gc.collect()
                blocks.append(sys.getallocatedblocks())

        def parse(self, response):
            self.pages += 1

    await short_crawl([], Broad, RFC9309_PURPOSE="ai-train", RFC9309_CACHE_SIZE=5)
    # A parsed file takes several blocks for each of its entries.
    assert (blocks[1] - blocks[0]) / 80 < ENTRIES * 1.5


@ensureDeferred
async def test_a_later_crawl_takes_the_file_from_the_store(site, store_url):
    web = site(RULES, page=reserving)
    for path in ("/first", "/second"):
        plan = [web.url(path), web.url("/no7" + path)]
        spider = await short_crawl(plan, RFC9309_PURPOSE="ai-train", RFC9309_STORE=store_url)
        assert spider.errors == [UsageRefused]
    assert web.pages == [TDMREP, "/first", "/second"]


@pytest.mark.parametrize("answer", [403, 503])
@ensureDeferred
async def test_an_unexpired_copy_stays_in_force(site, sqlite_url, monkeypatch, answer):
    web, clock = site(RULES), time.time
    for hours, tdmrep in enumerate((RESERVED, answer, answer)):
        monkeypatch.setattr(time, "time", lambda ahead=hours * 3600: clock() + ahead)
        web.routes[TDMREP] = tdmrep
        await short_crawl([web.url("/no7/")], RFC9309_PURPOSE="ai-train", RFC9309_STORE=sqlite_url)
    assert web.pages == [TDMREP] * 3
