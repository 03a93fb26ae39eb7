"""Pages that were requested and never came: their records, and the verdict on the run."""

import logging
import time
from contextlib import closing
from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred
from scrapy import FormRequest, Request
from scrapy.exceptions import IgnoreRequest

from scrapy_rfc9309.crawl.recording import losses
from scrapy_rfc9309.runs import Loss, latest_runs, run_faults
from scrapy_rfc9309.stores import open_store
from tests.support.answers import too_many, waf_challenge
from tests.support.crawls import FILES, RULES, Recorder, messages, short_crawl
from tests.support.web import hang, in_turn, redirect, reply, reset, respond

ONE_BY_ONE = {"CONCURRENT_REQUESTS": 1}


class Ledger:
    """Crawls on one store, and reads what they left in it."""

    def __init__(self, url):
        self.url = url

    async def crawl(self, plan, spider=Recorder, **settings):
        usual = {"RFC9309_STORE": self.url, "RFC9309_MAX_BACKOFF": 0}
        return await short_crawl(plan, spider, **usual | settings)

    def read(self, question):
        with closing(open_store(self.url)) as store:
            return question(store)

    @property
    def run(self):
        [run] = latest_runs(self.read(lambda store: store.runs()), time.time())
        return run

    @property
    def failures(self):
        skips = self.read(lambda store: list(store.skips()))
        return {skip.decision.url: skip for skip in skips if skip.cause == "failed"}


@pytest.fixture
def ledger(sqlite_url):
    return Ledger(sqlite_url)


class Persistent(Recorder):
    """Its errback asks once more."""

    def failed(self, failure):
        if not failure.request.dont_filter:
            yield failure.request.replace(dont_filter=True)


class Dropping:
    def process_request(self, request):
        if request.url.endswith("/dropped"):
            raise IgnoreRequest


@ensureDeferred
async def test_each_way_of_failing_is_recorded_with_its_tries_and_referer(site, store_url):
    ways = {
        "/500": (500, "HTTP 500", 3),
        "/429": (429, "HTTP 429", 3),
        "/400": (400, "HTTP 400", 1),
        "/later": (too_many(1, 403), "HTTP 403 with Retry-After", 1),
        "/reset": (reset, "the connection broke off", 3),
        "/hang": (hang, "the request timed out", 3),
        "/waf": (waf_challenge(), "a challenge by AWS WAF (HTTP 202)", 1),
        "/loop": (redirect("/loop"), "it redirects more often than REDIRECT_MAX_TIMES", 1),
        "/huge": ("x" * 5000, "it is larger than DOWNLOAD_MAXSIZE", 1),
    }
    web, ledger = site(RULES, {path: way[0] for path, way in ways.items()}), Ledger(store_url)
    plan = [Request(web.url(p), headers={"Referer": web.url("/")}, dont_filter=True) for p in ways]
    plan[list(ways).index("/hang")].meta["download_timeout"] = 0.3
    spider = await ledger.crawl([web.url(), *plan], DOWNLOAD_MAXSIZE=4000, REDIRECT_MAX_TIMES=2)

    found = {url: (skip.decision.answer, skip.tries) for url, skip in ledger.failures.items()}
    assert found == {web.url(path): way[1:] for path, way in ways.items()}
    assert ledger.failures[web.url("/500")].referer == web.url("/")
    run = ledger.run
    assert (run.pages, run.failed, run.missed, run.is_complete) == (1, 9, {"failed": 9}, False)
    assert (spider.skips, run.skips) == ([], {})


@ensureDeferred
async def test_what_is_gone_handled_or_dropped_on_purpose_is_no_failure(site, ledger):
    web = site(RULES, {"/404": 404, "/410": 410, "/400": 400, "/418": 418, "/304": 304})
    handled = Request(web.url("/400"), meta={"handle_httpstatus_list": [400]})
    plan = [handled, *map(web.url, ("/404", "/410", "/418", "/304", "/dropped", "/private"))]
    await ledger.crawl(plan, HTTPERROR_ALLOWED_CODES=[418], DOWNLOADER_MIDDLEWARES={Dropping: 600})
    assert (ledger.failures, ledger.run.pages, ledger.run.is_complete) == ({}, 3, True)


@ensureDeferred
async def test_a_media_file_and_an_unchecked_page_fail_too(site, ledger, caplog):
    web = site(RULES, {"/a.png": 500, "/moved.png": redirect("/b.png"), "/private": 500})
    files = {"file_urls": [web.url("/a.png"), web.url("/moved.png")]}
    unchecked = Request(web.url("/private"), meta={"dont_obey_robotstxt": True})
    await ledger.crawl([web.url(), files, unchecked, "file:///no/such/file"], **FILES)
    caplog.clear()  # Scrapy logs a traceback for each file that fails
    assert set(ledger.failures) == {*files["file_urls"], unchecked.url}
    assert ledger.run.missed == {"failed": 4}


@ensureDeferred
async def test_a_page_that_comes_later_is_not_lost_and_one_that_fails_twice_counts_once(
    site, store_url
):
    routes = {"/again": in_turn(400, "page"), "/a": redirect("/b"), "/b": in_turn(400, "page")}
    web = site(RULES, {**routes, "/retried": in_turn(500, "page"), "/never": 400})
    ledger = Ledger(store_url)
    await ledger.crawl(list(map(web.url, ("/again", "/a", "/retried", "/never"))), Persistent)
    assert web.pages.count("/never") == 2
    assert list(ledger.failures) == [web.url("/never")]
    assert (ledger.run.pages, ledger.run.failed) == (3, 1)
    assert ledger.run.losses == [Loss(web.origin, "failed", 1, "HTTP 400")]


