"""scrapy-playwright, with a real Chromium."""

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request

from scrapy_rfc9309 import RobotsDisallowed
from tests.support.chromium import QUIET_FLAGS, find_chromium
from tests.support.crawls import RULES, crawl, fetch_once
from tests.support.web import redirect, reply

pytest.importorskip("scrapy_playwright")
pytestmark = pytest.mark.slow

HTML = {"Content-Type": "text/html"}
MOVES_ON = "<p id=shop>shop</p><script>history.replaceState(null, '', '/private')</script>"
TEXT = {"Content-Type": "text/plain"}


@pytest.fixture
def browser():
    handler = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"
    return {
        "DOWNLOAD_HANDLERS": {"http": handler, "https": handler},
        "PLAYWRIGHT_LAUNCH_OPTIONS": {"executable_path": find_chromium(), "args": QUIET_FLAGS},
    }


class AllInTheBrowser:
    def process_request(self, request):
        from scrapy_playwright.page import PageMethod

        waits = [PageMethod("wait_for_selector", "#shop")]
        request.meta.update(playwright=True, playwright_page_methods=waits)


def script(code):
    return reply(200, f"<p id=shop>shop</p><script>{code}</script>", HTML)


def pages(web):
    return sorted(path for path in web.pages if path != "/favicon.ico")


@ensureDeferred
async def test_pages_are_checked_and_what_they_load_is_not(site, browser):
    web = site(RULES, page=reply(200, '<img src="/private/logo.png">', HTML))
    plan = [Request(web.url(path), meta={"playwright": True}) for path in ("/open", "/private")]
    spider = await crawl(plan, **browser)
    assert pages(web) == ["/open", "/private/logo.png"]
    assert spider.errors == [RobotsDisallowed]
    assert spider.stats["playwright/page_count"] == 1  # robots.txt needed no browser


@ensureDeferred
async def test_a_file_that_comes_through_the_browser_is_read_as_it_was_sent(site, browser):
    rules = RULES + "Disallow: /a?b&c=<d>\nDisallow: /café\n"
    web = site(redirect("/rules"), {"/rules": reply(200, rules, TEXT)})
    settings = {**browser, "DOWNLOADER_MIDDLEWARES": {AllInTheBrowser: 500}}
    fetch, body = await fetch_once(web.url(), **settings)
    assert body.decode() == rules
    assert fetch.redirected_to == web.url("/rules")


@ensureDeferred
async def test_the_fetch_can_borrow_the_browser(site, browser):
    web = site(reply(200, RULES, TEXT), page=script(""))
    plan = [Request(web.url(path), meta={"playwright": True}) for path in ("/open", "/private")]
    spider = await crawl(plan, **browser, RFC9309_FETCH_META=["playwright"])
    assert pages(web) == ["/open"]
    assert spider.stats["playwright/page_count"] == 2


@ensureDeferred
async def test_answers_that_a_browser_cannot_show_mean_what_they_always_do(site, browser):
    open_sites = [site(answer, page=script("")) for answer in (404, 204, redirect("/robots.txt"))]
    ruled = site(reply(200, RULES, {"Content-Type": "application/octet-stream"}), page=script(""))
    down = site(503)
    await crawl(
        [web.url("/private") for web in (*open_sites, ruled, down)] + [ruled.url("/open")],
        **browser,
        DOWNLOADER_MIDDLEWARES={AllInTheBrowser: 500},
        RFC9309_HOLD_TIMEOUT=0,
    )
    assert [pages(web) for web in open_sites] == [["/private"]] * 3
    assert (pages(ruled), pages(down)) == (["/open"], [])


@ensureDeferred
async def test_a_page_is_judged_by_the_document_that_was_loaded_and_not_by_its_address(
    site, browser
):
    from scrapy_playwright.page import PageMethod

    def move_to(path):
        return script(f"history.pushState(null, '', '{path}')")

    web = site(
        RULES,
        {
            "/push": move_to("/private/pushed"),
            "/redirect-then-push": redirect("/push"),
            "/redirect": redirect("/private/1"),
            "/navigate": reply(200, "<script>location = '/private/2'</script>", HTML),
            "/hide": redirect("/private/3"),
            "/private/3": move_to("/harmless"),
            "/frame": reply(200, '<iframe src="/private/4"></iframe>' + MOVES_ON, HTML),
        },
        page=script(""),
    )
    meta = {
        "playwright": True,
        "playwright_page_methods": [PageMethod("wait_for_selector", "#shop")],
    }
    paths = [path for path in web.routes if not path.startswith("/private")]
    spider = await crawl([Request(web.url(path), meta=meta) for path in paths], **browser)

    kept = {response.request.url: response for response in spider.responses}
    assert set(kept) == {web.url(path) for path in ("/push", "/redirect-then-push", "/frame")}
    assert kept[web.url("/push")].url == web.url("/private/pushed")
    assert "playwright_page_event_handlers" not in kept[web.url("/push")].meta
    assert "/private/pushed" not in web.pages
    assert sorted((cause, decision.url) for cause, decision in spider.skips) == [
        ("discarded", web.url(f"/private/{number}")) for number in (1, 2, 3)
    ]
    [navigated] = [f.request for f in spider.failures if f.request.url.endswith("/navigate")]
    assert "redirect_urls" not in navigated.meta  # so that cannot tell it from pushState


@ensureDeferred
async def test_the_users_own_event_handler_and_page_are_left_as_they_were(site, browser):
    web = site(RULES, page=script("history.pushState(null, '', '/private')"))
    seen = []
    handlers = {"response": lambda response: seen.append(response.url)}
    meta = {
        "playwright": True,
        "playwright_include_page": True,
        "playwright_page_event_handlers": handlers,
    }
    spider = await crawl([Request(web.url(), meta=meta)], **browser)
    assert web.url() in seen
    assert spider.responses[0].meta["playwright_page_event_handlers"] is handlers


@ensureDeferred
async def test_a_login_does_not_go_to_the_file_of_a_site_that_the_browser_ended_on(site, browser):
    other = site(RULES, page=script(""))
    web = site(RULES, page=redirect(other.url()))
    meta = {"playwright": True, "http_user": "jo", "http_pass": "secret"}
    await crawl([Request(web.url(), meta=meta)], **browser)
    assert other.fetches[0].headers["Authorization"] is None
