"""How long requests wait: for an outage, for the pace, and at the close of a crawl."""

import math

import pytest

from scrapy_rfc9309.origins.holding import HoldPolicy
from scrapy_rfc9309.origins.messages import Wait
from scrapy_rfc9309.origins.pacing import Lease, Release, Turn
from scrapy_rfc9309.origins.record import DAY, Fetch, record_after
from scrapy_rfc9309.origins.staying import Close, stays_until
from scrapy_rfc9309.origins.ticket import Stage, Ticket

ORIGIN = "http://a.example"
IDLE = 0.0


def outage(trouble=None, known=False):
    good = record_after(ORIGIN, None, Fetch("missing", -DAY)) if known else None
    return record_after(ORIGIN, good, Fetch("unreachable", 0, trouble=trouble))


@pytest.mark.parametrize(
    ("trouble", "known", "deadline"),
    [
        ("dns", False, 30),
        ("refused", False, 30),
        ("refused", True, 300),
        ("timeout", False, 300),
        ("proxy", False, 300),
        (None, False, 300),
    ],
)
def test_only_an_origin_that_seems_not_to_exist_is_given_up_early(trouble, known, deadline):
    assert HoldPolicy().deadline(outage(trouble, known), 0, IDLE) == deadline


def test_an_origin_that_redirects_to_a_dead_one_is_not_dead_itself():
    failure = Fetch("unreachable", 0, trouble="dns", redirected_to="http://b.example/robots.txt")
    assert HoldPolicy().deadline(record_after(ORIGIN, None, failure), 0, IDLE) == 300


@pytest.mark.parametrize(("last_busy", "deadline"), [(1000, 1300), (5 * DAY, DAY)])
def test_a_known_site_is_held_while_there_is_work_but_at_most_a_day(last_busy, deadline):
    assert HoldPolicy().deadline(outage(known=True), 0, last_busy) == deadline


def test_a_turn_is_due_one_delay_after_the_last_answer_unless_the_clock_was_set_back():
    turn = Turn(delay=500, last_ended=100)
    assert [turn.due(500, 101), turn.due(0.5, 101), turn.due(500, 50)] == [600, 100.5, 50]


def test_another_workers_turn_counts_unless_the_delay_was_lowered_since():
    turn = Turn(delay=500, last_ended=100, not_before=900)
    assert [turn.due(500, 101), turn.due(2, 101)] == [900, 102]


@pytest.mark.parametrize(
    ("now", "is_busy", "is_unused"),
    [(0.4, False, False), (0.6, False, True), (9, True, False), (11, True, True)],
)
def test_a_busy_crawl_keeps_an_unused_lease_for_longer(now, is_busy, is_unused):
    assert Turn(lease=Lease.OURS).is_unused(now, is_crawl_busy=is_busy) == is_unused


def test_a_lease_is_in_use_while_a_request_holds_the_turn():
    turn = Turn(Ticket("page", Stage.SENDING, None), lease=Lease.OURS)
    assert not turn.is_unused(DAY, is_crawl_busy=False)


def test_a_request_on_its_way_holds_back_the_next_only_if_they_go_one_at_a_time():
    release = Release(10, on_its_way=Ticket("page", Stage.PASSED, None))
    assert release.next_at(0.1, 10, is_one_at_a_time=True) == 10.5
    assert release.next_at(0.1, 10, is_one_at_a_time=False) == 10.1
    assert release.next_at(0.1, 3, is_one_at_a_time=True) == 3  # the clock was set back


RUNNING, HURRIED, PATIENT = Close(), Close(100), Close(100, is_patient=True)


@pytest.mark.parametrize(
    ("kind", "wait", "close", "until"),
    [
        ("page", Wait("pace", 101), RUNNING, math.inf),
        ("page", Wait("pace", 101), PATIENT, 100),
        ("page", Wait("resume", 101), RUNNING, 0),
        ("media", Wait("outage", 101), RUNNING, math.inf),
        ("media", Wait("outage", 101), PATIENT, 100),
        ("media", Wait("hold", 101, ends=101), PATIENT, 100),
        ("media", Wait("fetch", 101), HURRIED, 103),
        ("media", Wait("fetch", 101), PATIENT, 130),
        ("media", Wait("pace", 500), HURRIED, 103),
        ("media", Wait("pace", 500), PATIENT, math.inf),
        ("media", Wait("pause", 105, ends=105), PATIENT, math.inf),
        ("media", Wait("pause", 500, ends=500), PATIENT, 103),
    ],
)
def test_how_long_a_request_stays_in_the_downloader(kind, wait, close, until):
    assert stays_until(Ticket(kind, Stage.AT_WIRE, None), wait, 90, close, 100) == until
