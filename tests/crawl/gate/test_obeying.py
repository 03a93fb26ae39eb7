import asyncio
import pickle

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request, signals
from scrapy.exceptions import IgnoreRequest

from scrapy_rfc9309 import RobotsDisallowed, RobotsTxt, RobotsUnreachable
from scrapy_rfc9309.stores import open_store
from tests.support.crawls import RULES, Recorder, crawl, messages, until
from tests.support.web import redirect, reply

NAMED = "User-agent: *\nDisallow: /star\n\nUser-agent: owlbot\nDisallow: /owl\n"


@ensureDeferred
async def test_a_disallowed_page_is_never_requested_and_its_line_is_named(site, caplog):
    shop = site("# shop\nUser-agent: quillbot\nDisallow: /private/\n")
    spider = await crawl([shop.url("/open"), shop.url("/private/a"), shop.url("/private/b")])

    assert shop.pages == ["/open"]
    assert spider.errors == [RobotsDisallowed] * 2
    decision = spider.decisions[0]
    assert (decision.verdict.rule.line, decision.verdict.group.line) == (3, 2)
    assert (decision.basis, decision.outcome, decision.status) == ("fresh", "fetched", 200)
    assert (decision.agent, decision.robots_url) == ("quillbot/1.0", shop.url("/robots.txt"))
    assert [decision for _, decision in spider.skips] == spider.decisions
    assert messages(caplog, "INFO")[1:] == [
        'In robots.txt this crawl answers to "quillbot", else to "*"',
        f'Forbidden by robots.txt: <GET {decision.url}> line 3 "Disallow: /private/" '
        '(group: line 2 "User-agent: quillbot"; fetched 0 s ago)',
        "The robots.txt rules that skipped most:\n"
        f'       2  {shop.origin}/robots.txt line 3 "Disallow: /private/"',
    ]
    assert len(messages(caplog, "DEBUG")) == 1
    assert {key: value for key, value in spider.stats.items() if "robotstxt" in key} == {
        "robotstxt/forbidden": 2,
        "robotstxt/request_count": 1,
        "robotstxt/response_count": 1,
        "robotstxt/response_status_count/200": 1,
        "robotstxt/waiting": 0,
    }


@ensureDeferred
async def test_the_exception_is_scrapys_in_type_and_words_and_can_be_pickled(site):
    error = (await crawl([site(RULES).url("/private")])).failures[0].value
    assert isinstance(error, IgnoreRequest)
    assert str(error) == (
        f'Forbidden by robots.txt: {error.decision.url}, by line 2 "Disallow: /private"'
    )
    assert pickle.loads(pickle.dumps(error)).decision == error.decision


@pytest.mark.parametrize("delay", [0.3, 1.5])
@ensureDeferred
async def test_nothing_slips_out_while_robots_txt_loads(site, delay):
    slow = site(reply(200, RULES, delay=delay))
    spider = await crawl(slow.urls(12, "/private"), RFC9309_HOLD_TIMEOUT=0)
    assert [hit.path for hit in slow.hits] == ["/robots.txt"]
    assert spider.errors == [RobotsDisallowed] * 12


@ensureDeferred
async def test_a_redirect_to_a_disallowed_url_on_another_origin_stops_there(site):
    other = site(RULES)
    first = site(404, {"/page": redirect(other.url("/private"))})
    spider = await crawl([first.url()])
    assert other.pages == []
    assert spider.decisions[0].url == other.url("/private")


class OwlSpider(Recorder):
    user_agent = "owlbot"


@pytest.mark.filterwarnings("ignore:.*user_agent")
@pytest.mark.parametrize(
    ("settings", "headers"),
    [
        ({"USER_AGENT": "Mozilla/5.0 (compatible; OwlBot/2.0)"}, {}),
        ({"DEFAULT_REQUEST_HEADERS": {"user-agent": "owlbot"}}, {}),
        ({"DEFAULT_REQUEST_HEADERS": {"User-Agent": "other"}}, {"User-Agent": "owlbot/3"}),
        ({"spider": OwlSpider}, {}),
    ],
)
@ensureDeferred
async def test_the_agent_is_the_header_that_really_goes_out(site, settings, headers):
    web = site(NAMED)
    await crawl([Request(web.url(path), headers=headers) for path in ("/owl", "/star")], **settings)
    assert web.pages == ["/star"]
    assert all("owlbot" in hit.headers["User-Agent"].lower() for hit in web.hits)


@pytest.mark.parametrize(
    "settings", [{"ROBOTSTXT_USER_AGENT": "owlbot"}, {"RFC9309_FALLBACK_AGENTS": "no, owlbot"}]
)
@ensureDeferred
async def test_settings_can_choose_another_group_than_the_header(site, settings):
    web = site(NAMED)
    plan = [Request(web.url(path), headers={"User-Agent": "x"}) for path in ("/owl", "/star")]
    await crawl(plan, **settings)
    assert web.pages == ["/star"]


@ensureDeferred
async def test_exempt_requests_and_other_schemes_pass_unchecked(site):
    web = site(RULES)
    spider = await crawl([Request(web.url("/private"), meta={"dont_obey_robotstxt": 1}), "data:,x"])
    assert [hit.path for hit in web.hits] == ["/private"]
    assert len(spider.responses) == 2


@ensureDeferred
async def test_rules_are_refreshed_in_mid_crawl(site):
    web = site("")

    async def plan():
        yield web.url("/private/before")
        await until(lambda: web.pages)
        web.robots = RULES
        await asyncio.sleep(0.6)
        yield web.url("/private/after")

    await crawl(plan, RFC9309_TTL=0.5)
    assert [hit.path for hit in web.hits] == ["/robots.txt", "/private/before", "/robots.txt"]