@ensureDeferred
async def test_another_post_to_the_same_url_makes_up_for_nothing(site, ledger):
    def search(handler):
        body = handler.rfile.read(int(handler.headers["Content-Length"]))
        respond(handler, 400 if body == b"page=1" else "page")

    web = site(RULES, page=search)
    plan = [FormRequest(web.url(), formdata={"page": str(n)}, priority=-n) for n in range(3)]
    await ledger.crawl(plan, **ONE_BY_ONE)
    assert (list(ledger.failures), ledger.run.missed) == ([web.url()], {"failed": 1})


@ensureDeferred
async def test_failures_beyond_those_that_are_remembered_still_count(site, ledger, monkeypatch):
    monkeypatch.setattr(losses, "PAGES_REMEMBERED", 3)
    await ledger.crawl(site(RULES, page=400).urls(8))
    assert (len(ledger.failures), ledger.run.missed) == (8, {"failed": 8})


@pytest.mark.parametrize("path", ["/private", "/gone"])
@ensureDeferred
async def test_a_run_without_a_page_is_incomplete_and_warns(site, ledger, caplog, path):
    await ledger.crawl([site(RULES, {"/gone": 404}).url(path)])
    assert (ledger.run.is_complete, run_faults(ledger.run)) == (False, ["It got no page at all"])
    warning = "scrapy_rfc9309", logging.WARNING, "This run is incomplete:\n  It got no page at all"
    assert warning in caplog.record_tuples


@pytest.mark.parametrize(
    ("answers", "lost"),
    [
        ([200, 401, 403, 200, 403], 0),
        ([200, *[403] * 9, 200, *[403] * 9], 0),
        ([403], 0),
        ([200, *[403] * 10], 10),
        ([*[401] * 12, 200], 12),
        ([200, *[403] * 11, 200], 11),
    ],
)
@ensureDeferred
async def test_the_warning_and_the_verdict_agree_on_what_a_ban_is(
    site, ledger, caplog, answers, lost
):
    web = site(RULES, page=in_turn(*answers))
    spider = await ledger.crawl(web.urls(len(answers)), **ONE_BY_ONE)
    assert len(ledger.failures) == ledger.run.failed == len(answers) - answers.count(200)
    assert ledger.run.missed == ({"denied": lost} if lost else {})
    is_warned = any("answers pages with HTTP 40" in one for one in messages(caplog, "WARNING"))
    assert is_warned == bool(spider.stops) == bool(lost)
    pause = ledger.read(lambda store: store.pause(web.origin))
    state = "over" if answers[-1] == 200 else "denied"
    assert (pause and pause.state) == (state if lost else None)


@ensureDeferred
async def test_a_ban_is_over_when_a_later_run_is_served(site, ledger):
    web = site(RULES, page=in_turn(*[reply(402, headers={"crawler-price": "USD 0.01"})] * 10, "a"))
    for state in ("denied", "over"):
        await ledger.crawl(web.urls(10))
        pause = ledger.read(lambda store: store.pause(web.origin))
        assert (pause.state, pause.answer) == (state, "HTTP 402, crawler-price USD 0.01")
    assert ledger.run.is_complete


@ensureDeferred
async def test_a_resumed_job_answers_for_its_earlier_parts_until_it_gets_their_pages(site, ledger):
    web = site(RULES, {"/bad": in_turn(400, "page"), "/members": 403})
    await ledger.crawl([web.url("/bad"), web.url("/a")], JOBDIR="job")
    await ledger.crawl([web.url("/members")], JOBDIR="job")
    assert (ledger.run.pages, ledger.run.missed) == (0, {"failed": 1})
    assert run_faults(ledger.run)[0] == "1 page failed"
    assert ledger.failures[web.url("/bad")].run in ledger.run.ids

    await ledger.crawl([Request(web.url("/bad"), dont_filter=True)], JOBDIR="job")
    assert (ledger.run.is_complete, list(ledger.failures)) == (True, [web.url("/members")])


@ensureDeferred
async def test_a_job_whose_earlier_part_did_not_close_is_incomplete(site, ledger):
    web, file, at_start = site(RULES), Path("job/rfc9309-losses.json"), []
    web.page = lambda handler: (at_start.append(file.read_bytes()), respond(handler, "page"))
    await ledger.crawl([web.url("/a")], JOBDIR="job")
    for number, left in enumerate([at_start[0], b"{"]):  # as a kill or a full disk leaves it
        file.write_bytes(left)
        await ledger.crawl([web.url(f"/{number}")], JOBDIR="job")
        assert run_faults(ledger.run)[0].startswith("An earlier part of this job was killed")
    await ledger.crawl([web.url()], JOBDIR="another")
    assert ledger.run.is_complete


@ensureDeferred
async def test_each_new_rule_is_named_with_its_own_pages(site, ledger):
    web = site(reply(200, RULES))
    plan = list(map(web.url, ("/a1", "/a2", "/b", "/c")))
    await ledger.crawl(plan)
    web.robots = RULES + "Disallow: /a\nDisallow: /b\n"
    await ledger.crawl(plan, RFC9309_TTL=0.001)
    assert [(loss.count, loss.detail) for loss in ledger.run.losses] == [
        (2, 'line 3 "Disallow: /a"'),
        (1, 'line 4 "Disallow: /b"'),
    ]
