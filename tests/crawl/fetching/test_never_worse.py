"""Ordinary sites that Scrapy's own middleware obeys, crawled with it and with ours."""

import brotli
import pytest
from pytest_twisted import ensureDeferred

from tests.support.answers import behind_cookie, only_if, raw_deflate, refresh
from tests.support.crawls import crawl
from tests.support.web import reply

RULES = "User-agent: *\nDisallow: /private/\n"
OWLBOT = "Mozilla/5.0 (X11; Linux x86_64; owlbot/1.0; +https://site.example/bot)"


def to_badbot(answer):
    return only_if(lambda headers: "badbot" in headers["User-Agent"], answer, RULES)


def coded(body, coding):
    return reply(200, body, {"Content-Encoding": coding})


# Each case is the site's answer, and the agents that crawl it in turn. The last one is judged.
CASES = {
    "403 to an earlier crawler": (to_badbot(403), ["badbot/1", "goodbot"]),
    "503 to an earlier crawler": (to_badbot(503), ["badbot/1", "goodbot"]),
    "empty file for an earlier crawler": (to_badbot(""), ["badbot/1", "goodbot"]),
    "ban for an earlier crawler": (
        to_badbot("User-agent: *\nDisallow: /"),
        ["badbot/1", "goodbot"],
    ),
    "label that is no coding": (coded(RULES, "binary"), ["goodbot"]),
    "raw deflate": (coded(raw_deflate(RULES), "deflate"), ["goodbot"]),
    "brotli": (coded(brotli.compress(RULES.encode()), "br"), ["goodbot"]),
    "cookie check": (behind_cookie(RULES), ["goodbot"]),
    "meta refresh": (refresh("/moved/robots.txt"), ["goodbot"]),
    "no-break space": (RULES.replace("Disallow: ", "Disallow:\u00a0"), ["goodbot"]),
    "name inside the bracket": (RULES.replace("*", "owlbot"), [OWLBOT]),
}


async def pages_fetched(web, agents, **settings):
    for agent in agents:
        web.hits.clear()
        await crawl([web.url("/open"), web.url("/private/1")], USER_AGENT=agent, **settings)
    return set(web.pages)


@pytest.mark.parametrize("case", CASES)
@ensureDeferred
async def test_we_obey_every_site_that_scrapys_middleware_obeys(site, sqlite_url, case):
    answer, agents = CASES[case]
    web = site(answer, {"/moved/robots.txt": RULES})
    theirs = await pages_fetched(web, agents, ADDONS={})
    ours = await pages_fetched(web, agents, RFC9309_STORE=sqlite_url, RFC9309_HOLD_TIMEOUT=0)
    assert ours == {"/open"}
    assert theirs == {"/open"}
