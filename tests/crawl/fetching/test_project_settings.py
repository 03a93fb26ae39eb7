"""The fetch follows the project's settings."""

import asyncio
import socket
import subprocess
import time
from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.settings import Settings

from scrapy_rfc9309.crawl.fetching.limits import registered_domain
from scrapy_rfc9309.crawl.settings import Config
from tests.support.answers import only_if
from tests.support.crawls import RULES, Recorder, fetch_once, output_of, scrapy_command, short_crawl
from tests.support.web import free_port, in_turn, redirect, reply, reset, respond


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [
        ({}, 30),
        ({"DOWNLOAD_TIMEOUT": 5}, 30),
        ({"DOWNLOAD_TIMEOUT": "120"}, 120),
        ({"DOWNLOAD_TIMEOUT": 600, "RFC9309_FETCH_TIMEOUT": 10}, 10),
    ],
)
def test_a_raised_download_timeout_counts(settings, seconds):
    assert Config.from_settings(Settings(settings)).fetch_timeout == seconds


@pytest.mark.parametrize(("is_strict", "text"), [(True, ""), (False, RULES)])
@ensureDeferred
async def test_a_project_may_accept_a_body_that_is_cut_short(site, is_strict, text):
    def cut_short(handler):
        reply(200, RULES, {"Content-Length": 500})(handler)
        handler.close_connection = True

    fetch, body = await fetch_once(site(cut_short).url(), DOWNLOAD_FAIL_ON_DATALOSS=is_strict)
    assert (fetch.good, body.decode()) == (not is_strict, text)


@ensureDeferred
async def test_the_pages_host_header_goes_to_its_origin_only(site):
    other = site(RULES)
    web = site(redirect(other.url("/robots.txt")))
    await fetch_once(Request(web.url(), headers={"Host": "shop.example"}))
    assert web.fetches[0].headers["Host"] == "shop.example"
    assert other.fetches[0].headers["Host"] == other.origin.removeprefix("http://")


@pytest.mark.parametrize(
    ("status", "settings"), [(403, {}), (503, {}), (403, {"RETRY_HTTP_CODES": [403]})]
)
@ensureDeferred
async def test_a_retry_carries_the_cookie_that_the_site_has_just_set(site, status, settings):
    ask = reply(status, headers={"Set-Cookie": "seen=1"})
    web = site(only_if(lambda headers: headers["Cookie"] == "seen=1", RULES, ask))
    await short_crawl([web.url("/open"), web.url("/private")], **settings)
    assert [hit.path for hit in web.hits] == ["/robots.txt", "/robots.txt", "/open"]


@ensureDeferred
async def test_a_new_cookie_replaces_the_last_tries(site):
    web = site(in_turn(*(reply(403, headers={"Set-Cookie": f"n={n}"}) for n in range(3))))
    await fetch_once(web.url(), RETRY_HTTP_CODES=[403])
    assert [hit.headers["Cookie"] for hit in web.hits] == [None, "n=0", "n=1"]


@pytest.mark.parametrize(("answer", "lost"), [(503, 2), (reset, 2), (404, 2), (403, 6)])
@ensureDeferred
async def test_one_attempt_costs_a_rotating_pool_few_proxies(site, answer, lost):
    alive = [site(answer).origin for _ in range(20)]

    class Rotates:
        """As scrapy-rotating-proxies, it takes any error for a ban, and ignores `dont_retry`."""

        def process_request(self, request):
            request.meta["proxy"] = alive[0]

        def process_response(self, request, response):
            return self.process_exception(request, None)

        def process_exception(self, request, exception):
            if isinstance(exception, IgnoreRequest):
                return None
            alive.remove(request.meta["proxy"])
            return request.copy()

    await fetch_once("http://shop.example/", DOWNLOADER_MIDDLEWARES={Rotates: 610})
    assert len(alive) == 20 - lost


@ensureDeferred
async def test_one_registered_domain_gets_concurrent_requests_fetches_at_once(site):
    running, at_once = [], []

    def slow(handler):
        if ".shop.example" in handler.path:
            running.append(handler)
            at_once.append(len(running))
            time.sleep(0.2)
            running.remove(handler)
        respond(handler, RULES)

    proxy = site(slow)
    hosts = [*(f"n{number}.shop.example" for number in range(24)), "other.example"]
    pages = [Request(f"http://{host}/", meta={"proxy": proxy.origin}) for host in hosts]

    class AllAtOnce(Recorder):
        async def start(self):
            await asyncio.gather(*map(self.crawler.engine.download_async, pages))
            return
            yield

    await short_crawl([], AllAtOnce, CONCURRENT_REQUESTS=4)
    assert (len(proxy.pages), max(at_once)) == (25, 4)
    assert "http://other.example/" in proxy.pages[:16]


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("a.b.shop.co.uk", "shop.co.uk"),
        ("www.shop.com.:8080", "shop.com"),
        ("jo.github.io", "jo.github.io"),
        ("a.shop.internal", "shop.internal"),
        ("localhost", None),
        ("192.0.2.1", None),
        ("[::ffff:192.0.2.1]", None),
    ],
)
def test_the_registered_domain_needs_no_network(monkeypatch, host, domain):
    monkeypatch.delattr(socket, "getaddrinfo")
    assert registered_domain(f"http://{host}/robots.txt") == domain


SPIDER = '''
import scrapy

class Shop(scrapy.Spider):
    name = "shop"

    def parse(self, response):
        """
        @url {url}
        @returns items 0
        """
'''


@pytest.mark.slow
@pytest.mark.parametrize("command", ["check", "parse"])
def test_check_and_parse_do_not_wait_for_a_site_that_is_down_and_record_no_run(site, command):
    web = site(503)
    Path("scrapy.cfg").write_text("[settings]\ndefault = shop_settings\n")
    Path("shop_settings.py").write_text('SPIDER_MODULES = ["shop_spider"]')
    Path("shop_spider.py").write_text(SPIDER.format(url=web.url()))
    arguments = ["check"] if command == "check" else ["parse", "--spider=shop", web.url()]
    subprocess.run(scrapy_command(*arguments), capture_output=True, timeout=60)
    assert [hit.path for hit in web.hits] == ["/robots.txt"]
    assert "shop" not in output_of("status")


@pytest.mark.slow
@pytest.mark.parametrize("answers_503", [False, True])
def test_origins_that_are_down_leave_open_files_for_healthy_ones(site, worker, answers_503):
    healthy, port = site(RULES), free_port()
    down = [f"http://127.0.{1 + n // 200}.{1 + n % 200}:{port}/" for n in range(320)]
    if answers_503:
        down = [site(503).url() for _ in down]
    run = worker([*down, *healthy.urls(200)], open_files=256, RFC9309_HOLD_TIMEOUT=2).finish()
    assert len(healthy.pages) == 200
    assert "Too many open files" not in run.log
