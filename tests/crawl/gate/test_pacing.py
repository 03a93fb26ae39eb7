import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.exceptions import IgnoreRequest

from tests.support.crawls import crawl, messages
from tests.support.web import in_turn, redirect

DELAYED = "User-agent: *\nDisallow: /private\nCrawl-delay: 0.2\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"CONCURRENT_REQUESTS": 1},
        {"CONCURRENT_REQUESTS": 100, "CONCURRENT_REQUESTS_PER_DOMAIN": 100},
        {"AUTOTHROTTLE_ENABLED": True, "AUTOTHROTTLE_START_DELAY": 1},
        {"DOWNLOAD_DELAY": 0.25},
    ],
)
@ensureDeferred
async def test_the_gap_holds_for_pages_retries_and_redirects(site, sqlite_url, settings):
    web = site(DELAYED, {"/page0": in_turn(500, 200), "/page1": redirect("/moved")})
    spider = await crawl(web.urls(4), RFC9309_STORE=sqlite_url, **settings)
    assert (len(web.pages), len(spider.responses)) == (6, 4)
    assert min(web.gaps) >= 0.2


@ensureDeferred
async def test_a_paced_origin_slows_no_other_and_is_announced_once(site, caplog):
    slow, fast = site("User-agent: *\n\nCrawl-delay: 86400"), site()
    spider = await crawl(
        slow.urls(40) + fast.urls(50), CLOSESPIDER_PAGECOUNT=53, RFC9309_HOLD_TIMEOUT=0.01
    )
    assert (len(slow.pages), len(fast.pages), spider.failures) == (1, 50, [])
    assert [text for text in messages(caplog, "WARNING") if "Crawl-delay" in text] == [
        f'{slow.origin}/robots.txt line 3 "Crawl-delay: 86400", cut to 60 s by '
        "RFC9309_MAX_CRAWL_DELAY, slows this origin to at most 1,440 pages a day. "
        "RFC9309_OBEY_CRAWL_DELAY = False turns that off."
    ]


@pytest.mark.parametrize(
    ("settings", "gap"),
    [({"RFC9309_MAX_CRAWL_DELAY": 0.2}, 0.2), ({"RFC9309_OBEY_CRAWL_DELAY": "False"}, 0)],
)
@ensureDeferred
async def test_a_long_delay_can_be_cut_or_switched_off(site, settings, gap):
    web = site("User-agent: *\nCrawl-delay: 1000")
    await crawl(web.urls(3), **settings)
    assert len(web.pages) == 3
    assert min(web.gaps) >= gap


@ensureDeferred
async def test_paced_requests_go_by_priority_and_keep_it(site):
    web = site(DELAYED)
    plan = [web.url("/first"), *(Request(web.url(f"/{n}"), priority=-n) for n in (3, 1, 4, 2))]
    spider = await crawl(plan)
    assert web.pages == ["/first", "/1", "/2", "/3", "/4"]
    assert [response.request.priority for response in spider.responses] == [0, -1, -2, -3, -4]
    assert spider.stats["robotstxt/paced"] == 4


@ensureDeferred
async def test_a_disallowed_request_takes_no_turn(site):
    web = site("User-agent: *\nDisallow: /private\nCrawl-delay: 60")
    spider = await crawl([web.url(), *web.urls(20, "/private")])
    assert (len(spider.responses), len(spider.failures)) == (1, 20)


class Dropper:
    def process_request(self, request):
        if "drop" in request.url:
            raise IgnoreRequest


@pytest.mark.parametrize("position", [10, 800])
@ensureDeferred
async def test_a_request_dropped_by_another_middleware_keeps_no_turn(site, sqlite_url, position):
    web = site(DELAYED)
    plan = web.urls(2, "/drop") + web.urls(2)
    await crawl(plan, RFC9309_STORE=sqlite_url, DOWNLOADER_MIDDLEWARES={Dropper: position})
    assert len(web.pages) == 2
