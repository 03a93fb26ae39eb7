"""Browsers and fetch services get a signature only if it verifies and reaches no other site."""

import json
from urllib.parse import urlencode

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request

from tests.support.chromium import QUIET_FLAGS, find_chromium
from tests.support.crawls import SETTINGS, crawl
from tests.support.services import splash, url_in_query, zyte_api
from tests.support.signing import (
    assert_all_verify,
    is_unsigned,
    signing_settings,
    warnings_of_signing,
)
from tests.support.web import in_turn, redirect


@pytest.fixture
def signing(tmp_path):
    return signing_settings(tmp_path)


@pytest.fixture
def other(site):
    return site()


@pytest.fixture
def web(site, other):
    return site(page=redirect(other.url("/there")))


def plan(web, **meta):
    return [Request(url, meta=meta, dont_filter=True) for url in web.urls(2)]


def assert_pages_unsigned(caplog, reason, *sites):
    assert all(web.page_hits for web in sites)
    assert not any("Signature" in hit.headers for web in sites for hit in web.page_hits)
    [warning] = warnings_of_signing(caplog)
    assert reason in warning


@pytest.mark.parametrize("follows", [False, True])
@ensureDeferred
async def test_curl_is_signed_unless_it_follows_redirects(web, other, signing, caplog, follows):
    pytest.importorskip("scrapy_impersonate")
    handlers = {"http": "scrapy_impersonate.ImpersonateDownloadHandler"}
    requests = plan(web, impersonate="chrome", impersonate_args={"allow_redirects": follows})
    await crawl(requests, **signing, DOWNLOAD_HANDLERS=handlers)
    assert other.pages == ["/there"] * 2
    if follows:
        assert_pages_unsigned(caplog, "allow_redirects", web, other)
    else:
        assert_all_verify(signing, web, other)


@ensureDeferred
async def test_a_browser_gets_no_signature(web, other, signing, caplog):
    pytest.importorskip("scrapy_playwright")
    await crawl(
        plan(web, playwright=True),
        **signing,
        DOWNLOAD_HANDLERS={"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"},
        PLAYWRIGHT_LAUNCH_OPTIONS={"executable_path": find_chromium(), "args": QUIET_FLAGS},
    )
    assert_pages_unsigned(caplog, "a browser", web, other)


@ensureDeferred
async def test_zyte_api_gets_no_signature_and_what_avoids_it_does(site, web, signing, caplog):
    pytest.importorskip("scrapy_zyte_api")
    calls, direct = [], site()
    await crawl(
        plan(web) + plan(direct, zyte_api_automap=False),
        **signing,
        ADDONS={**SETTINGS["ADDONS"], "scrapy_zyte_api.Addon": 500},
        ZYTE_API_KEY="for-the-stand-in",
        ZYTE_API_URL=site(page=zyte_api(calls)).url("/"),
    )
    assert_pages_unsigned(caplog, "Zyte API", web)
    assert "signature" not in repr(calls).lower()
    assert_all_verify(signing, direct)


async def crawl_rewritten(web, target, rewrite, signing):
    class Rewriter:
        def process_request(self, request):
            return None if request.url.startswith(f"{target.origin}/") else rewrite(request)

    await crawl(
        plan(web),
        **signing,
        DOWNLOADER_MIDDLEWARES={Rewriter: 543},
        RFC9309_SITES={target.origin: {"obey": False}},
    )


@pytest.mark.parametrize("answer", [url_in_query, splash])
@ensureDeferred
async def test_a_fetch_service_gets_no_signature(site, web, signing, caplog, answer):
    fail_once = in_turn(500, answer)
    service = site(page=lambda handler: (fail_once if web.page_hits else answer)(handler))

    def rewrite(request):
        if answer is splash:
            body = json.dumps({"url": request.url})
            return request.replace(url=service.url("/render.html"), method="POST", body=body)
        return request.replace(url=service.url(f"/?{urlencode({'url': request.url})}"))

    await crawl_rewritten(web, service, rewrite, signing)
    assert_pages_unsigned(caplog, "a fetch service", web)
    assert is_unsigned(service)


@ensureDeferred
async def test_a_request_that_is_moved_to_a_mirror_is_signed_for_it(web, other, signing):
    def rewrite(request):
        return request.replace(url=request.url.replace(web.origin, other.origin))

    await crawl_rewritten(web, other, rewrite, signing)
    assert len(other.pages) == 2
    assert_all_verify(signing, other)
