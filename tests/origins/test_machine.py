"""Faults that the simulation has found, each in the fewest steps."""

import pytest

from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.holding import Activity, HoldPolicy
from scrapy_rfc9309.origins.machine import Origin, Rules
from scrapy_rfc9309.origins.pause import Backoff, Reply
from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import Fetch, record_after
from scrapy_rfc9309.robots import RobotsTxt

ORIGIN = "http://a.example"


@pytest.fixture
def origin():
    return Origin(
        ORIGIN, Rules(Policy(ttl=10), HoldPolicy(), Backoff(5, 600), 600), Activity(), None
    )


def page(origin, **stage):
    return m.Ask(origin, object(), f"{ORIGIN}/page", "bot", "bot", **stage)


def fetch_robots(origin, lines, now):
    """It is unreachable if `lines` is None."""
    [get] = origin.receive(m.NextInLine(page(origin)), now)
    fetch, content = Fetch("unreachable", now), None
    if lines is not None:
        fetch = Fetch("fetched", now, version=lines)
        content = RobotsTxt.parse(f"User-agent: *\n{lines}".encode())
    origin.receive(m.FileArrived(get, record_after(ORIGIN, get.known, fetch), content, now), now)


def test_a_request_that_has_waited_at_the_wire_is_decided_on_again(origin):
    fetch_robots(origin, "Crawl-delay: 20", 0)
    waited = page(origin, is_sending=True, has_waited=True)
    assert origin.status(waited, 20).reason == "fetch"
    fetch_robots(origin, "Disallow: /page", 20)
    assert origin.status(waited, 20).cause == "disallowed"


def test_requests_that_were_let_pass_before_an_outage_keep_the_delay(origin):
    fetch_robots(origin, "Crawl-delay: 20", 0)
    fetch_robots(origin, None, 10)
    assert origin.status(page(origin, is_sending=True), 10).gap == 20


def test_a_crawl_delay_that_is_lowered_counts_at_once_in_a_fleet(origin):
    fetch_robots(origin, "Crawl-delay: 500", 0)
    origin.receive(m.NextInLine(page(origin)), 0)
    origin.receive(m.TurnClaimed(False, 499), 0)
    assert origin.status(page(origin), 1).until == 499
    fetch_robots(origin, "Crawl-delay: 2", 10)
    assert origin.receive(m.NextInLine(page(origin)), 10) == [m.ClaimTurn(2)]


def fail_probes(origin, reply):
    """After a 429. Returns the actions at the end of the fifth pause, and that time."""
    now = 0
    for answer in [Reply(429), *[reply] * 4]:
        origin.receive(m.Answered(page(origin), answer, now), now)
        now = origin.pages.refusal.until
    fetch_robots(origin, "", now)
    return [type(action) for action in origin.receive(m.NextInLine(page(origin)), now)], now


@pytest.mark.parametrize("is_served", [True, False])
def test_probes_in_a_broken_section_do_not_give_a_site_up(origin, is_served):
    actions, now = fail_probes(origin, Reply(503))
    assert actions == [m.GetHome, m.ClaimTurn]
    origin.receive(m.HomeAnswered(Reply(200 if is_served else 503)), now)
    assert origin.pages.holds_back(now) != is_served
    assert not origin.pages.are_probes_in_doubt(now)


@pytest.mark.parametrize("reply", [Reply(429), Reply(503, 1)])
@pytest.mark.parametrize("is_served", [True, False])
def test_the_home_page_does_not_overrule_a_site_that_asks_to_slow_down(origin, reply, is_served):
    actions, now = fail_probes(origin, reply)
    assert actions == [m.GetHome, m.ClaimTurn]
    origin.receive(m.HomeAnswered(Reply(200 if is_served else 503)), now)
    assert origin.pages.holds_back(now)
    assert (origin.pages.refusal.section == "/") != is_served
    assert not origin.pages.are_probes_in_doubt(now)


def test_a_home_page_that_could_not_be_asked_for_says_nothing_of_the_site(origin):
    _, now = fail_probes(origin, Reply(429))
    origin.receive(m.HomeAnswered(None), now)
    assert origin.pages.refusal.section == "/page"
    assert origin.pages.are_probes_in_doubt(now)


@pytest.mark.parametrize("is_waited_for", [True, False])
def test_a_refusal_is_forgiven_after_an_hour_in_which_no_request_waits(origin, is_waited_for):
    fetch_robots(origin, "", 0)
    origin.receive(m.Answered(page(origin), Reply(429), 0), 0)
    if is_waited_for:
        origin.receive(m.NextInLine(page(origin, is_sending=True)), 2000)  # claims the turn
        origin.receive(m.NextInLine(page(origin, is_sending=True)), 2000)
    origin.receive(m.Answered(page(origin), Reply(429), 4000), 4000)
    assert origin.pages.refusal.pauses == (2 if is_waited_for else 1)
