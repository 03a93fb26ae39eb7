import pytest

from scrapy_rfc9309.origins.holding import Activity
from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.origins.reply import NO_REPLY, SERVED, Reply
from scrapy_rfc9309.origins.throttle import Backoff, Throttle
from scrapy_rfc9309.origins.ticket import Stage, Ticket

WITNESS = "http://a.example/served"


@pytest.fixture
def stranger():
    """Of an origin that has served nothing."""
    return Throttle(Backoff(first=5, longest=600), Activity())


@pytest.fixture
def throttle():
    throttle = Throttle(Backoff(first=5, longest=600), Activity())
    throttle.served(10, WITNESS)
    return throttle


def page(sent_at=10, **details):
    return Ticket("page", Stage.ANSWERED, None, sent_at=sent_at, **details)


def fail(throttle, reply, times=1, **details):
    """Each request goes when the pause before it ends. Returns the pauses."""
    pauses = []
    for _ in range(times):
        now = max(throttle.paused_until, 10)
        throttle.failed(page(now, **details), reply, now)
        pauses.append(max(throttle.paused_until - now, 0))
    return pauses


def test_failures_in_a_row_double_a_pause_until_a_page_is_served(throttle):
    assert fail(throttle, Reply(500), 5) == [0, 0.25, 0.5, 1, 2]
    throttle.served(20)
    assert (throttle.is_probing, throttle.paused_until) == (False, 0)


def test_an_origin_that_has_served_nothing_begins_with_a_long_pause(stranger):
    assert fail(stranger, NO_REPLY, 9) == [5, 10, 20, 40, 80, 160, 320, 600, 600]


def test_pages_that_have_failed_before_pause_a_site_as_others_do(throttle):
    assert fail(throttle, Reply(429), 4, failed_at=5) == [0, 0.25, 0.5, 1]


@pytest.mark.parametrize(
    ("reply", "is_widened"),
    [(Reply(429), True), (Reply(503), True), (Reply(403, 1), True), (Reply(500), False)],
)
def test_only_too_fast_widens_the_gap(throttle, reply, is_widened):
    fail(throttle, reply)
    assert bool(throttle.gap.seconds) == is_widened


@pytest.mark.parametrize(("asked", "until"), [(1, 11), (30, 40), (DAY, 610)])
def test_retry_after_is_kept_up_to_the_cap_whatever_is_served(throttle, asked, until):
    fail(throttle, Reply(429, asked))
    throttle.served(10.5)
    assert throttle.asked_until == until


def test_a_request_that_was_already_on_the_wire_tells_only_its_retry_after(throttle):
    fail(throttle, Reply(429))
    assert not throttle.failed(page(sent_at=9), Reply(429, 30), 11)
    assert (throttle.failures, throttle.asked_until) == (1, 41)


@pytest.mark.parametrize(
    ("details", "status", "is_free"),
    [
        ({}, 500, True),
        ({"failed_at": 11}, 500, True),
        ({"failed_at": 5}, 500, False),  # the site has served a page since
        ({"failed_at": 5, "retry_times": 3}, 429, True),
        ({"failed_at": 5, "retry_times": 4}, 429, False),
        ({"method": "POST"}, 503, False),
        ({"method": "POST"}, 429, True),
    ],
)
def test_a_try_is_free_if_the_site_seems_to_be_at_fault(throttle, details, status, is_free):
    assert throttle.is_free(page(**details), Reply(status)) == is_free


def test_no_try_is_free_at_an_origin_that_has_served_nothing(stranger):
    assert not stranger.is_free(page(), Reply(429))


def test_a_served_witness_lays_the_failures_on_the_pages(throttle):
    fail(throttle, Reply(429), 3)
    assert not throttle.wants_witness
    fail(throttle, Reply(429))
    assert throttle.wants_witness
    throttle.witness_answered(SERVED, 20)
    assert (throttle.is_probing, throttle.gap.seconds) == (False, 0)
    assert not throttle.is_free(page(failed_at=11, retry_times=1), Reply(429))


def test_a_witness_is_wanted_although_other_workers_failures_made_the_count_jump(throttle):
    throttle.join_pause(4, 0, 0, 10)
    fail(throttle, Reply(503))
    assert throttle.wants_witness


@pytest.mark.parametrize(("status", "is_probing"), [(429, True), (503, False)])
def test_the_home_page_does_not_end_what_may_be_a_ban(stranger, status, is_probing):
    fail(stranger, Reply(status), 4)
    stranger.witness_answered(SERVED, 46)
    assert stranger.is_probing == is_probing
