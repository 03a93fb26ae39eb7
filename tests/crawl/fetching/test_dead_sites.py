"""Dead and hanging sites cost little."""

import importlib.util
import signal

import pytest
import scrapy
from pytest_twisted import ensureDeferred
from scrapy import Request

from scrapy_rfc9309 import RobotsUnreachable
from scrapy_rfc9309.crawl import settings as config
from scrapy_rfc9309.origins.holding import HoldPolicy
from tests.support.crawls import ROOT, RULES, Recorder, crawl, until
from tests.support.web import free_port, hang, reply, wait_until

NO_REACTOR = {"TWISTED_REACTOR_ENABLED": False}
HTTPX = {
    "DOWNLOAD_HANDLERS": {"http": "scrapy.core.downloader.handlers._httpx.HttpxDownloadHandler"}
}
needs_no_reactor = pytest.mark.skipif(scrapy.version_info < (2, 15), reason="needs a reactor")
needs_httpx = pytest.mark.skipif(
    scrapy.version_info < (2, 15) or not any(map(importlib.util.find_spec, ("httpx", "httpx2"))),
    reason="no httpx handler",
)
POOLED = [
    pytest.param(NO_REACTOR, marks=needs_no_reactor, id="aiohttp"),
    pytest.param(HTTPX, marks=needs_httpx, id="httpx"),
]


@pytest.mark.slow
@pytest.mark.parametrize("settings", POOLED)
def test_a_handlers_pool_makes_no_origin_unreachable(site, worker, settings):
    def once_all_were_asked(handler):
        wait_until(lambda: all(web.fetches for web in sites))
        reply(200, RULES)(handler)

    sites = [site(once_all_were_asked) for _ in range(64)]
    run = worker([web.url() for web in sites], **settings).finish()
    assert [[hit.path for hit in web.hits] for web in sites] == [["/robots.txt", "/page"]] * 64
    assert "unreachable" not in run.log


@pytest.mark.slow
@pytest.mark.parametrize("settings", [pytest.param({}, id="HTTP/1.1"), *POOLED])
def test_300_hanging_origins_keep_no_new_one_waiting_and_no_close(site, worker, settings):
    hanging, healthy = [site(hang) for _ in range(300)], site(RULES)
    urls = [web.url() for web in hanging] + healthy.urls(20)
    run = worker(urls, RFC9309_FETCH_TIMEOUT=900, **settings)
    wait_until(lambda: len(healthy.pages) == 20 and all(web.fetches for web in hanging))
    run.process.send_signal(signal.SIGINT)
    run.process.wait(60)
    assert run.finish().stats["robotstxt/skipped_at_close"] == 300


@pytest.mark.slow
def test_hanging_origins_stay_within_the_limit_on_open_files(site, worker):
    hanging, healthy = [site(hang) for _ in range(260)], site(RULES)
    urls = [web.url() for web in hanging] + healthy.urls(20)
    run = worker(urls, RFC9309_FETCH_TIMEOUT=4, CONCURRENT_REQUESTS=64, open_files=320)
    wait_until(lambda: len(healthy.pages) == 20 and all(web.fetches for web in hanging))
    assert f"{healthy.origin}/robots.txt is unreachable" not in run.log
    assert "Too many open files" not in run.log


@ensureDeferred
async def test_a_refusing_origin_is_given_up_long_before_one_that_answers_503(site, monkeypatch):
    monkeypatch.setattr(config, "HoldPolicy", lambda: HoldPolicy(dead_timeout=0.3))
    dead, down = f"http://127.0.0.1:{free_port()}/", site(503)

    class Both(Recorder):
        async def start(self):
            yield self.prepared(down.url())
            yield self.prepared(dead)
            await until(lambda: self.failures and down.fetches)
            self.close_crawl()

    spider = await crawl([], Both)
    assert spider.errors == [RobotsUnreachable]
    assert [(cause, decision.url) for cause, decision in spider.skips] == [
        ("unreachable", dead),
        ("closed", down.url()),
    ]


@pytest.mark.parametrize("robots", ["User-agent: *\nCrawl-delay: 60", hang, 503])
@ensureDeferred
async def test_waiting_media_requests_do_not_keep_a_closing_crawl_open(site, robots):
    web, errors = site(robots), []

    class Media(Recorder):
        async def start(self):
            for url in web.urls(12):
                yield Request("data:,", dont_filter=True, cb_kwargs={"url": url})
            await until(lambda: self.stats.get("robotstxt/waiting", 0) + len(web.pages) == 12)
            self.close_crawl()

        async def parse(self, response, url):
            try:
                await self.crawler.engine.download_async(Request(url))
            except scrapy.exceptions.IgnoreRequest as error:
                errors.append(error)

    spider = await crawl([], Media, RFC9309_FETCH_TIMEOUT=900)
    assert len(errors) == len(spider.skips) == 12 - len(web.pages) >= 11


def test_silent_name_servers_keep_no_new_origin_waiting(site, worker, tmp_path):
    web = site(RULES)
    hosts = [*(f"{n}.silent.test" for n in range(40)), "healthy.test"]
    run = worker(
        [f"http://{host}:{web.server_address[1]}/page" for host in hosts],
        EXTENSIONS={"tests.support.resolver.SilentNameServers": 0},
        env={"PYTHONPATH": str(ROOT)},
    )
    wait_until(lambda: web.pages)
    (tmp_path / "answer").touch()
    assert len(run.finish().events("page")) == 41
