"""A site whose pages are refused is paused, probed, and in the end given up."""

import json
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
import scrapy
from pytest_twisted import ensureDeferred
from scrapy.exceptions import DontCloseSpider, IgnoreRequest
from scrapy.spidermiddlewares.httperror import HttpError

import scrapy_rfc9309
from tests.support.answers import challenge, too_many, waf_challenge
from tests.support.crawls import FILES, RULES, SHORT, Recorder, output_of, short_crawl, until
from tests.support.web import at_first, in_turn, reply, reset, respond, wait_until

IMPATIENT = {"RFC9309_RETRY_DELAY": 0.02, "RFC9309_HOLD_TIMEOUT": 0.3}
PATIENT = {"RFC9309_RETRY_DELAY": 0.1}


def served(spider):
    return sorted(response.url for response in spider.responses)


def failed(spider, error):
    return sorted(f.request.url for f in spider.failures if type(f.value).__name__ == error)


@pytest.mark.parametrize(
    "answer",
    [429, 430, 500, 503, 530, reset, too_many(0, 403), challenge(), waf_challenge()],
    ids=["429", "430", "500", "503", "530", "reset", "Retry-After", "Cloudflare", "AWS WAF"],
)
@ensureDeferred
async def test_a_site_that_refuses_everything_is_spared_and_given_up(site, answer):
    web = site(RULES, page=answer)
    spider = await short_crawl(web.urls(100), **IMPATIENT)
    assert failed(spider, "SiteRefusing") == sorted(web.urls(100))
    assert len(web.pages) <= 50  # Scrapy alone sends 300
    assert [cause for cause, _ in spider.skips] == ["refusing"] * 100
    assert spider.stats["finish_reason"] == "site_refusing"
    assert (spider.stats["robotstxt/refusing"], spider.stats["robotstxt/origins_refusing"]) == (
        100,
        1,
    )
    assert spider.stats["robotstxt/pause_count"] >= 5


@pytest.mark.parametrize(
    "answer",
    [429, 430, 500, 502, 530, reset, too_many(0), too_many(0.3, 403)],
    ids=["429", "430", "500", "502", "530", "reset", "Retry-After: 0", "403 with Retry-After"],
)
@pytest.mark.parametrize("served_before", [0, 10])
@ensureDeferred
async def test_a_short_spell_loses_no_page(site, answer, served_before):
    web = site(RULES, page=in_turn(*["page"] * served_before, at_first(0.7, answer)))
    spider = await short_crawl(web.urls(40), **PATIENT)
    assert (served(spider), spider.failures) == (sorted(web.urls(40)), [])
    assert spider.stats["finish_reason"] == "finished"


@ensureDeferred
async def test_a_page_does_not_use_up_its_retries_while_its_site_serves_none(site):
    web = site(RULES, page=in_turn("page", *[502] * 20, "page"))
    spider = await short_crawl(web.urls(2), RFC9309_MAX_BACKOFF=0.02, CONCURRENT_REQUESTS=1)
    assert (served(spider), spider.failures) == (web.urls(2), [])


@ensureDeferred
async def test_a_pause_ends_with_one_probe_and_the_next_is_twice_as_long(site):
    def together(count, answer):
        def once_all_have_come(handler):
            wait_until(lambda: len(web.pages) >= count, SHORT)
            respond(handler, answer)

        return once_all_have_come

    # Eight answers make one pause. Two probes fail, one is served, and eight go at once again.
    probes = [502, 502, reply(delay=0.2)]
    web = site(RULES, page=in_turn(*[together(8, 502)] * 8, *probes, together(19, "page")))
    spider = await short_crawl(web.urls(24), RFC9309_RETRY_DELAY=0.15, CONCURRENT_REQUESTS=8)
    least = (0.15, 0.3, 0.6, 0.2)
    assert all(gap >= pause for gap, pause in zip(web.gaps[7:11], least, strict=True)), web.gaps
    assert (spider.stats["robotstxt/pause_count"], len(spider.responses)) == (3, 24)


@ensureDeferred
async def test_a_short_refusal_loses_no_media_file(site):
    web = site(RULES, page=in_turn("file", at_first(1, 429)))
    await short_crawl([{"file_urls": web.urls(5)}], RFC9309_RETRY_DELAY=0.02, **FILES)
    assert len(list(Path("files/full").iterdir())) == 5


@ensureDeferred
async def test_a_probe_keeps_the_crawl_delay(site):
    web = site(RULES + "Crawl-delay: 0.2", page=in_turn(429, 429, 429, "page"))
    spider = await short_crawl(web.urls(2), RFC9309_RETRY_DELAY=0.01)
    assert len(spider.responses) == 2
    assert min(web.gaps) >= 0.2


