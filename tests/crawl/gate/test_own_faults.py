"""A fault in this package is logged as ours, and the crawl goes on obeying."""

import json
from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred
from scrapy.statscollectors import MemoryStatsCollector

from scrapy_rfc9309 import RobotsDisallowed, RobotsTxt, RobotsUnreachable, SiteBlocked
from scrapy_rfc9309.origins.files import File
from scrapy_rfc9309.origins.pages import Pages
from scrapy_rfc9309.origins.throttle import Throttle
from tests.support.crawls import RULES, output_of, short_crawl, until
from tests.support.web import in_turn


def tracebacks(caplog):
    """The logger and level of each record that has the traceback of the planted fault."""
    return [
        (record.name, record.levelname)
        for record in caplog.records
        if record.exc_info and "on purpose" in str(record.exc_info[1])
    ]


async def crawl_with_one_fault(site, caplog):
    web = site(RULES)
    spider = await short_crawl(web.urls(3))
    assert (web.pages, spider.errors) == ([], [RobotsUnreachable] * 3)
    assert tracebacks(caplog) == [("scrapy_rfc9309", "ERROR")]
    assert spider.stops == []
    assert "unreachable" not in output_of("history", web.origin).lower()


def failing_once(function, is_due):
    faults = [RuntimeError("on purpose")]

    def call(*arguments, **named):
        if faults and is_due(*arguments):
            raise faults.pop()
        return function(*arguments, **named)

    return call


@ensureDeferred
async def test_a_fault_in_reading_the_file_is_no_outage_of_the_site(site, caplog, monkeypatch):
    parse = failing_once(RobotsTxt.parse, lambda body, *rest: "private" in str(body))
    monkeypatch.setattr(RobotsTxt, "parse", staticmethod(parse))
    await crawl_with_one_fault(site, caplog)


@ensureDeferred
async def test_a_fault_in_counting_a_fetch_is_no_outage_of_the_site(site, caplog, monkeypatch):
    counting = failing_once(
        MemoryStatsCollector.inc_value, lambda stats, key, *rest: key == "robotstxt/response_count"
    )
    monkeypatch.setattr(MemoryStatsCollector, "inc_value", counting)
    await crawl_with_one_fault(site, caplog)


@ensureDeferred
async def test_the_periodic_work_goes_on_after_a_fault(site, caplog, monkeypatch):
    web, rules = site(RULES + "Crawl-delay: 60"), Path("sites.json")
    rules.write_text("{}")
    setting = failing_once(
        MemoryStatsCollector.set_value,
        lambda stats, key, *rest: key == "robotstxt/waiting" and web.pages,
    )
    monkeypatch.setattr(MemoryStatsCollector, "set_value", setting)

    async def plan():
        for url in web.urls(3):
            yield url
        await until(lambda: tracebacks(caplog))
        rules.write_text(json.dumps({web.origin: {"block": True}}))

    spider = await short_crawl(plan, RFC9309_SITES=str(rules))
    assert (len(web.pages), spider.errors) == (1, [SiteBlocked] * 2)
    assert tracebacks(caplog) == [("scrapy_rfc9309", "ERROR")]


@pytest.mark.parametrize(
    ("owner", "step"),
    [
        (Pages, "answered"),
        (Throttle, "failed"),
        (Throttle, "served"),
        (Pages, "hold"),
        (File, "settle"),
        (RobotsTxt, "pace"),
    ],
)
@ensureDeferred
async def test_a_fault_in_the_state_machine_leaves_no_request_waiting(
    site, caplog, monkeypatch, owner, step
):
    web = site(RULES + "Crawl-delay: 0.05", page=in_turn(429, 429, 429, "page"))
    monkeypatch.setattr(owner, step, failing_once(getattr(owner, step), lambda *_: True))
    spider = await short_crawl([*web.urls(12), web.url("/private")], RFC9309_MAX_BACKOFF=0.05)
    assert sorted(response.url for response in spider.responses) == sorted(web.urls(12))
    assert spider.errors == [RobotsDisallowed]
    assert tracebacks(caplog) == [("scrapy_rfc9309", "ERROR")]
