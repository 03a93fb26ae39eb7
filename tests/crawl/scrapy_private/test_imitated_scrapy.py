"""Changes of Scrapy 2.20, imitated as its release notes describe them."""

import warnings

import pytest
import scrapy
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.core.engine import ExecutionEngine
from scrapy.core.scheduler import Scheduler
from scrapy.exceptions import CloseSpider
from scrapy.http import Headers
from scrapy.pqueues import ScrapyPriorityQueue

from scrapy_rfc9309 import RobotsDisallowed, UsageMiddleware, UsageRefused
from tests.support.answers import behind_cookie, behind_login, challenge, too_many
from tests.support.crawls import RULES, Recorder, output_of, short_crawl, until
from tests.support.web import in_turn, redirect, reply, wait_until

pytestmark = pytest.mark.skipif(
    not (2, 19) <= scrapy.version_info < (2, 20), reason="the imitations are made of Scrapy 2.19"
)

ONCE, SUPPORTS = "skip_dupefilter_once", "supports_skip_dupefilter_once"


@pytest.fixture
def retries_by_meta_key(monkeypatch):
    """Returns the schedulers that the engine would warn of."""
    schedule, enqueue, outdated = ExecutionEngine._schedule_request, Scheduler.enqueue_request, []

    def declares_support(scheduler):
        for cls in type(scheduler).__mro__:
            if SUPPORTS in vars(cls) or "enqueue_request" in vars(cls):
                return vars(cls).get(SUPPORTS, False)
        return False

    def schedule_request(engine, request):
        if request.meta.get(ONCE) and not declares_support(engine.scheduler):
            outdated.append(engine.scheduler)
            request.dont_filter = request.meta.pop(ONCE)
        schedule(engine, request)

    def enqueue_request(scheduler, request):
        if request.meta.pop(ONCE, False):
            return scheduler.mqs.push(request) or True
        return enqueue(scheduler, request)

    monkeypatch.setattr(ExecutionEngine, "_schedule_request", schedule_request)
    monkeypatch.setattr(Scheduler, "enqueue_request", enqueue_request)
    monkeypatch.setattr(Scheduler, SUPPORTS, True, raising=False)
    return outdated


class Retrying(Recorder):
    """Retries each page once, as `get_retry_request` does in Scrapy 2.20."""

    def parse(self, response):
        if "retry_times" not in response.meta:
            yield response.request.replace(meta={**response.meta, "retry_times": 1, ONCE: True})


@ensureDeferred
async def test_a_retry_by_meta_key_waits_its_turn_without_a_warning(site, retries_by_meta_key):
    web = site(RULES + "Crawl-delay: 0.1")
    await short_crawl(web.urls(2), Retrying)
    assert sorted(web.pages) == ["/page0", "/page0", "/page1", "/page1"]
    assert min(web.gaps) >= 0.1
    assert retries_by_meta_key == []


@ensureDeferred
async def test_it_also_passes_a_scheduler_that_does_not_know_the_key(site, retries_by_meta_key):
    class Outdated(Scheduler):
        def enqueue_request(self, request):
            is_new = request.dont_filter or not self.df.request_seen(request)
            return is_new and (self.mqs.push(request) or True)

    web = site(RULES + "Crawl-delay: 0.1")
    await short_crawl([web.url()], Retrying, SCHEDULER=Outdated)
    assert web.pages == ["/page"] * 2


@pytest.mark.usefixtures("retries_by_meta_key")
@ensureDeferred
async def test_such_a_retry_is_no_link_of_a_nofollow_page(site):
    web = site(RULES, page=reply(headers={"X-Robots-Tag": "nofollow"}))
    spider = await short_crawl([web.url()], Retrying, RFC9309_OBEY_NOFOLLOW=True)
    assert (web.pages, spider.skips) == (["/page"] * 2, [])


