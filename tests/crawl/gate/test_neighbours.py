import subprocess
from contextlib import suppress

import pytest
import scrapy
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler
from scrapy.spiders import SitemapSpider
from twisted.internet.defer import Deferred, gatherResults

from scrapy_rfc9309 import RobotsDisallowed, RobotsUnreachable
from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.stores import open_store
from tests.support.crawls import (
    RULES,
    Recorder,
    crawl,
    scrapy_command,
    seed,
    short_crawl,
)
from tests.support.middlewares import WithCrawler
from tests.support.web import in_turn, redirect, reply

CACHE = {"HTTPCACHE_ENABLED": True}
REPLAY = {**CACHE, "HTTPCACHE_IGNORE_MISSING": True}


@ensureDeferred
async def test_the_http_cache_does_not_pin_a_503(site):
    web = site(in_turn(503, RULES))
    await crawl([web.url()], RFC9309_RETRY_DELAY=0.1, **CACHE)
    assert web.pages == ["/page"]


@ensureDeferred
async def test_cache_hits_are_not_paced(site):
    web = site(RULES)
    await crawl(web.urls(5), **CACHE)
    web.robots = "User-agent: *\nCrawl-delay: 60"
    spider = await crawl(web.urls(6), **CACHE)
    assert (len(spider.responses), len(web.pages)) == (6, 6)


@pytest.mark.parametrize("copy", [True, False])
@ensureDeferred
async def test_offline_replay_uses_a_copy_of_any_age_or_allows(site, sqlite_url, copy):
    web = site()
    await crawl([web.url("/open"), web.url("/private")], **CACHE)
    web.hits.clear()
    seed(sqlite_url, web.origin, *[(50 * DAY, RULES)] * copy)
    plan = [web.url(path) for path in ("/open", "/private", "/never-cached")]
    spider = await crawl(plan, RFC9309_STORE=sqlite_url, **REPLAY)
    assert web.hits == []
    assert (len(spider.responses), spider.errors.count(RobotsDisallowed)) == (2 - copy, copy)


@pytest.mark.parametrize("how", ["dont_cache", "stale"])
@ensureDeferred
async def test_in_a_replay_what_would_reach_the_site_is_still_checked(site, how):
    web = site(page=reply(headers={"Cache-Control": "max-age=0", "ETag": "1"}))
    policy = {"HTTPCACHE_POLICY": "scrapy.extensions.httpcache.RFC2616Policy"}
    await crawl([web.url("/private")], RFC9309_STORE="memory://", **CACHE, **policy)
    web.robots = RULES
    plan = [Request(web.url("/private"), meta={how: True})]
    assert (await crawl(plan, **REPLAY, **policy)).errors == [RobotsDisallowed]
    assert len(web.pages) == 1


@ensureDeferred
async def test_offsite_stops_pages_but_not_a_redirected_robots_txt(site):
    class OnSite(Recorder):
        allowed_domains = ["127.0.0.1"]

    proxy = site(RULES, {"http://127.0.0.1/robots.txt": redirect("http://cdn.example/robots.txt")})
    urls = ["http://127.0.0.1/private", "http://127.0.0.1/open", "http://off.example/"]
    await crawl([Request(url, meta={"proxy": proxy.origin}) for url in urls], OnSite)
    assert [hit.path for hit in proxy.hits] == [
        "http://127.0.0.1/robots.txt",
        "http://cdn.example/robots.txt",
        "http://127.0.0.1/open",
    ]


@pytest.mark.slow
@ensureDeferred
async def test_scrapys_retries_apply_to_pages_and_not_to_robots_txt(site):
    down, flaky = site(503), site(RULES, {"/page": in_turn(503, 200)})
    spider = await crawl([down.url(), flaky.url()], RFC9309_HOLD_TIMEOUT=0)
    assert (len(down.hits), flaky.pages) == (1, ["/page", "/page"])
    assert spider.errors == [RobotsUnreachable]


