"""The helper for users' unit tests."""

from dataclasses import replace

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.http import HtmlResponse

from scrapy_rfc9309 import (
    RobotsDisallowed,
    UsageRefused,
    decision_of,
    make_decision,
    permissions_of,
)
from tests.support.crawls import crawl

ROBOTS = "User-agent: *\nContent-Signal: ai-train=no\nDisallow: /private\nUser-agent: a\nAllow: /\n"
URL = "https://shop.example/page"


@ensureDeferred
async def test_it_is_the_decision_of_a_real_crawl(site):
    url = site(ROBOTS).url("/café")
    spider = await crawl([url])
    real = decision_of(spider.responses[0])
    made = make_decision(ROBOTS, url, agent=real.agent)
    assert replace(made, fetched_at=real.fetched_at) == real


@pytest.mark.parametrize("own_request", [None, Request(URL, meta={"mine": 1})])
def test_a_hand_built_response_keeps_it(own_request):
    body = b'<meta name="robots" content="nofollow">'
    response = HtmlResponse(URL, body=body, request=own_request)
    assert decision_of(response) is None
    decision = make_decision(ROBOTS, response)
    assert decision_of(response) == decision_of(response.replace(body=b"")) == decision
    assert decision.version == make_decision(ROBOTS.encode(), URL).version
    permissions = permissions_of(response)
    assert (permissions.ai_train.line, permissions.follow.allowed) == (2, False)
    assert response.meta == ({"mine": 1} if own_request else {})


def test_it_makes_the_exceptions_of_an_errback():
    private = "https://shop.example/private"
    assert "line 3" in str(RobotsDisallowed(make_decision(ROBOTS, private)))
    assert make_decision(ROBOTS, private, agent="a/1.0").allowed
    assert "ai-train=no" in str(UsageRefused(make_decision(ROBOTS, URL, purpose="ai-train")))


def test_a_mistake_is_named():
    with pytest.raises(ValueError, match="Not a full http"):
        make_decision(ROBOTS, "/page")
    with pytest.raises(ValueError, match="one of search, ai-train, ai-input"):
        make_decision(ROBOTS, URL, purpose="training")
    with pytest.raises(TypeError, match="a URL or a Response, not Request"):
        make_decision(ROBOTS, Request(URL))