@ensureDeferred
async def test_a_request_awaited_in_a_callback_is_judged_as_a_page(site):
    refusing = reply(200, '<meta name="robots" content="noindex">', {"Content-Type": "text/html"})
    web, items = site(RULES + "Crawl-delay: 0.05", {"/no": refusing}), []

    class Awaiting(Recorder):
        async def parse(self, response):
            url = response.url.replace("/to", "")
            try:  # this is what `await Request(url)` comes to
                await self.crawler.engine.download_async(Request(url))
            except (RobotsDisallowed, UsageRefused):
                return
            yield {"url": url}

    def scraped(item):
        items.append(item["url"])

    plan = [web.url("/to" + path) for path in ("/yes", "/no", "/private")]
    spider = await short_crawl(plan, Awaiting, {"item_scraped": scraped}, RFC9309_PURPOSE="search")
    assert items == [web.url("/yes")]
    skips = sorted((cause, decision.url) for cause, decision in spider.skips)
    assert skips == [("disallowed", web.url("/private")), ("usage_fetched", web.url("/no"))]
    assert min(web.gaps) >= 0.05


@ensureDeferred
async def test_an_errbacks_output_passes_the_usage_middleware_without_a_response(site):
    web, passed = site(RULES), []
    output = [{"lost": "/private"}, Request(web.url("/instead"))]

    class WithErrback(Recorder):
        async def parse(self, response):
            async def from_errback():
                for one in output:
                    yield one

            middleware = self.crawler.get_spider_middleware(UsageMiddleware)
            kept = middleware.process_spider_output_async(None, from_errback())
            passed.extend([one async for one in kept])

    await short_crawl(
        [web.url()], WithErrback, RFC9309_PURPOSE="search", RFC9309_OBEY_NOFOLLOW=True
    )
    assert passed == output


@ensureDeferred
async def test_a_download_that_a_closing_engine_refuses_is_no_outage(site, monkeypatch):
    download, closing = ExecutionEngine.download_async, []

    async def download_unless_closing(engine, request):
        if closing:
            raise RuntimeError("The spider is closing")
        return await download(engine, request)

    def moved_once_closing(handler):
        wait_until(lambda: closing)
        redirect("/moved/robots.txt")(handler)

    class Closing(Recorder):
        async def start(self):
            yield self.prepared(web.url())
            await until(lambda: web.fetches)
            self.close_crawl()
            closing.append(True)

    monkeypatch.setattr(ExecutionEngine, "download_async", download_unless_closing)
    web = site(moved_once_closing)
    spider = await short_crawl([], Closing)
    assert (spider.stops, web.pages) == ([], [])
    assert "unreachable" not in output_of("history", web.origin).lower()


@ensureDeferred
async def test_a_pause_reaches_queued_requests_whose_meta_names_no_slot(site):
    def forget_slot(request):
        request.meta.pop("download_slot", None)

    web = site(RULES, page=in_turn(too_many(1), "page"))
    on = {"request_reached_downloader": forget_slot}
    settings = {"DOWNLOAD_DELAY": 0.1, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}
    spider = await short_crawl(web.urls(4), on=on, **settings)
    assert web.gaps[0] >= 1
    assert len(spider.responses) == 4


@pytest.fixture
def header_names_in_lower_case(monkeypatch):
    """Names keep the case that they came in, which over HTTP/2 is this."""
    normkey, setlist = Headers.normkey, Headers.setlist

    def deprecated_setlist(headers, *arguments):
        # An error, if it is this package that calls.
        warnings.warn("Headers.setlist() is deprecated", DeprecationWarning, stacklevel=2)
        setlist(headers, *arguments)

    monkeypatch.setattr(Headers, "normkey", lambda headers, key: normkey(headers, key).lower())
    monkeypatch.setattr(Headers, "setlist", deprecated_setlist)


