"""Pages that always fail cost neither the site's other pages nor the crawl's end."""

import asyncio
from collections import Counter

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.exceptions import IgnoreRequest
from scrapy.spidermiddlewares.httperror import HttpError

from tests.support.answers import too_many
from tests.support.crawls import RULES, Recorder, output_of, short_crawl, until
from tests.support.middlewares import TokenForEachPage
from tests.support.web import in_turn, reply

IMPATIENT = {"RFC9309_RETRY_DELAY": 0.02, "RFC9309_HOLD_TIMEOUT": 0.3}
QUICK = {"RFC9309_RETRY_DELAY": 0.02}


def served(spider):
    return sorted(response.url for response in spider.responses)


@pytest.mark.parametrize("place", [20, 100], ids=["early", "last"])
@ensureDeferred
async def test_one_page_that_always_answers_429_is_the_only_loss_and_binds_no_later_run(
    site, place
):
    web = site(RULES, {"/never": 429})
    plan = web.urls(100)
    plan.insert(place, web.url("/never"))
    spider = await short_crawl(plan)
    assert (served(spider), spider.errors) == (sorted(web.urls(100)), [HttpError])
    assert (spider.stats["finish_reason"], spider.stops) == ("finished", [])
    assert web.pages.count("/never") <= 11
    assert len((await short_crawl([web.url()], CLOSESPIDER_TIMEOUT=3)).responses) == 1


@ensureDeferred
async def test_one_link_to_a_site_that_always_answers_429_gets_scrapys_tries(site):
    web, other = site(RULES), site(RULES, page=429)
    spider = await short_crawl([web.url(), other.url()], **QUICK)
    assert (other.pages, spider.errors) == (["/page"] * 3, [HttpError])
    assert spider.stats["finish_reason"] == "finished"


@pytest.mark.parametrize("answer", [429, 500, 503, too_many(0.02)])
@pytest.mark.parametrize("good_before", [0, 20])
@ensureDeferred
async def test_thirty_bad_pages_in_a_row_cost_none_behind_them(site, answer, good_before):
    bad = [f"/search?q={number}" for number in range(30)]
    web = site(RULES, dict.fromkeys(bad, answer))
    good = web.urls(60)
    spider = await short_crawl(
        [*good[:good_before], *map(web.url, bad), *good[good_before:]], **QUICK
    )
    assert (served(spider), spider.errors) == (sorted(good), [HttpError] * 30)
    assert spider.stats["finish_reason"] == "finished"


@ensureDeferred
async def test_the_witness_is_a_page_that_was_served_and_its_url_stays_in_memory(
    site, caplog, user_data
):
    web = site(RULES, {"/never": 503})

    async def plan():
        yield web.url("/good?key=secret")
        await until(lambda: web.pages)
        yield Request(web.url("/form"), method="POST")
        await until(lambda: len(web.pages) == 2)
        yield web.url("/never")

    spider = await short_crawl(plan, **QUICK)
    assert len(spider.responses) == 2
    assert Counter(web.pages).keys() == {"/good?key=secret", "/form", "/never"}
    assert (web.pages.count("/form"), web.pages.count("/good?key=secret") > 1) == (1, True)
    assert not [r for r in caplog.records if r.name == "scrapy_rfc9309" and "secret" in r.message]
    assert not [path for path in user_data.iterdir() if b"secret" in path.read_bytes()]
    assert "secret" not in output_of("report")


@pytest.mark.parametrize(
    "key", [{"headers": {"X-Key": "open"}}, {"cookies": {"key": "open"}}], ids=["header", "cookie"]
)
@ensureDeferred
async def test_the_witness_carries_the_key_with_which_its_page_was_served(site, key):
    def only_with_the_key(handler):
        sent = f"{handler.headers.get('X-Key')} {handler.headers.get('Cookie')}"
        return reply(200 if "open" in sent else 429, "page")(handler)

    bad = [f"/broken/{number}" for number in range(8)]
    web = site(RULES, dict.fromkeys(bad, 500), page=only_with_the_key)
    good = web.urls(10)
    plan = [Request(url, **key) for url in [*good[:5], *map(web.url, bad), *good[5:]]]
    spider = await short_crawl(plan, CONCURRENT_REQUESTS=1, **IMPATIENT)
    assert (served(spider), spider.stats["finish_reason"]) == (sorted(good), "finished")


@pytest.mark.slow
@ensureDeferred
async def test_a_project_that_drops_the_witness_as_a_known_url_loses_only_the_broken_pages(site):
    class DropsKnownUrls:
        def __init__(self):
            self.known = set()

        def process_request(self, request):
            if request.url in self.known:
                raise IgnoreRequest

        def process_response(self, request, response):
            if response.status == 200:
                self.known.add(request.url)
            return response

    bad = [f"/broken/{number}" for number in range(2)]
    web = site(RULES, dict.fromkeys(bad, 500))
    good = web.urls(10)
    middlewares = {DropsKnownUrls: 543}
    spider = await short_crawl(
        [*good, *map(web.url, bad)], DOWNLOADER_MIDDLEWARES=middlewares, **QUICK
    )
    assert (served(spider), spider.errors) == (sorted(good), [HttpError] * 2)
    assert spider.stats["finish_reason"] == "finished"