@ensureDeferred
async def test_a_ttl_shorter_than_a_fetch_still_lets_requests_through(site):
    web = site(reply(200, RULES, delay=0.05))
    await crawl(web.urls(30), RFC9309_TTL=0.001)
    assert len(web.pages) == 30


@pytest.mark.skipif(not hasattr(signals, "robots_parsed"), reason="the signal came in Scrapy 2.18")
@ensureDeferred
async def test_robots_parsed_fires_for_a_fetched_and_for_a_stored_copy(site, sqlite_url):
    web, seen = site(RULES + "Crawl-delay: 0.01"), []

    def parsed(robotparser, request):
        allowed = robotparser.allowed(web.url("/private"), b"quillbot")
        seen.append((request.url, allowed, robotparser.crawl_delay("quillbot")))

    for _ in range(2):
        await crawl([web.url()], on={"robots_parsed": parsed}, RFC9309_STORE=sqlite_url)
    assert len(web.fetches) == 1
    assert seen == [(web.url(), False, 0.01)] * 2


@ensureDeferred
async def test_credentials_are_neither_logged_nor_stored(site, sqlite_url, caplog, tmp_path):
    web = site(RULES)
    secret = web.origin.replace("//", "//jo:hunter2@")
    plan = [Request(f"{secret}/private", headers={"Referer": f"{secret}/"}), web.url()]
    await crawl(plan, RFC9309_STORE=sqlite_url, RFC9309_SKIPPED_FILE="skipped.csv")

    assert len(web.fetches) == 1
    [skip] = open_store(sqlite_url).skips_of(web.url("/private"))
    assert (skip.referer, skip.spider, skip.cause) == (web.url("/"), "recorder", "disallowed")
    assert "hunter2" not in "".join(messages(caplog, "INFO"))
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.iterdir())


@ensureDeferred
async def test_a_sites_text_cannot_steer_the_terminal_or_the_log(site, caplog):
    web = site("User-agent: *\nDisallow: /\x1b[2J\u2028%s\n")
    await crawl([web.url("/%1B%5B2J%E2%80%A8%s")])
    assert r'"Disallow: /\x1b[2J\u2028%s"' in messages(caplog, "INFO")[2]


@ensureDeferred
async def test_an_international_host_has_one_origin_however_it_is_spelt(site):
    proxy = site(RULES)
    urls = ["http://BÜCHER.example/private", "http://xn--bcher-kva.example:80/open"]
    await crawl([Request(url, meta={"proxy": proxy.origin}) for url in urls])
    assert [hit.path for hit in proxy.fetches] == ["http://xn--bcher-kva.example/robots.txt"]
    assert [path[-5:] for path in proxy.pages] == ["/open"]


@ensureDeferred
async def test_an_ipv6_host_gets_a_decision(site):
    try:
        web = site(RULES, host="::1")
    except OSError:
        pytest.skip("no IPv6 loopback")
    spider = await crawl([web.url("/private")], RFC9309_HOLD_TIMEOUT=0)
    assert spider.decisions[0].robots_url == web.url("/robots.txt")
    assert web.pages == []


@ensureDeferred
async def test_a_url_without_a_host_gets_a_clear_error():
    request = Request("http://127.0.0.1/")
    request._url = "http://:80/page"  # newer versions of Scrapy refuse to build it
    [failure] = (
        await crawl([request], SCHEDULER_PRIORITY_QUEUE="scrapy.pqueues.ScrapyPriorityQueue")
    ).failures
    assert "Cannot tell which site 'http://:80' names" in str(failure.value)


@ensureDeferred
async def test_a_bug_in_the_fetch_path_wakes_every_waiter_and_lets_no_page_out(site, monkeypatch):
    def broken(body):
        raise RuntimeError("on purpose")

    monkeypatch.setattr(RobotsTxt, "parse", broken)
    web = site(RULES)
    spider = await crawl(web.urls(12), RFC9309_HOLD_TIMEOUT=0.3)
    assert web.pages == []
    assert spider.errors == [RobotsUnreachable] * 12


@ensureDeferred
async def test_an_evicted_origin_comes_back_from_the_store(site, sqlite_url):
    sites = [site(RULES) for _ in range(6)]

    async def plan():
        for number in range(2):
            for web in sites:
                yield web.url(f"/private{number}")
                yield web.url(f"/page{number}")
                await until(lambda: len(web.pages) > number)  # noqa: B023

    await crawl(plan, RFC9309_STORE=sqlite_url, RFC9309_CACHE_SIZE=2)
    for web in sites:
        assert [hit.path for hit in web.hits] == ["/robots.txt", "/page0", "/page1"]


@pytest.mark.parametrize("is_like_2_20", [False, True])
@pytest.mark.parametrize("others", [0, 1])
@ensureDeferred
async def test_a_crawl_whose_start_is_forbidden_says_by_which_line(
    site, caplog, monkeypatch, is_like_2_20, others
):
    monkeypatch.setattr("scrapy_rfc9309.crawl.session.REPORTS_FORBIDDEN_START", is_like_2_20)
    web = site(RULES)
    spider = await crawl([*web.urls(2, "/private"), *web.urls(others)])
    warnings = [text for text in messages(caplog, "WARNING") if "start requests" in text]
    line = f'{web.origin}/robots.txt line 2 "Disallow: /private"'
    assert [text.endswith(line) for text in warnings] == ([] if others else [True])
    is_denied = is_like_2_20 and not others
    assert spider.stats["finish_reason"] == ("robotstxt_denied" if is_denied else "finished")
