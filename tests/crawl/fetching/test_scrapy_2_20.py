"""What Scrapy 2.20 expects of a fetch, shown on small imitations."""

import time
from urllib.parse import urljoin

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request, signals
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler

from scrapy_rfc9309.crawl.parser import Rfc9309RobotParser
from scrapy_rfc9309.origins.record import HOUR
from tests.support.crawls import RULES, Recorder, seed, short_crawl
from tests.support.web import respond


class ReadsSitemaps(Recorder):
    """As 2.20's SitemapSpider, it heeds a site's first signal, and does not ask for the file."""

    @classmethod
    def from_crawler(cls, crawler, **kwargs):
        spider = super().from_crawler(crawler, **kwargs)
        spider.files = []
        crawler.signals.connect(spider.robots_parsed, signals.robots_parsed)
        return spider

    def robots_parsed(self, robotparser, request, response):
        self.files.append((response.url, response.text, response.meta["is_robotstxt_request"]))
        for url in robotparser.sitemaps() if len(self.files) == 1 else ():
            self.crawler.engine.crawl(Request(urljoin(request.url, url)))


@pytest.mark.skipif(not hasattr(signals, "robots_parsed"), reason="the signal came in Scrapy 2.18")
@pytest.mark.parametrize(
    ("age", "answer", "sitemap"),
    [(HOUR, None, "/new.xml"), (HOUR, 503, "/old.xml"), (60, None, "/old.xml")],
)
@ensureDeferred
async def test_a_sitemap_spider_hears_of_the_file_in_force(site, sqlite_url, age, answer, sitemap):
    web = site(answer or f"{RULES}Sitemap: /new.xml")
    seed(sqlite_url, web.origin, (age, f"{RULES}Sitemap: /old.xml"))
    spider = await short_crawl([web.url("/listed.xml")], ReadsSitemaps, RFC9309_STORE=sqlite_url)
    assert sorted(web.pages) == ["/listed.xml", sitemap]
    assert spider.files == [(web.url("/robots.txt"), f"{RULES}Sitemap: {sitemap}", True)]


def test_the_parser_alone_gives_the_sitemaps():
    parser = Rfc9309RobotParser.from_crawler(None, b"Sitemap: /a.xml\r\nsitemap: /b.xml # news")
    assert parser.sitemaps() == ["/a.xml", "/b.xml"]


class ReadsNewMeta(HTTP11DownloadHandler):
    """Shows the site what 2.20 reads in a request's meta."""

    async def download_request(self, request):
        request.headers["X-Handler"] = request.meta.get("download_handler")
        request.headers.update(request.meta.get("proxy_headers", {}))
        return await super().download_request(request)


@ensureDeferred
async def test_the_fetch_takes_the_pages_named_handler_and_proxy_headers(site):
    proxy = site(RULES)
    meta = {"proxy": proxy.origin, "proxy_headers": {"X-Country": "no"}, "download_handler": "http"}
    page = Request("http://shop.example/", meta=meta)
    await short_crawl([page], DOWNLOAD_HANDLERS={"http": ReadsNewMeta})
    received = [(hit.headers["X-Handler"], hit.headers["X-Country"]) for hit in proxy.hits]
    assert received == [("http", "no")] * 2


@ensureDeferred
async def test_the_users_limit_on_connections_holds_for_robots_txt(site):
    running, at_once = [], []

    def slow(handler):
        running.append(handler)
        at_once.append(len(running))
        time.sleep(0.1)
        running.remove(handler)
        respond(handler, RULES)

    plan = [site(slow).url() for _ in range(8)]
    spider = await short_crawl(plan, CONCURRENT_CONNECTIONS_PER_HANDLER=2)
    assert (len(spider.responses), max(at_once)) == (8, 2)