@pytest.mark.slow
def test_a_fleet_sends_one_probe_and_shares_the_count(site, worker, store_url):
    def once_all_have_started(handler):
        wait_until(lambda: len(runs) == 2 and all("Spider opened" in run.log for run in runs))
        respond(handler, RULES)

    web, runs = site(once_all_have_started, page=429), []
    settings = {"RFC9309_STORE": store_url, "RFC9309_RETRY_DELAY": 0.5}
    runs += [worker(web.urls(20, f"/{name}"), **settings) for name in "ab"]

    def probes():  # by then, each worker has heard of the first pause
        pages = [hit for hit in web.page_hits if hit.path != "/"]  # without the witness
        return [hit.at for hit in pages if hit.at > pages[0].at + 1.2]

    wait_until(lambda: len(probes()) >= 2, SHORT)
    time.sleep(0.5)
    web.page = "page"
    assert sum(len(run.finish(SHORT).events("page")) for run in runs) == 40
    gaps = [later - earlier for earlier, later in pairwise(probes()[:3])]
    assert gaps[0] >= 1, gaps
    assert gaps[1] >= 2, gaps


@ensureDeferred
async def test_a_site_is_not_given_up_before_five_probes_have_failed(site):
    web = site(RULES, page=429)
    settings = {"RFC9309_RETRY_DELAY": 0.05, "RFC9309_HOLD_TIMEOUT": 0.01, "RETRY_TIMES": 99}
    spider = await short_crawl([web.url()], **settings)
    assert len(web.pages) == 6
    assert spider.errors == [scrapy_rfc9309.SiteRefusing]


@ensureDeferred
async def test_nor_before_the_deadline(site):
    web = site(RULES, page=429)
    settings = {"RFC9309_MAX_BACKOFF": 0.05, "RFC9309_HOLD_TIMEOUT": 1.5, "RETRY_TIMES": 99}
    spider = await short_crawl([web.url()], **settings)
    assert time.time() - web.page_hits[0].at >= 1.5
    assert len(web.pages) > 8
    assert spider.errors == [scrapy_rfc9309.SiteRefusing]


@ensureDeferred
async def test_giving_up_is_recorded_as_in_an_outage_and_slows_no_other_site(site, store_url):
    web, healthy = site(RULES, page=in_turn("page", 429)), site(RULES)

    async def plan():
        yield web.url("/served")
        await until(lambda: web.pages)
        for url in web.urls(5) + healthy.urls(30):
            yield url

    settings = {"RFC9309_STORE": store_url, "RFC9309_SKIPPED_FILE": "skipped.jsonl"}
    spider = await short_crawl(plan, **settings, **IMPATIENT)
    assert (len(healthy.pages), spider.stats["finish_reason"]) == (30, "site_refusing")
    assert issubclass(scrapy_rfc9309.SiteRefusing, IgnoreRequest)
    assert sorted(decision.url for decision in spider.decisions) == web.urls(5)
    rows = map(json.loads, Path("skipped.jsonl").read_text().splitlines())
    assert sorted((row["url"], row["cause"]) for row in rows) == [
        (u, "refusing") for u in web.urls(5)
    ]
    listed = output_of("skipped", "--store", store_url, "--cause", "refusing", "--urls")
    assert sorted(listed.split()) == web.urls(5)


@pytest.mark.slow
@pytest.mark.parametrize("queue", ["JOBDIR", "scrapy-redis"])
def test_a_crawl_that_can_resume_keeps_the_requests(site, worker, request, queue):
    settings = {"JOBDIR": "job"} if queue == "JOBDIR" else request.getfixturevalue("fleet")
    web = site(RULES, page=503)
    first = worker(web.urls(40), **settings, **IMPATIENT).finish(SHORT)
    assert (first.stats["finish_reason"], first.events("failure")) == ("site_refusing", [])

    web.page = "page"
    second = worker(**settings, **IMPATIENT).finish(SHORT)
    assert sorted(page["url"] for page in second.events("page")) == sorted(web.urls(40))
    assert second.stats["finish_reason"] == "finished"


@pytest.mark.parametrize("starts_at_home", [False, True])
@ensureDeferred
async def test_a_ban_behind_a_cdn_that_serves_the_home_page_is_kept_for_a_resume(
    site, starts_at_home
):
    web = site(RULES, {"/": "home"}, page=429)
    products = web.urls(10, "/product/")

    async def plan():
        if starts_at_home:
            yield web.url("/")
            await until(lambda: web.pages)
        for url in products:
            yield url

    first = await short_crawl(plan, JOBDIR="job", **IMPATIENT)
    assert (first.stats["finish_reason"], first.failures) == ("site_refusing", [])
    web.page = "page"
    assert served(await short_crawl([], JOBDIR="job")) == products


@ensureDeferred
async def test_a_spider_that_keeps_itself_open_goes_on_probing(site):
    web, idle_at = site(RULES, page=429), []

    def idle(spider):
        idle_at.append(len(web.pages))
        if len(web.pages) > idle_at[0]:
            web.page = "page"
        if len(spider.responses) < 3:
            raise DontCloseSpider

    settings = {"JOBDIR": "job", "RFC9309_MAX_BACKOFF": 0.3, "RETRY_TIMES": 99, **IMPATIENT}
    spider = await short_crawl(web.urls(3), on={"spider_idle": idle}, **settings)
    assert (served(spider), spider.stats["finish_reason"]) == (web.urls(3), "finished")


