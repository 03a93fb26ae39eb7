"""Showing that a fetched page was allowed, and telling a person when an origin changes."""

import asyncio
import csv
import json
from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request

import scrapy_rfc9309
from scrapy_rfc9309 import decision_of
from scrapy_rfc9309.origins.record import DAY
from tests.support.crawls import RULES, Recorder, crawl, messages, seed
from tests.support.web import in_turn, redirect, reply

EXEMPT = {"dont_obey_robotstxt": True}


@ensureDeferred
async def test_a_decision_belongs_to_its_own_page_and_does_not_travel_in_meta(site):
    other = site(404)
    web = site(RULES + "Allow: /private/open", {"/away": redirect(other.url())})

    class Following(Recorder):
        def parse(self, response):
            self.responses.append(response)
            if response.url.endswith("/open"):
                yield response.follow("/unchecked", meta={**response.meta, **EXEMPT})
                yield response.follow("/away", meta=response.meta)

    spider = await crawl([web.url("/private/open")], Following)
    decisions = {response.url: decision_of(response) for response in spider.responses}
    assert decisions[web.url("/private/open")].verdict.rule.text == "Allow: /private/open"
    assert decisions[web.url("/unchecked")] is None
    assert (decisions[other.url()].url, decisions[other.url()].outcome) == (other.url(), "missing")


@pytest.mark.parametrize("name", ["fetched.jsonl", "fetched.csv"])
@ensureDeferred
async def test_the_fetched_file_has_a_row_for_each_request_that_the_server_received(site, name):
    busy = in_turn(reply(429, headers={"Retry-After": 1}), "page")
    web = site(RULES, {"/page0": busy, "/page1": redirect("/moved")})
    plan = [
        *web.urls(5),
        web.url("/private"),
        Request(web.url("/private/x"), meta=EXEMPT),
        "data:,",
    ]
    await crawl(plan, RFC9309_FETCHED_FILE=name, DOWNLOAD_DELAY=0.05)
    lines = Path(name).read_text().splitlines()
    rows = list(csv.DictReader(lines) if name.endswith(".csv") else map(json.loads, lines))
    assert sorted(row["url"] for row in rows) == sorted(map(web.url, web.pages))
    assert len(rows) == 8
    for row in rows:
        assert row["requested_at"].endswith("+00:00")
        is_checked = "/private" not in row["url"]
        assert row["reason"] == ("no_match" if is_checked else "not_checked")
        assert bool(row["version"]) == is_checked


@ensureDeferred
async def test_a_page_from_the_http_cache_did_not_go_out(site):
    web = site(RULES)
    for _ in range(2):
        await crawl([web.url()], RFC9309_FETCHED_FILE="fetched.jsonl", HTTPCACHE_ENABLED=True)
    assert len(Path("fetched.jsonl").read_text().splitlines()) == len(web.pages) == 1


class Alerted(Recorder):
    @classmethod
    def from_crawler(cls, crawler, **kwargs):
        spider = super().from_crawler(crawler, **kwargs)
        spider.alerts = []
        for name in ("origin_stopped", "origin_resumed", "robots_changed"):
            crawler.signals.connect(spider.alert, getattr(scrapy_rfc9309, name))
        return spider

    async def alert(self, **details):
        self.alerts.append(details)
        await asyncio.sleep(0.3)
        details["was_awaited"] = True


@ensureDeferred
async def test_an_outage_and_a_new_file_each_send_one_signal(site, store_url):
    web = site(in_turn(503, 503, RULES))
    seed(store_url, web.origin, (2 * DAY, "User-agent: *\nDisallow: /old"))
    spider = await crawl([web.url()], Alerted, RFC9309_STORE=store_url, RFC9309_RETRY_DELAY=0.1)
    stopped, resumed, changed = spider.alerts
    assert stopped["signal"] is scrapy_rfc9309.origin_stopped
    assert (stopped["origin"], stopped["error"], stopped["status"]) == (web.origin, "HTTP 503", 503)
    assert resumed["signal"] is scrapy_rfc9309.origin_resumed
    assert (resumed["basis"], resumed["since"]) == ("fresh", stopped["since"])
    assert changed["signal"] is scrapy_rfc9309.robots_changed
    assert changed["old_robots"].lines[-1] == "Disallow: /old"
    assert changed["new_robots"].lines[-1] == "Disallow: /private"
    assert all(web.origin in alert["message"] and alert["was_awaited"] for alert in spider.alerts)


@pytest.mark.parametrize(
    ("past", "expected"),
    [([], []), ([(2 * DAY, RULES)], []), ([(2 * DAY, RULES), (600, 503)], ["origin_resumed"])],
    ids=["first fetch", "the same file", "an earlier crawl's outage"],
)
@ensureDeferred
async def test_a_working_origin_sends_no_false_alert(site, sqlite_url, past, expected):
    web = site(RULES)
    seed(sqlite_url, web.origin, *past)
    spider = await crawl([web.url()], Alerted, RFC9309_STORE=sqlite_url)
    signals = [getattr(scrapy_rfc9309, name) for name in expected]
    assert [alert["signal"] for alert in spider.alerts] == signals


@pytest.mark.parametrize(
    ("answer", "code", "words"),
    [
        (403, "http_403", "HTTP 403"),
        (RULES.encode("utf-16-le"), None, "UTF-16"),
        (r"{\rtf1\ansi User-agent: *\par Disallow: /private}", None, "RTF"),
        (redirect("/robots.txt"), "redirects", "lead nowhere"),
    ],
    ids=["403", "UTF-16", "RTF", "a loop"],
)
@ensureDeferred
async def test_a_site_without_rules_for_an_odd_reason_is_told_of_once(
    site, sqlite_url, caplog, answer, code, words
):
    web = site(answer)
    for _ in ("fetched", "from the store"):
        caplog.clear()
        spider = await crawl(web.urls(3), RFC9309_STORE=sqlite_url)
        _, notice, summary = messages(caplog, "INFO")
        assert notice.startswith(f"{web.origin}/robots.txt")
        assert words in notice
        [stat] = [name for name in spider.stats if name.startswith("robotstxt/oddity_count/")]
        assert (spider.stats[stat], stat.endswith(code or "")) == (1, True)
        assert f"1  {stat.rpartition('/')[2]}, such as {web.origin}" in summary


@pytest.mark.parametrize("answer", [RULES, 404, ""])
@ensureDeferred
async def test_a_clean_file_or_a_404_says_nothing_more(site, caplog, answer):
    await crawl([site(answer).url()])
    assert messages(caplog, "INFO")[1:] == [
        'In robots.txt this crawl answers to "quillbot", else to "*"'
    ]