@ensureDeferred
async def test_the_witness_gets_its_token_while_the_pages_wait_for_it(site):
    class OneTokenAtATime(TokenForEachPage):
        def __init__(self, crawler):
            super().__init__(crawler)
            self.lock = asyncio.Lock()

        async def token(self, origin):
            async with self.lock:
                return await super().token(origin)

    bad = [f"/broken/{number}" for number in range(8)]
    web = site(RULES, {"/token": "token", **dict.fromkeys(bad, 500)})
    good = web.urls(10)
    plan = [*good[:5], *map(web.url, bad), *good[5:]]
    spider = await short_crawl(plan, DOWNLOADER_MIDDLEWARES={OneTokenAtATime: 543}, **QUICK)
    assert (served(spider), spider.errors) == (sorted(good), [HttpError] * 8)


@ensureDeferred
async def test_a_few_links_to_a_site_that_refuses_them_all_do_not_lose_the_crawl(site):
    web, other = site(RULES), site(RULES, page=429)
    spider = await short_crawl([web.url(), *other.urls(4)], **QUICK)
    assert (spider.errors, spider.stats["finish_reason"]) == ([HttpError] * 4, "finished")


@ensureDeferred
async def test_a_home_page_that_robots_txt_forbids_is_no_witness(site):
    web = site("User-agent: *\nDisallow: /$", page=503)
    spider = await short_crawl(web.urls(40), **IMPATIENT)
    assert "/" not in web.pages
    assert spider.stats["finish_reason"] == "site_refusing"


@ensureDeferred
async def test_the_witness_keeps_the_delays(site):
    web = site(RULES + "Crawl-delay: 0.1", {"/": "home"}, page=503)
    await short_crawl(web.urls(5), RETRY_ENABLED=False, **QUICK)
    assert "/" in web.pages
    assert min(web.gaps) >= 0.1


@pytest.mark.parametrize(("answer", "tries"), [(503, 3), (520, 1)])
@ensureDeferred
async def test_a_post_is_sent_as_often_as_scrapy_sends_it(site, answer, tries):
    web = site(RULES, {"/order": answer})

    class Ordering(Recorder):
        def parse(self, response):
            yield Request(web.url("/order"), method="POST")

    await short_crawl([web.url()], Ordering, **QUICK)
    assert web.pages.count("/order") == tries


@ensureDeferred
async def test_a_page_that_failed_keeps_its_priority_and_a_true_count_of_retries(site):
    web = site(RULES, page=in_turn("page", *[429] * 3, "page"))

    class Searching(Recorder):
        def parse(self, response):
            super().parse(response)
            if len(self.responses) == 1:
                yield Request(web.url("/next"), priority=3)

    spider = await short_crawl([web.url()], Searching, RETRY_PRIORITY_ADJUST=0, **QUICK)
    request = spider.responses[1].request
    assert (request.priority, request.meta["retry_times"]) == (3, 3)
    assert "rfc9309" not in str(request.meta)


@pytest.mark.parametrize("off", [{"RETRY_TIMES": 0}, {"RETRY_ENABLED": False}], ids=str)
@ensureDeferred
async def test_a_crawl_without_retries_gets_none(site, off):
    web = site(RULES, {"/busy": 429, "/shop": 430})
    plan = [web.url(), web.url("/busy"), web.url("/shop")]
    await short_crawl(plan, CONCURRENT_REQUESTS=1, **off, **QUICK)
    assert web.pages == ["/page", "/busy", "/shop"]


@ensureDeferred
async def test_a_stale_copy_in_the_http_cache_covers_a_5xx(site):
    web = site(RULES, page=reply(200, "page", {"Cache-Control": "max-age=0", "ETag": '"1"'}))
    cache = {
        "HTTPCACHE_ENABLED": True,
        "HTTPCACHE_POLICY": "scrapy.extensions.httpcache.RFC2616Policy",
    }
    await short_crawl(web.urls(30), **cache)
    web.page = 503
    spider = await short_crawl(web.urls(30), **cache)
    assert [response.body for response in spider.responses] == [b"page"] * 30


@ensureDeferred
async def test_a_crawl_ends_when_its_tokens_are_served_and_its_pages_refused(site):
    web = site(RULES, {"/token": "token"}, page=429)
    settings = {"DOWNLOADER_MIDDLEWARES": {TokenForEachPage: 543}, "CLOSESPIDER_PAGECOUNT": 100}
    spider = await short_crawl([web.url()], **settings, **IMPATIENT)
    assert (web.pages.count("/page"), len(spider.failures)) == (3, 1)


@ensureDeferred
async def test_a_crawl_ends_when_the_spider_renews_its_session_and_retries_a_429(site):
    web = site(RULES, {"/token": "token"}, page=429)

    class Renewing(Recorder):
        handle_httpstatus_list = [429]

        def parse(self, response):
            if retry := get_retry_request(response.request, spider=self, reason="429"):
                yield Request(
                    web.url("/token"), self.renewed, cb_kwargs={"retry": retry}, dont_filter=True
                )

        def renewed(self, response, retry):
            yield retry

    await short_crawl([web.url()], Renewing, RETRY_ENABLED=False, **IMPATIENT)
    assert web.pages.count("/page") == 3 + 3  # once the token is served, a limiter may be at fault
