"""A few pages that always refuse cost neither the site's other pages nor the crawl's end."""

import time

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.downloadermiddlewares.retry import get_retry_request

from tests.support.answers import too_many
from tests.support.crawls import RULES, SHORT, Recorder, short_crawl, until
from tests.support.middlewares import TokenForEachPage
from tests.support.web import reply

IMPATIENT = {"RFC9309_RETRY_DELAY": 0.02, "RFC9309_HOLD_TIMEOUT": 0.3}
SECTION = [f"/search/{number}" for number in range(60)]


def healthy_pages(web):
    return len({path for path in web.pages if path.startswith("/page")})


def served(spider):
    return sorted(response.url for response in spider.responses)


@pytest.mark.parametrize("answer", [429, too_many(0, 503)], ids=["429", "503 with Retry-After"])
@ensureDeferred
async def test_a_section_that_asks_to_slow_down_costs_none_of_the_pages_behind_it(site, answer):
    section = [f"/search/{number}" for number in range(30)]
    web = site(RULES, dict.fromkeys(section, answer))
    plan = [*map(web.url, section), *web.urls(40)]
    spider = await short_crawl(plan, RFC9309_MAX_BACKOFF=0.7, **IMPATIENT)
    assert served(spider) == sorted(web.urls(40))


@pytest.mark.parametrize("queue", ["JOBDIR", "scrapy-redis"])
def test_a_crawl_that_can_resume_gets_the_pages_behind_a_refusing_section(
    site, worker, request, queue
):
    web = site(RULES, dict.fromkeys(SECTION, 429))
    settings = {"JOBDIR": "job"}
    if queue == "scrapy-redis":
        fifo = {"SCHEDULER_QUEUE_CLASS": "scrapy_redis.queue.FifoQueue"}
        settings = {**request.getfixturevalue("fleet"), **fifo}
    settings |= {"RFC9309_MAX_BACKOFF": 0.7, **IMPATIENT}
    worker([*map(web.url, SECTION), *web.urls(40)], **settings).finish()
    first = healthy_pages(web)
    worker(**settings).finish()
    assert (first, healthy_pages(web)) == (40, 40)


def test_a_site_that_refuses_its_home_page_too_is_no_section_and_is_kept(site, worker):
    web, settings = site(RULES, page=429), {"JOBDIR": "job", **IMPATIENT}
    first = worker([*map(web.url, SECTION)], **settings).finish(SHORT)
    assert (first.stats["finish_reason"], first.events("failure")) == ("site_refusing", [])
    web.page = "page"
    assert len(worker(**settings).finish(SHORT).events("page")) == len(SECTION)


@ensureDeferred
async def test_the_next_crawl_too_gets_the_pages_behind_a_refusing_section(site):
    web = site(RULES, dict.fromkeys(SECTION, 429))
    plan, counts = [*map(web.url, SECTION), *web.urls(40)], []
    for _ in range(2):
        web.hits.clear()
        await short_crawl(plan, RFC9309_MAX_BACKOFF=0.7, **IMPATIENT)
        counts.append(healthy_pages(web))
    assert counts == [40, 40]


@ensureDeferred
async def test_a_page_that_turns_up_later_outside_a_given_up_section_gets_its_probe(site):
    web, spiders = site(RULES, dict.fromkeys([*SECTION, "/search/late"], 429)), []

    def opened(spider):
        spiders.append(spider)

    async def plan():
        for path in SECTION:
            yield web.url(path)
        await until(lambda: len(spiders[0].failures) == len(SECTION))
        since = time.monotonic()
        await until(lambda: time.monotonic() > since + 1)  # the pause is over
        yield web.url("/search/late")
        await until(lambda: len(spiders[0].failures) > len(SECTION))
        for url in web.urls(40):
            yield url

    await short_crawl(plan, on={"spider_opened": opened}, RFC9309_MAX_BACKOFF=0.7, **IMPATIENT)
    assert healthy_pages(web) == 40


@ensureDeferred
async def test_one_page_that_always_answers_429_does_not_pause_a_chain_at_every_link(site):
    web = site(RULES, {"/never": 429}, page=reply(delay=0.05))
    links = iter(web.urls(80))

    class Chain(Recorder):
        def parse(self, response):
            super().parse(response)
            if url := next(links, None):
                yield self.prepared(url)

    plan = [web.url("/"), web.url("/never")]
    spider = await short_crawl(plan, Chain, RFC9309_RETRY_DELAY=0.1, RFC9309_HOLD_TIMEOUT=0.3)
    assert served(spider) == sorted([web.url("/"), *web.urls(80)])
    assert web.pages[: web.pages.index("/page79")].count("/never") <= 20  # Scrapy alone sends 3


@ensureDeferred
async def test_a_crawl_ends_when_its_tokens_are_served_and_its_pages_refused(site):
    web = site(RULES, {"/token": "token"}, page=429)
    settings = {"DOWNLOADER_MIDDLEWARES": {TokenForEachPage: 543}, "CLOSESPIDER_PAGECOUNT": 100}
    spider = await short_crawl([web.url()], **settings, **IMPATIENT)
    assert web.pages.count("/page") <= 20  # Scrapy alone sends 3
    assert (len(spider.failures), spider.stats["finish_reason"]) == (1, "site_refusing")


class OwnRetries(Recorder):
    """Handles a 429 in its callback, with `get_retry_request`."""

    handle_httpstatus_list = [429]


@pytest.mark.parametrize("settings", [{"RETRY_ENABLED": False}, {"RETRY_HTTP_CODES": [500]}])
@ensureDeferred
async def test_a_crawl_ends_when_the_spider_renews_its_session_and_retries_a_429(site, settings):
    web = site(RULES, {"/token": "token"}, page=429)

    class Renewing(OwnRetries):
        def parse(self, response):
            if retry := get_retry_request(response.request, spider=self, reason="429"):
                yield Request(
                    web.url("/token"), self.renewed, cb_kwargs={"retry": retry}, dont_filter=True
                )

        def renewed(self, response, retry):
            yield retry

    await short_crawl([web.url()], Renewing, CLOSESPIDER_PAGECOUNT=200, **settings, **IMPATIENT)
    assert web.pages.count("/page") <= 20  # Scrapy alone sends 3


@ensureDeferred
async def test_a_page_that_the_spider_retries_does_not_pause_a_chain_at_every_link(site):
    web = site(RULES, {"/never": 429}, page=reply(delay=0.05))
    links = iter(web.urls(50))

    class Chain(OwnRetries):
        def parse(self, response):
            if response.status == 429:
                yield get_retry_request(response.request, spider=self, reason="429")
            elif url := next(links, None):
                yield Request(url)

    plan = [web.url("/"), web.url("/never")]
    settings = {**IMPATIENT, "RFC9309_RETRY_DELAY": 0.1, "RETRY_ENABLED": False}
    await short_crawl(plan, Chain, **settings)
    assert web.pages[: web.pages.index("/page49")].count("/never") <= 20  # Scrapy alone sends 3


@ensureDeferred
async def test_a_post_that_scrapy_would_not_repeat_is_sent_once(site):
    web = site(RULES, {"/order": 520})
    await short_crawl([Request(web.url("/order"), method="POST")])
    assert web.pages == ["/order"]