@pytest.mark.usefixtures("header_names_in_lower_case")
@ensureDeferred
async def test_a_login_is_borrowed_and_stays_with_its_origin_in_any_letter_case(site):
    elsewhere = site(behind_cookie(RULES), host="127.0.0.2")
    web = site(behind_login(redirect(elsewhere.url("/robots.txt"))))
    headers = {"authorization": "Basic am86c2VjcmV0", "user-agent": "quillbot/2.0"}
    spider = await short_crawl([Request(web.url("/private"), headers=headers)])
    assert spider.errors == [RobotsDisallowed]
    received = {(hit.headers["Authorization"], hit.headers["User-Agent"]) for hit in elsewhere.hits}
    assert received == {(None, "quillbot/2.0")}


@pytest.mark.usefixtures("header_names_in_lower_case")
@ensureDeferred
async def test_a_sites_headers_are_read_in_any_letter_case(site):
    web = site(challenge(), page=in_turn(too_many(1), reply(headers={"X-Robots-Tag": "noindex"})))
    spider = await short_crawl([web.url()], RFC9309_PURPOSE="search", RFC9309_RETRY_DELAY=0.01)
    assert web.gaps[0] >= 1
    assert [cause for cause, _ in spider.skips] == ["usage_fetched"]
    assert spider.stats["robotstxt/challenge_count"] == 1


@pytest.mark.parametrize(
    ("robots", "page", "reason"),
    [(503, "page", "robotstxt_unreachable"), (RULES, 429, "site_refusing")],
    ids=["outage", "refusing"],
)
@ensureDeferred
async def test_a_lost_crawl_closes_as_an_error(site, monkeypatch, robots, page, reason):
    closes = []

    def init(exception, reason="cancelled", *, error=False):
        exception.reason, exception.error = reason, error
        closes.append((reason, error))

    monkeypatch.setattr(CloseSpider, "__init__", init)
    impatient = {"RFC9309_RETRY_DELAY": 0.01, "RFC9309_HOLD_TIMEOUT": 0.1}
    await short_crawl(site(robots, page=page).urls(9), **impatient)
    assert (reason, True) in closes


@pytest.fixture
def queues_that_tell_of_changes(monkeypatch):
    def state(queue):
        return sorted({*queue.queues, *queue._start_queues})

    def telling(method):
        def call(queue, *arguments):
            before = state(queue)
            result = method(queue, *arguments)
            queue.changed |= state(queue) != before
            return result

        return call

    monkeypatch.setattr(ScrapyPriorityQueue, "state", state, raising=False)
    monkeypatch.setattr(ScrapyPriorityQueue, "changed", False, raising=False)
    for name in ("push", "pop"):
        monkeypatch.setattr(ScrapyPriorityQueue, name, telling(getattr(ScrapyPriorityQueue, name)))


@pytest.mark.usefixtures("queues_that_tell_of_changes")
@ensureDeferred
async def test_a_jobs_state_can_be_saved_whenever_it_has_changed(site):
    paced, saved, next_priorities = site(RULES + "Crawl-delay: 60"), [], []

    class Syncing(Scheduler):
        """As with JOBDIR_SYNC_EVERY = 1."""

        def enqueue_request(self, request):
            is_queued = super().enqueue_request(request)
            next_priorities.append(self.dqs.next_priority())
            if self.dqs.changed:
                self.dqs.changed = False
                saved.append(self.dqs.state())
            return is_queued

    class Queueing(Recorder):
        async def start(self):
            yield Request(paced.url(), priority=2)
            await until(lambda: self.responses)
            yield Request(paced.url("/second"), priority=1)
            await until(lambda: self.stats.get("robotstxt/waiting"))
            yield Request(paced.url("/third"), priority=5)
            self.close_crawl()

    await short_crawl([], Queueing, SCHEDULER=Syncing, JOBDIR="job")
    key = f"{paced.origin} quillbot"
    assert saved == [{key: [-2]}, {key: [-1]}, {key: [-5, -1]}]
    assert next_priorities == [-2, -1, None]  # the queue sleeps by then