@ensureDeferred
async def test_a_retry_of_a_held_origin_goes_through_the_proxy_with_its_credentials(site):
    proxy = site(in_turn(407, RULES))
    meta = {"proxy": proxy.origin.replace("//", "//jo:secret@")}
    await crawl([Request("http://a.example/", meta=meta)], RFC9309_RETRY_DELAY=0.1)
    assert [hit.headers["Proxy-Authorization"] for hit in proxy.hits] == ["Basic am86c2VjcmV0"] * 3


class FollowingHandler(HTTP11DownloadHandler):
    """Follows redirects out of the middlewares' sight, as a browser does."""

    async def download_request(self, request):
        response = await super().download_request(request)
        if location := response.headers.get("Location"):
            return await self.download_request(request.replace(url=location.decode()))
        return response


@ensureDeferred
async def test_a_page_that_a_handler_was_redirected_to_is_checked_afterwards(site):
    other = site(in_turn(503, RULES))
    web = site(routes={path: redirect(other.url(path)) for path in ("/open", "/private")})
    plan = [web.url("/open#top"), web.url("/private")]
    spider = await crawl(
        plan, DOWNLOAD_HANDLERS={"http": FollowingHandler}, RFC9309_RETRY_DELAY=0.1
    )
    assert [response.url for response in spider.responses] == [other.url("/open")]
    assert [decision.url for decision in spider.decisions] == [other.url("/private")]


@ensureDeferred
async def test_files_pipeline_keeps_the_delay_and_blocks_no_other_origin(site, tmp_path):
    media = site(in_turn(503, RULES + "Crawl-delay: 0.05"))
    other = site(routes={"/start": redirect("/next", 302)}, robots=reply(404, delay=0.5))
    item = {"file_urls": [*media.urls(60), media.url("/private")]}
    await crawl(
        [item, *media.urls(3, "/html"), other.url("/start")],
        ITEM_PIPELINES={"scrapy.pipelines.files.FilesPipeline": 1},
        FILES_STORE=str(tmp_path / "files"),
        RFC9309_RETRY_DELAY=0.1,
    )
    assert (len(item["files"]), len(media.pages)) == (60, 63)
    assert min(media.gaps) >= 0.05
    assert other.page_hits[1].at < media.page_hits[40].at


@ensureDeferred
async def test_a_sitemap_spider_reads_robots_txt_and_obeys_it(site):
    web = site()
    web.robots = f"{RULES}Sitemap: {web.url('/map.xml')}"
    entries = "".join(f"<url><loc>{web.url(path)}</loc></url>" for path in ("/open", "/private"))
    web.routes["/map.xml"] = f"<urlset>{entries}</urlset>"

    class Mapped(SitemapSpider):
        name = "mapped"
        sitemap_urls = [web.url("/robots.txt")]

        def parse(self, response):
            pass

    await crawl([], Mapped)
    assert web.pages == ["/map.xml", "/open"]


@pytest.mark.slow
@pytest.mark.parametrize("command", [["fetch"], ["shell", "-c", "response.text"]])
def test_fetch_and_shell_obey_and_never_hold(site, sqlite_url, command):
    def run(url):
        full = scrapy_command(*command, url, RFC9309_STORE=sqlite_url)
        return subprocess.run(full, capture_output=True, text=True, timeout=60)

    web, down = site(reply(200, RULES, delay=1.2), page="the page"), site(503)
    assert run(web.url()).stdout == "the page\n"
    assert 'line 2 "Disallow: /private"' in run(web.url("/private")).stderr
    assert "robots.txt is unreachable (HTTP 503)" in run(down.url()).stderr
    assert [hit.path for hit in web.hits + down.hits] == ["/robots.txt", "/page", "/robots.txt"]
    assert len(list(open_store(sqlite_url).skips())) == 2
    busy = site(RULES, page=reply(429, "slow down", {"Retry-After": 300}))
    assert run(busy.url()).stdout == "slow down\n"


