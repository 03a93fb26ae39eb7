"""Whole crawls with the default settings, at real rates, on the simulation's false clock."""

from itertools import pairwise
from statistics import median
from typing import NamedTuple

import pytest

from scrapy_rfc9309.origins.reply import Reply
from tests.origins.simulation.fleet import Crawl, Fleet
from tests.origins.simulation.sites import FixedWindow, Site, Spell, TokenBucket
from tests.origins.simulation.worker import Request

ORIGIN = "http://a.test"


class Result(NamedTuple):
    served: int
    refusals: int
    seconds: float


def pages(count, folder="a"):
    return [Request(ORIGIN, f"{ORIGIN}/{folder}/{number}") for number in range(count)]


def crawl(site, requests, seed=0, workers=1, spell=None):
    fleet = Fleet({ORIGIN: site}, crawl=Crawl(is_lifo=False), seed=seed)
    if spell:
        reply, seconds = spell
        site.spells.append(Spell([reply], fleet.began + 0.3, fleet.began + 0.3 + seconds))
    for worker in range(workers):
        fleet.add_worker(requests[worker::workers])
    fleet.run()
    judge = fleet.judge
    assert not judge.seen["GivenUp"]
    seconds = fleet.clock.now - fleet.began
    return Result(judge.seen["served"], judge.traffic[ORIGIN].failures, seconds)


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("seed", range(3))
def test_four_a_second_with_a_burst_of_five(status, seed):
    result = crawl(Site(limiter=TokenBucket(4, burst=5), too_fast=status), pages(200), seed)
    assert result.served == 200
    assert result.seconds <= 1.25 * (200 - 5) / 4
    assert result.refusals <= 45


@pytest.mark.parametrize(("rate", "count"), [(4, 200), (2, 100)])
@pytest.mark.parametrize("seed", range(3))
def test_a_limiter_without_a_burst(rate, count, seed):
    result = crawl(Site(limiter=TokenBucket(rate)), pages(count), seed)
    assert result.served == count
    assert result.seconds <= 2 * count / rate


@pytest.mark.parametrize("sends_retry_after", [False, True])
def test_twenty_a_minute_along_a_chain_of_next_links(sends_retry_after):
    chain = pages(100)
    for page, next_page in pairwise(chain):
        page.links_to = next_page
    site = Site(limiter=FixedWindow(20, 60), sends_retry_after=sends_retry_after)
    result = crawl(site, chain[:1])
    assert result.served == 100
    assert result.seconds <= 2 * 5 * 60


@pytest.mark.parametrize("burst", [0, 5])
def test_a_long_crawl_has_at_most_one_request_in_ten_refused(burst):
    result = crawl(Site(limiter=TokenBucket(4, burst)), pages(2000))
    assert result.served == 2000
    assert result.refusals <= (result.served + result.refusals) / 10


@pytest.mark.parametrize(("burst", "times_the_shortest"), [(0, 5), (5, 2)])
def test_three_workers_behind_one_limiter_get_every_page_and_none_starves(
    burst, times_the_shortest
):
    results = [crawl(Site(limiter=TokenBucket(4, burst)), pages(200), seed, 3) for seed in range(5)]
    assert [result.served for result in results] == [200] * 5
    assert median(result.seconds for result in results) <= times_the_shortest * 200 / 4


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("seconds", [10, 60])
def test_no_page_is_lost_to_a_fixed_window(workers, seconds):
    assert crawl(Site(limiter=FixedWindow(20, seconds)), pages(200), workers=workers).served == 200


@pytest.mark.parametrize("status", [429, 500])
def test_a_site_with_a_limiter_is_not_given_up_for_a_row_of_bad_pages(status):
    requests = pages(20) + pages(30, "broken") + pages(50, "b")
    assert crawl(Site(limiter=TokenBucket(2), broken=status), requests).served == 70


@pytest.mark.parametrize("status", [429, 500])
@pytest.mark.parametrize("place", [0, 50, 100])
def test_one_url_that_always_fails_costs_seconds(status, place):
    requests = pages(100)
    requests[place:place] = pages(1, "broken")
    result = crawl(Site(broken=status), requests)
    assert result.served == 100
    assert result.seconds < 15


def test_a_site_whose_only_link_always_refuses_costs_under_half_a_minute():
    assert crawl(Site(), pages(1, "broken")).seconds < 30


@pytest.mark.parametrize("status", [429, 500])
def test_good_pages_behind_thirty_bad_ones_are_all_served(status):
    assert crawl(Site(broken=status), pages(30, "broken") + pages(180)).served == 180


@pytest.mark.parametrize(
    "reply", [Reply(None), Reply(430), Reply(403, 3), Reply(500), Reply(530)], ids=str
)
def test_no_page_is_lost_to_a_spell_of_a_minute(reply):
    result = crawl(Site(), pages(100), spell=(reply, 60))
    assert result.served == 100
    assert 0 < result.refusals <= 40


@pytest.mark.parametrize("seed", range(3))
def test_errors_at_random_take_at_most_twice_scrapys_time(seed):
    result = crawl(Site(error_rate=0.05), pages(500), seed)
    scrapys_time = 500 * 1.05 * 0.05 / Crawl().connections
    assert result.served == 500
    assert result.seconds <= 2 * scrapys_time