@ensureDeferred
async def test_a_long_crawl_comes_back_to_a_site_that_it_gave_up(site):
    web = site(RULES, page=429)

    class Long(Recorder):
        async def start(self):
            yield self.prepared(web.url())
            await until(lambda: self.failures)
            web.page = "page"
            for ended, url in enumerate(web.urls(1000), 2):
                yield self.prepared(url)
                await until(lambda n=ended: len(self.failures) + len(self.responses) == n)
                if len(self.responses) == 3:
                    return

    spider = await short_crawl([], Long, RFC9309_MAX_BACKOFF=0.3, RETRY_TIMES=99, **IMPATIENT)
    assert len(spider.responses) == 3
    assert spider.resumes == [web.origin]


@ensureDeferred
async def test_a_home_page_in_the_http_cache_does_not_speak_for_the_site(site):
    web = site(RULES)
    settings = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(Path("cache").absolute())}
    await short_crawl([web.url("/")], **settings)
    web.page = 503
    spider = await short_crawl(web.urls(40), **settings, **IMPATIENT)
    assert failed(spider, "SiteRefusing") == sorted(web.urls(40))


@pytest.mark.parametrize("status", [429, 503])
@ensureDeferred
async def test_a_refusal_that_the_http_cache_has_kept_does_not_keep_the_crawl_open(site, status):
    web = site(RULES, page=in_turn(*[status] * 12, "page"))
    settings = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(Path("cache").absolute())}
    for _ in range(2):
        spider = await short_crawl(web.urls(20), RFC9309_RETRY_DELAY=0.02, **settings)
        assert len(spider.responses) + len(spider.failures) == 20
        assert len(spider.responses) >= 8
    assert spider.stats.get("robotstxt/pause_count", 0) == 0  # a replay asks the site nothing


@pytest.mark.parametrize("status", [401, 402, 403, 404])
@ensureDeferred
async def test_other_errors_pause_nothing(site, status):
    web = site(RULES, page=status)
    spider = await short_crawl(web.urls(30), RFC9309_RETRY_DELAY=60)
    assert Counter(map(web.url, web.pages)) == dict.fromkeys(web.urls(30), 1)
    assert spider.errors == [HttpError] * 30
    assert (spider.stats.get("robotstxt/pause_count", 0), spider.stats["finish_reason"]) == (
        0,
        "finished",
    )


@pytest.mark.parametrize("answer", [429, 503])
@pytest.mark.parametrize(
    "settings", [{"RFC9309_MAX_BACKOFF": 0}, {"RFC9309_DRY_RUN": True}], ids=str
)
@ensureDeferred
async def test_without_pauses_the_site_gets_what_scrapy_sends(site, caplog, settings, answer):
    web = site(RULES, page=answer)
    spider = await short_crawl(web.urls(30), RFC9309_RETRY_DELAY=60, **settings)
    assert Counter(map(web.url, web.pages)) == dict.fromkeys(web.urls(30), 3)
    assert (spider.errors, spider.skips, spider.stops) == ([HttpError] * 30, [], [])
    assert spider.stats["finish_reason"] == "finished"
    if "RFC9309_DRY_RUN" in settings:
        ours = [record.getMessage() for record in caplog.records if record.name == "scrapy_rfc9309"]
        assert any(web.origin in text and f"HTTP {answer}" in text for text in ours), ours


@pytest.mark.skipif(scrapy.version_info < (2, 19), reason="needs the aiohttp handler")
def test_requests_in_aiohttps_pool_stay_there_during_a_pause(site, worker):
    web = site(RULES, page=in_turn(reply(429, headers={"Retry-After": 2}, delay=0.5), "page"))
    run = worker(
        web.urls(6),
        TWISTED_REACTOR_ENABLED=False,
        CONCURRENT_REQUESTS_PER_DOMAIN=1,  # the size of the pool
        DOWNLOAD_SLOTS={"127.0.0.1": {"concurrency": 8}},
    ).finish(SHORT)
    assert len(run.events("page")) == 6
    # Had the pool no limit, they went out with the first, before its answer.
    assert not [hit for hit in web.page_hits if 0.5 <= hit.at - web.page_hits[0].at < 2.5]


@ensureDeferred
async def test_a_download_that_the_crawl_cancels_itself_is_no_failed_probe(site):
    videos = [f"/video{number}" for number in range(30)]
    routes = dict.fromkeys(videos, reply(200, "x" * 5000, delay=0.1))
    web = site(RULES, {**routes, "/busy": in_turn(429, "page")})
    plan = [web.url("/busy"), *map(web.url, videos), *web.urls(20)]
    spider = await short_crawl(plan, DOWNLOAD_MAXSIZE=2000, **IMPATIENT)
    assert served(spider) == sorted([web.url("/busy"), *web.urls(20)])