@ensureDeferred
async def test_two_spiders_in_one_process_share_a_fetch_for_each_crawler(site, sqlite_url):
    web = site(reply(200, "User-agent: owlbot\nDisallow: /", delay=0.3))
    owl, quill, _ = await gatherResults(
        Deferred.fromCoroutine(crawl([web.url()], USER_AGENT=agent, RFC9309_STORE=sqlite_url))
        for agent in ("owlbot", "quillbot", "quillbot/2")
    )
    assert (owl.errors, quill.errors) == ([RobotsDisallowed], [])
    assert (len(web.fetches), web.pages) == (2, ["/page"] * 2)


def test_two_processes_share_one_new_sqlite_file(site, worker, sqlite_url):
    sites = [site(reply(200, RULES, delay=0.2)) for _ in range(10)]
    workers = [
        worker([web.url(f"/private{n}") for web in sites], RFC9309_STORE=sqlite_url)
        for n in range(2)
    ]
    assert all("robotstxt/store/error_count" not in run.finish().stats for run in workers)
    assert [len(web.hits) for web in sites] == [1] * 10
    assert [(used.requests, used.skips) for used in open_store(sqlite_url).usage()] == [(0, 2)] * 10


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({}, id="asyncio"),
        pytest.param({"TWISTED_REACTOR": "twisted.internet.epollreactor.EPollReactor"}, id="epoll"),
        pytest.param({"TWISTED_REACTOR_ENABLED": False}, id="no reactor"),
    ],
)
def test_a_crawl_on_each_reactor_and_on_none(site, worker, sqlite_url, settings):
    if "TWISTED_REACTOR_ENABLED" in settings and scrapy.version_info < (2, 15):
        pytest.skip("this Scrapy needs a reactor")
    if "TWISTED_REACTOR" in settings:
        pytest.importorskip("twisted.internet.epollreactor")
    paced = site(in_turn(503, RULES + "Crawl-delay: 0.1"))
    huge, dead = site(reply(200, RULES + "#" * 10**6, delay=1.2)), site(503)
    urls = [*paced.urls(5), paced.url("/private"), huge.url(), huge.url("/private"), dead.url()]
    quick = {"RFC9309_RETRY_DELAY": 0.1, "RFC9309_HOLD_TIMEOUT": 1, "RFC9309_MAX_HELD": 4}
    run = worker(urls, RFC9309_STORE=sqlite_url, **quick, **settings).finish()
    assert (len(paced.pages), huge.pages, dead.pages) == (5, ["/page"], [])
    assert min(paced.gaps) >= 0.1
    errors = sorted(event["error"] for event in run.events("failure"))
    assert errors == ["RobotsDisallowed", "RobotsDisallowed", "RobotsUnreachable"]


class Reporting(WithCrawler):
    """Posts the crawl's result as the spider closes."""

    async def close_spider(self):
        with suppress(Exception):
            url = self.crawler.settings["REPORT_TO"]
            await self.crawler.engine.download_async(Request(url, method="POST"))


@pytest.mark.slow
@pytest.mark.parametrize("where", ["paced", "slow"])
@ensureDeferred
async def test_a_pipeline_can_download_as_a_finished_crawl_closes(site, where):
    web = site(RULES + "Crawl-delay: 5" * (where == "paced"))
    to = web if where == "paced" else site(reply(200, RULES, delay=4))
    await short_crawl([web.url()], ITEM_PIPELINES={Reporting: 1}, REPORT_TO=to.url("/done"))
    assert "/done" in to.pages


@pytest.mark.parametrize("store", ["sqlite:///store", "memory://"], ids=["a copy", "no copy"])
@ensureDeferred
async def test_a_full_http_cache_needs_no_fresh_robots_txt(site, store):
    web = site(RULES)
    settings = {"HTTPCACHE_ENABLED": True, "RFC9309_STORE": store, "RFC9309_TTL": 0.001}
    await crawl(web.urls(20), **settings)
    web.close()
    spider = await crawl([*web.urls(20), web.url("/new")], RFC9309_HOLD_TIMEOUT=0, **settings)
    assert len(spider.responses) == 20
    assert [(cause, one.url) for cause, one in spider.skips] == [("unreachable", web.url("/new"))]
