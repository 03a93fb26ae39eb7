"""scrapy-zyte-api, with a loopback stand-in for the API."""

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request

from tests.support.answers import only_if
from tests.support.crawls import RULES, SETTINGS, crawl, fetch_once
from tests.support.services import VIA, zyte_api
from tests.support.web import free_port, redirect

pytest.importorskip("scrapy_zyte_api")

PLAIN = {"httpResponseBody": True, "httpResponseHeaders": True}
GERMANY = {"geolocation": "DE"}


@pytest.fixture
def calls():
    return []


@pytest.fixture
def zyte(site, calls, monkeypatch):
    monkeypatch.delitem(SETTINGS, "USER_AGENT")  # Zyte warns of any but the default
    return {
        "ADDONS": {**SETTINGS["ADDONS"], "scrapy_zyte_api.Addon": 500},
        "ZYTE_API_KEY": "for-the-stand-in",
        "ZYTE_API_URL": site(page=zyte_api(calls)).url("/"),
    }


@pytest.fixture
def web(site):
    return site(only_if(lambda headers: headers[VIA], RULES, 403))


def plan(web, meta):
    return [Request(web.url(path), meta=meta) for path in ("/open", "/private")]


@pytest.mark.parametrize(
    ("settings", "meta", "route"),
    [
        ({}, {}, {}),
        ({"ZYTE_API_AUTOMAP_PARAMS": {"browserHtml": True, **GERMANY}}, {}, GERMANY),
        ({"ZYTE_API_AUTOMAP_PARAMS": {"product": True}}, {"zyte_api_automap": GERMANY}, GERMANY),
        ({"ZYTE_API_TRANSPARENT_MODE": False}, {"zyte_api_automap": True}, {}),
        ({"ZYTE_API_TRANSPARENT_MODE": False}, {"zyte_api": {"product": True, **GERMANY}}, GERMANY),
    ],
)
@ensureDeferred
async def test_the_fetch_asks_for_a_plain_body_by_the_pages_route(
    web, zyte, calls, caplog, settings, meta, route
):
    await crawl(plan(web, meta), **zyte, **settings)
    assert web.pages == ["/open"]
    assert calls[0] == {"url": web.url("/robots.txt"), **PLAIN, **route}
    assert [r.getMessage() for r in caplog.records if r.levelname == "WARNING"] == []


@ensureDeferred
async def test_a_page_that_avoids_zyte_has_its_file_fetched_without_it(site, zyte, calls):
    web = site(RULES)
    await crawl(plan(web, {"zyte_api_automap": False}), **zyte)
    assert (web.pages, calls) == (["/open"], [])


class AllRendered:
    def process_request(self, request):
        request.meta["zyte_api_automap"] = {"browserHtml": True}


@ensureDeferred
async def test_a_file_that_comes_as_browser_html_is_read_as_it_was_sent(web, zyte, calls):
    _, body = await fetch_once(web.url(), **zyte, DOWNLOADER_MIDDLEWARES={AllRendered: 500})
    assert calls[0]["browserHtml"]
    assert body == RULES.encode()


@ensureDeferred
async def test_a_redirect_that_zyte_followed_to_a_forbidden_page_is_discarded(site, zyte):
    web = site(RULES, {"/open": redirect("/private")})
    spider = await crawl([web.url("/open")], **zyte)
    assert web.pages == ["/open", "/private"]
    assert (spider.responses, len(spider.failures)) == ([], 1)


@ensureDeferred
async def test_an_api_that_refuses_the_connection_is_not_the_sites_fault(web, zyte):
    from tenacity import AsyncRetrying, stop_after_attempt

    zyte["ZYTE_API_URL"] = f"http://127.0.0.1:{free_port()}/"
    once = {"zyte_api_retry_policy": AsyncRetrying(stop=stop_after_attempt(1), reraise=True)}
    settings = {**zyte, "RFC9309_FETCH_META": "zyte_api_retry_policy"}
    fetch, _ = await fetch_once(Request(web.url(), meta=once), **settings)
    assert fetch.trouble == "proxy"
