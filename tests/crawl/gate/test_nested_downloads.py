"""Nothing waits for what waits for it."""

from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request

from tests.support.crawls import FILES, RULES, TDMREP, short_crawl
from tests.support.middlewares import OneToken, TokenForEachPage, WithCrawler
from tests.support.web import redirect

TRAINING = {"RFC9309_PURPOSE": "ai-train"}


@pytest.mark.parametrize("middleware", [OneToken, TokenForEachPage])
@pytest.mark.parametrize(
    ("delay", "settings"),
    [(0.03, {}), (0, TRAINING), (0.03, TRAINING)],
    ids=["delay", "purpose", "both"],
)
@ensureDeferred
async def test_a_middleware_can_download_a_token_from_the_pages_own_site(
    site, middleware, delay, settings
):
    web = site(f"{RULES}Crawl-delay: {delay}", {"/token": "secret", TDMREP: 404})
    urls = web.urls(20)  # more than CONCURRENT_REQUESTS
    spider = await short_crawl(urls, DOWNLOADER_MIDDLEWARES={middleware: 543}, **settings)
    assert sorted(response.url for response in spider.responses) == sorted(urls)
    pages = [hit for hit in web.hits if hit.path.startswith("/page")]
    assert [hit.headers["X-Token"] for hit in pages] == ["secret"] * 20
    assert min(web.gaps) >= delay or not delay


@ensureDeferred
async def test_a_training_crawl_gets_the_files_of_a_paced_host(site):
    host = site(RULES + "Crawl-delay: 0.1", {TDMREP: 404})
    await short_crawl([{"file_urls": host.urls(5)}], **FILES, **TRAINING)
    assert len(list(Path("files/full").iterdir())) == 5
    assert host.pages[0] == TDMREP
    assert min(host.gaps) >= 0.1


@pytest.mark.parametrize("settings", [{}, TRAINING], ids=["robots.txt", "tdmrep.json too"])
@ensureDeferred
async def test_files_that_expire_within_the_delay_still_let_pages_through(site, settings):
    web = site(RULES + "Crawl-delay: 0.4", {TDMREP: "[]"})
    spider = await short_crawl(web.urls(3), RFC9309_TTL=0.1, **settings)
    assert len(spider.responses) == 3
    assert min(web.gaps) >= 0.4


@ensureDeferred
async def test_a_pipeline_can_log_in_at_a_paced_site_as_it_opens(site):
    web = site(RULES + "Crawl-delay: 0.1", {"/login": redirect("/welcome")})

    class LoggingIn(WithCrawler):
        async def open_spider(self):
            # The offsite middleware of Scrapy 2.14 fails on any other request as early as this.
            login = Request(web.url("/login"), meta={"allow_offsite": True})
            await self.crawler.engine.download_async(login)

    await short_crawl([web.url()], ITEM_PIPELINES={LoggingIn: 1})
    assert web.pages == ["/login", "/welcome", "/page"]
    assert min(web.gaps) >= 0.1
