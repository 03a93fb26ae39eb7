"""What the project's middlewares and the duplicate filter make of a page changes no verdict."""

from pathlib import Path
from urllib.parse import quote

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import HtmlResponse

from scrapy_rfc9309.origins.machine import Origin
from scrapy_rfc9309.origins.messages import Recovered
from scrapy_rfc9309.runs import run_faults
from tests.crawl.recording.test_failures import ONE_BY_ONE, Ledger, Persistent
from tests.support.crawls import FILES, RULES, Recorder, output_of
from tests.support.web import in_turn, redirect, reply, reset


@pytest.fixture
def ledger(sqlite_url):
    return Ledger(sqlite_url)


def using(middleware):
    return {"DOWNLOADER_MIDDLEWARES": {middleware: 543}}


def is_in_store(ledger, text):
    file = Path(ledger.url.removeprefix("sqlite:///"))
    parts = list(file.parent.glob(f"{file.name}*"))
    assert parts
    return any(text.encode() in part.read_bytes() for part in parts)


def our_meta(spider):
    return [key for page in spider.responses for key in page.meta if key.startswith("_rfc9309")]


class AddsKey:
    def process_request(self, request):
        if "key=" not in request.url and not request.url.endswith("/robots.txt"):
            return request.replace(url=f"{request.url}?key=SEKRET")
        return None


class AddsKeyInPlace:
    def process_request(self, request):
        if "key=" not in request.url and not request.url.endswith("/robots.txt"):
            request._set_url(f"{request.url}?key=SEKRET")


@pytest.mark.parametrize("middleware", [AddsKey, AddsKeyInPlace])
@ensureDeferred
async def test_a_key_that_a_middleware_adds_is_in_no_record(site, ledger, middleware):
    routes = {
        "/bad?key=SEKRET": 500,
        "/again?key=SEKRET": in_turn(400, "page"),
        "/old?key=SEKRET": redirect("/new?key=SEKRET"),
        "/new?key=SEKRET": 400,
    }
    web = site(RULES, routes)
    linked = Request(web.url("/bad"), headers={"Referer": web.url("/list?page=2&key=SEKRET")})
    plan = [linked, *map(web.url, ("/good", "/again", "/old"))]
    spider = await ledger.crawl(plan, Persistent, JOBDIR="job", **using(middleware))
    found = {url: skip.requested_url for url, skip in ledger.failures.items()}
    assert found == {web.url("/bad"): None, web.url("/new"): web.url("/old")}
    assert ledger.failures[web.url("/bad")].referer == web.url("/list?page=2")
    assert (ledger.run.missed, len(spider.responses), our_meta(spider)) == ({"failed": 2}, 2, [])
    assert not is_in_store(ledger, "SEKRET")
    assert "SEKRET" not in Path("job/rfc9309-losses.json").read_text()


@pytest.mark.parametrize(
    ("status", "settings", "word"),
    [
        (500, {}, "Failed"),
        (429, {"RFC9309_MAX_BACKOFF": 1, "RFC9309_HOLD_TIMEOUT": 0.1}, "HTTP 429"),
    ],
)
@ensureDeferred
async def test_a_page_that_goes_through_a_service_is_lost_under_its_own_url(
    site, ledger, status, settings, word
):
    web, service = site(RULES), site(RULES, page=reply(status, headers={"Retry-After": "60"}))

    class ThroughService:
        def process_request(self, request):
            if request.url.startswith(web.url("/page")):
                return request.replace(url=service.url(f"/?key=SEKRET&url={quote(request.url)}"))
            return None

    await ledger.crawl(web.urls(3), **using(ThroughService), **settings)
    assert ledger.run.missed.total() == 3
    assert word in output_of("why", web.url("/page2"), "--store", ledger.url)
    assert not is_in_store(ledger, "SEKRET")


class Ignores:
    def process_response(self, request, response):
        if response.status >= 400:
            raise IgnoreRequest
        return response


class Blanks:
    def process_response(self, request, response):
        return response.replace(status=200, body=b"") if response.status >= 400 else response

    def process_exception(self, request, exception):
        return HtmlResponse(request.url, body=b"", request=request)


class Copies:
    def process_response(self, request, response):
        return request.copy() if response.status >= 400 else response


class DropsRetries:
    def process_request(self, request):
        if request.meta.get("retry_times"):
            raise IgnoreRequest


class LogsIn:
    def process_response(self, request, response):
        if response.status >= 400:
            return Request(response.urljoin("/login"), callback=lambda response: None)
        return response


@pytest.mark.parametrize(
    ("middleware", "answer", "words"),
    [
        (Ignores, 500, "HTTP 500"),
        (Ignores, 404, None),
        (Blanks, 500, "HTTP 500"),
        (Blanks, reset, "no response"),
        (Copies, 400, "HTTP 400"),
        (DropsRetries, 500, "HTTP 500"),
        (LogsIn, 400, "HTTP 400"),
    ],
)
@ensureDeferred
async def test_the_sites_last_answer_counts(site, ledger, middleware, answer, words):
    web = site(RULES, {"/bad": answer})
    await ledger.crawl([web.url(), web.url("/bad")], **using(middleware))
    found = {url: skip.decision.answer for url, skip in ledger.failures.items()}
    assert found == ({web.url("/bad"): words} if words else {})
    assert ledger.run.is_complete == (not words)


