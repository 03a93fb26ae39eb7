"""Corners of an origin's machine, each in the fewest steps. The simulation covers the rest."""

import pytest

from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.holding import Activity, HoldPolicy
from scrapy_rfc9309.origins.machine import Origin, Rules
from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import Fetch, record_after
from scrapy_rfc9309.origins.reply import SERVED, Reply
from scrapy_rfc9309.origins.throttle import Backoff
from scrapy_rfc9309.origins.ticket import Stage, Ticket
from scrapy_rfc9309.robots import RobotsTxt

ORIGIN = "http://a.example"


@pytest.fixture
def origin():
    rules = Rules(Policy(ttl=10), HoldPolicy(), Backoff(5, 600), 600)
    return Origin(ORIGIN, rules, Activity(), None)


def page(stage=Stage.CHECKING, **details):
    url = f"{ORIGIN}/page"
    return Ticket("page", stage, None, url, "bot", "bot", has_met_middlewares=True, **details)


def fetch_robots(origin, lines, now):
    """It is unreachable if `lines` is None."""
    [get] = origin.receive(m.NextInLine(page()), now)
    fetch, content = Fetch("unreachable", now), None
    if lines is not None:
        fetch = Fetch("fetched", now, version=lines)
        content = RobotsTxt.parse(f"User-agent: *\n{lines}".encode())
    origin.receive(m.FileArrived(get, record_after(ORIGIN, get.known, fetch), content, now), now)


def take_turn(origin, now):
    ticket = page(Stage.AT_WIRE)
    origin.receive(m.NextInLine(ticket), now)
    origin.receive(m.TurnClaimed(True, 0), now)
    origin.receive(m.Released(ticket), now)
    return ticket


def test_a_request_that_has_waited_at_the_wire_is_decided_on_again(origin):
    fetch_robots(origin, "Crawl-delay: 20", 0)
    assert origin.status(page(Stage.AT_WIRE), 20).reason == "fetch"
    fetch_robots(origin, "Disallow: /page", 20)
    assert origin.status(page(Stage.AT_WIRE), 20).cause == "disallowed"


def test_requests_that_were_let_pass_before_an_outage_keep_the_delay(origin):
    fetch_robots(origin, "Crawl-delay: 20", 0)
    case = origin.case(page())
    fetch_robots(origin, None, 10)
    assert origin.status(page(Stage.SENDING, case=case), 10).gap == 20


def test_a_crawl_delay_that_is_lowered_counts_at_once_in_a_fleet(origin):
    fetch_robots(origin, "Crawl-delay: 500", 0)
    origin.receive(m.NextInLine(page()), 0)
    origin.receive(m.TurnClaimed(False, 499), 0)
    assert origin.status(page(), 1).until == 499
    fetch_robots(origin, "Crawl-delay: 2", 10)
    assert origin.receive(m.NextInLine(page()), 10) == [m.ClaimTurn(2)]


def test_the_delay_runs_from_the_end_of_a_download(origin):
    fetch_robots(origin, "Crawl-delay: 2", 0)
    ticket = take_turn(origin, 0)
    assert origin.status(page(), 4).reason == "pace"
    assert m.ReleaseTurn(2, 2) in origin.receive(m.Answered(ticket, SERVED), 5)
    assert origin.status(page(), 5).until == 7


@pytest.mark.parametrize(("may_have_asked", "rest"), [(False, 0), (True, 2)])
def test_a_request_that_ends_before_the_handler_gives_the_turn_back(origin, may_have_asked, rest):
    fetch_robots(origin, "Crawl-delay: 2", 0)
    ticket = take_turn(origin, 0)
    assert m.ReleaseTurn(rest, 2) in origin.receive(m.Left(ticket, may_have_asked), 1)


def test_robots_txt_is_not_fetched_during_a_retry_after(origin):
    fetch_robots(origin, "", 0)
    origin.receive(m.Answered(page(sent_at=1), Reply(429, 60)), 1)
    assert origin.status(page(), 20)[:2] == ("pause", 61)


@pytest.mark.parametrize(("lines", "urls"), [("", [f"{ORIGIN}/"]), ("Disallow: /$", [])])
def test_the_home_page_stands_in_as_a_witness_only_if_it_is_allowed(origin, lines, urls):
    fetch_robots(origin, lines, 0)
    for now in range(1, 5):
        actions = origin.receive(m.Answered(page(sent_at=now), Reply(500)), now)
    assert [action.url for action in actions if isinstance(action, m.GetWitness)] == urls
    assert origin.pages.is_asking_witness == bool(urls)
