import pytest

from scrapy_rfc9309.origins.holding import Activity, HoldPolicy
from scrapy_rfc9309.origins.pacing import Backoff, Pace
from scrapy_rfc9309.origins.record import DAY, Fetch, record_after

BACKOFF = Backoff(first=5, longest=600)
IDLE = Activity()


def outage(last_attempt, trouble=None, known=False):
    good = record_after("http://a.example", None, Fetch("missing", -DAY)) if known else None
    return record_after(
        "http://a.example", good, Fetch("unreachable", last_attempt, trouble=trouble)
    )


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
    assert HoldPolicy().deadline(outage(0, trouble, known), 0, IDLE) == deadline


@pytest.mark.parametrize(("last_busy", "deadline"), [(1000, 1300), (5 * DAY, DAY)])
def test_a_known_site_is_held_while_there_is_work_but_at_most_a_day(last_busy, deadline):
    assert HoldPolicy().deadline(outage(0, known=True), 0, Activity(last_busy)) == deadline


@pytest.mark.parametrize(
    ("record", "activity", "now", "can_keep", "step"),
    [
        (outage(0), IDLE, 299, False, "hold"),
        (outage(299), IDLE, 300, False, "last_attempt"),
        (outage(300), IDLE, 300, False, "give_up"),
        (outage(300), IDLE, 300, True, "keep"),
        (outage(300), Activity(1, has_pages=True), 300, True, "give_up"),
        (outage(301, known=True), Activity(1, has_pages=True), 301, True, "keep"),
        (outage(DAY, known=True), Activity(DAY, has_pages=True), DAY, True, "give_up"),
    ],
)
def test_the_steps_of_a_hold(record, activity, now, can_keep, step):
    assert HoldPolicy().next_step(record, 0, activity, now, can_keep=can_keep) == step


def pause_after_429(pace, retry_after=None):
    now = pace.paused_until
    assert pace.slow_down(now, retry_after, BACKOFF)
    return pace.pause_left(now)


def test_pauses_double_up_to_the_cap_and_halve_with_each_success():
    pace = Pace()
    assert [pause_after_429(pace) for _ in range(10)] == [5, 10, 20, 40, 80, 160, 320, *[600] * 3]
    for _ in range(5):
        pace.succeed(pace.paused_until)
    assert pause_after_429(pace) == 20


def test_answers_that_were_already_on_their_way_change_nothing_but_a_longer_retry_after():
    pace = Pace()
    pause_after_429(pace)
    pace.succeed(1)
    assert not pace.slow_down(1, None, BACKOFF)
    assert not pace.slow_down(1, 2, BACKOFF)
    assert (pace.paused_until, pace.strikes) == (5, 1)
    assert not pace.slow_down(1, 30, BACKOFF)
    assert pace.paused_until == 31


def test_retry_after_is_kept_up_to_the_cap():
    assert [pause_after_429(Pace(), asked) for asked in (1, 30, DAY)] == [1, 30, 600]
    assert not Pace().slow_down(0, 0, BACKOFF)


def test_an_origin_that_redirects_to_a_dead_one_is_not_dead_itself():
    failure = Fetch("unreachable", 0, trouble="dns", redirected_to="http://b.example/robots.txt")
    assert HoldPolicy().deadline(record_after("http://a.example", None, failure), 0, IDLE) == 300
