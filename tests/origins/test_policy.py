import pytest

from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import DAY, HOUR, Fetch, record_after


def record_of(*fetches):
    record = None
    for fetch in fetches:
        record = record_after("http://site.example", record, fetch)
    return record


def test_the_wait_between_attempts_doubles_up_to_half_an_hour():
    failure = Fetch("unreachable", 0)
    waits = [Policy().next_attempt(record_of(*[failure] * n), 0) for n in (1, 2, 3, 9, 10, 5000)]
    assert waits == [5, 10, 20, 1280, 1800, 1800]


@pytest.mark.parametrize(("asked", "wait"), [(1, 5), (120, 120), (DAY, 1800)])
def test_retry_after_counts_up_to_the_cap(asked, wait):
    assert Policy().next_attempt(record_of(Fetch("unreachable", 0, retry_after=asked)), 0) == wait


@pytest.mark.parametrize(
    ("ttl", "max_age", "expiry"),
    [(DAY, None, DAY), (DAY, HOUR, HOUR), (DAY, 0, 600), (DAY, 7 * DAY, DAY), (60, 0, 60)],
)
def test_max_age_shortens_the_ttl_down_to_ten_minutes(ttl, max_age, expiry):
    record = record_of(Fetch("fetched", 0, max_age=max_age))
    assert Policy(ttl=ttl).next_attempt(record, 1) == expiry


@pytest.mark.parametrize(
    ("status", "expiry"), [(400, 600), (401, 600), (403, 600), (404, DAY), (410, DAY), (302, DAY)]
)
def test_a_4xx_that_may_be_about_us_lasts_ten_minutes(status, expiry):
    assert Policy().next_attempt(record_of(Fetch("missing", 0, status=status)), 1) == expiry


@pytest.mark.parametrize(
    ("status", "trouble", "basis"),
    [(404, None, "last_good"), (403, None, "stopped"), (404, "project", "stopped")],
)
def test_twelve_hours_revive_no_ban_and_lift_no_stop_of_the_projects(status, trouble, basis):
    failures = [Fetch("unreachable", at, trouble=trouble) for at in (0, 13 * HOUR)]
    record = record_of(Fetch("missing", -2 * DAY, status=status), *failures)
    assert Policy().basis(record, 13 * HOUR) == basis
