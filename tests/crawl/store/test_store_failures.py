import asyncio
from contextlib import closing

import pytest
from pytest_twisted import ensureDeferred

from scrapy_rfc9309.crawl.store import link, location
from scrapy_rfc9309.origins import files
from scrapy_rfc9309.stores import open_store
from tests.support.crawls import RULES, crawl, messages, seed, until


@pytest.fixture(params=["Redis stopped", "SQLite locked", "disk full"])
def trouble(request, sqlite_url, monkeypatch):
    """A store's URL, and functions that break and mend the store."""
    if request.param == "Redis stopped":
        server = request.getfixturevalue("redis_server")
        yield server.url, server.stop, server.start
    elif request.param == "SQLite locked":
        with closing(open_store(sqlite_url)) as other:
            yield sqlite_url, lambda: other._db.execute("BEGIN IMMEDIATE"), other._db.rollback
    else:
        # At max_page_count SQLite fails as it does on a full disk, with SQLITE_FULL.
        store = open_store(sqlite_url)
        monkeypatch.setattr(location, "open_store", lambda url: store)

        def limit(pages):
            return lambda: store._db.execute(f"PRAGMA max_page_count = {pages}").fetchall()

        yield sqlite_url, limit(1), limit(10**9)


@ensureDeferred
async def test_the_crawl_obeys_while_the_store_fails_and_writes_resume(site, trouble, caplog):
    url, damage, mend = trouble
    before, during = site(RULES), site(RULES + "Crawl-delay: 0.1")
    skipped = during.urls(50, "/private")

    async def plan():
        yield before.url()
        await until(lambda: before.pages)
        await asyncio.sleep(0.5)
        damage()
        for step in [before.url("/private"), *skipped, *during.urls(3)]:
            yield step
        await until(lambda: len(during.pages) == 3 and "store failed" in caplog.text)
        mend()
        await until(lambda: "store works again" in caplog.text)

    spider = await crawl(plan, RFC9309_STORE=url)
    assert (before.pages, len(during.pages), len(spider.failures)) == (["/page"], 3, 51)
    assert min(during.gaps) >= 0.1
    assert sum("store failed" in text for text in messages(caplog, "WARNING")) == 1
    store = open_store(url)
    assert store.record(during.origin, "quillbot").last_good.outcome == "fetched"
    assert sorted(skip.decision.url for skip in store.skips(during.origin)) == sorted(skipped)


@ensureDeferred
async def test_the_buffer_is_bounded_and_what_it_drops_is_counted(
    site, redis_server, monkeypatch, caplog
):
    monkeypatch.setattr(link, "_BUFFER_BYTES", 5000)
    web = site(RULES)

    async def plan():
        redis_server.stop()
        for url in web.urls(100, "/private"):
            yield url

    spider = await crawl(plan, RFC9309_STORE=redis_server.url)
    assert spider.stats["robotstxt/store/dropped"] == 101
    assert "record(s) are lost, and so is the run's end" in caplog.text
    assert sum("so some are lost" in text for text in messages(caplog, "WARNING")) == 1
    assert (web.pages, len(spider.failures)) == ([], 100)


@ensureDeferred
async def test_a_running_crawl_notices_what_another_process_stored(site, store_url, monkeypatch):
    monkeypatch.setattr(files, "STORE_READ_INTERVAL", 0.2)
    web = site("")

    async def plan():
        yield web.url("/private/before")
        await until(lambda: web.pages)
        seed(store_url, web.origin, (0, RULES))
        await asyncio.sleep(0.3)
        yield web.url("/private/after")

    await crawl(plan, RFC9309_STORE=store_url)
    assert [hit.path for hit in web.hits] == ["/robots.txt", "/private/before"]