@pytest.mark.parametrize(("body", "is_got"), [(b"page", True), (b"", False)])
@ensureDeferred
async def test_only_a_real_page_makes_up_for_a_failure(site, ledger, monkeypatch, body, is_got):
    class ByAnotherRoute:
        def process_response(self, request, response):
            return response.replace(status=200, body=body) if response.status == 500 else response

    events, receive = [], Origin.receive
    monkeypatch.setattr(
        Origin, "receive", lambda self, *given: events.append(given[0]) or receive(self, *given)
    )
    settings = {"RETRY_ENABLED": False, "RFC9309_MAX_BACKOFF": 1, **using(ByAnotherRoute)}
    await ledger.crawl([site(RULES, page=500).url()], **settings)
    is_recovered = any(isinstance(event, Recovered) for event in events)
    assert (ledger.run.is_complete, is_recovered) == (is_got, is_got)


@ensureDeferred
async def test_a_stale_copy_in_the_http_cache_is_a_page(site, ledger):
    web = site(RULES, page=in_turn(reply(200, "", {"Cache-Control": "max-age=0"}), 500))
    cache = {
        "HTTPCACHE_ENABLED": True,
        "HTTPCACHE_POLICY": "scrapy.extensions.httpcache.RFC2616Policy",
        "HTTPCACHE_ALWAYS_STORE": True,
    }
    for _ in range(2):
        await ledger.crawl([web.url()], **cache)
    assert (len(web.pages), ledger.run.pages, ledger.run.is_complete) == (2, 1, True)


@pytest.mark.parametrize("settings", [{}, ONE_BY_ONE])
@pytest.mark.parametrize(
    ("end", "missed"),
    [(403, {"denied": 20}), (redirect("/500"), {"failed": 20}), (404, {}), ("page", {})],
)
@ensureDeferred
async def test_pages_that_redirect_to_one_url_share_its_end(site, ledger, settings, end, missed):
    web = site(RULES, {"/": "page", "/end": end, "/500": 500}, page=redirect("/end"))
    await ledger.crawl([Request(web.url("/"), priority=9), *web.urls(20)], **settings)
    assert (web.pages.count("/end"), ledger.run.missed) == (1, missed)
    assert ("Failed" in output_of("why", web.url("/page7"), "--store", ledger.url)) == bool(missed)


@ensureDeferred
async def test_a_redirect_back_to_the_page_that_is_dropped_loses_it(site, ledger):
    web = site(RULES, {"/a": redirect("/a")})
    await ledger.crawl([web.url(), web.url("/a")])
    assert list(ledger.failures) == [web.url("/a")]


@ensureDeferred
async def test_one_denied_file_or_link_is_no_ban_and_files_are_no_pages(site, ledger, caplog):
    web, images, other = site(RULES), site(RULES, {"/page0": 403}), site(RULES, page=403)
    await ledger.crawl([web.url(), other.url(), {"file_urls": images.urls(3)}], **FILES)
    caplog.clear()  # Scrapy logs a traceback for each file that fails
    run = ledger.run  # the item comes from a data: page
    assert (run.pages, run.files, run.failed, run.is_complete) == (2, 2, 2, True)


@ensureDeferred
async def test_lost_files_are_counted_apart_over_a_whole_job(site, ledger, caplog):
    web = site(RULES, {"/page0": 400, "/bad": 400})
    await ledger.crawl([web.url("/bad"), {"file_urls": web.urls(3)}], JOBDIR="job", **FILES)
    caplog.clear()
    await ledger.crawl([web.url("/more")], JOBDIR="job")
    assert (ledger.run.missed, ledger.run.files, ledger.run.files_missed) == ({"failed": 2}, 2, 1)


@pytest.mark.parametrize("is_scheduling", [True, False])
@ensureDeferred
async def test_a_direct_download_is_a_page_only_if_none_is_scheduled(site, ledger, is_scheduling):
    web = site(RULES, {"/gone": 404})

    class Direct(Recorder):
        async def start(self):
            await self.crawler.engine.download_async(Request(web.url("/token")))
            if is_scheduling:
                yield Request(web.url("/gone"))

    await ledger.crawl([], Direct)
    assert run_faults(ledger.run) == (["It got no page at all"] if is_scheduling else [])


@ensureDeferred
async def test_a_spider_that_gives_up_with_nothing_queued_is_incomplete(site, ledger):
    class GivesUp(Recorder):
        def parse(self, response):
            raise CloseSpider("banned")

    await ledger.crawl([site(RULES).url()], GivesUp)
    assert run_faults(ledger.run) == ["Closed as banned"]
