"""What was in force at a time, from what a store has kept."""

import pytest

from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import DAY, HOUR, Terms, version_of
from scrapy_rfc9309.origins.timeline import Unknown, in_force
from scrapy_rfc9309.stores import open_store
from tests.stores.test_stores import NOW, ORIGIN, add

A, B = version_of(b"a"), version_of(b"b")


@pytest.fixture
def store(store_url):
    return open_store(store_url)


def at(store, hours):
    known = store.record(ORIGIN, "bot"), store.timeline(ORIGIN, "bot")
    found = in_force(*known, NOW + hours * HOUR, Policy())
    return found if isinstance(found, Unknown) else (found.basis, found.fetch.version)


def test_versions_gaps_and_an_outage(store):
    for hours, body in ((0, b"a"), (72, b"a"), (96, None), (110, None), (120, b"b")):
        add(store, NOW + hours * HOUR, body)
    assert [at(store, hours) for hours in (-1, 0, 23, 25, 80, 97, 109, 119, 120, 145)] == [
        Unknown("before", None, NOW),
        *[("fresh", A)] * 2,
        Unknown("gap", NOW + DAY, NOW + 3 * DAY),
        ("fresh", A),
        ("stopped", None),
        *[("last_good", A)] * 2,
        ("fresh", B),
        Unknown("gap", NOW + 6 * DAY, None),
    ]


def test_a_time_cut_to_the_second_finds_the_fetch_of_that_second(store):
    add(store, NOW + 0.7, b"a")
    assert at(store, 0) == ("fresh", A)


def test_the_crawls_own_terms_count_also_after_a_commands_fetch(store):
    terms = Terms(ttl=HOUR, outage_stop=HOUR)
    add(store, NOW, b"a", terms=terms)
    add(store, NOW + 3 * HOUR)
    assert Policy().as_recorded(store.record(ORIGIN, "bot")).terms == terms
    assert at(store, 2).reason == "gap"
    assert [at(store, 3.5), at(store, 4.5)] == [("stopped", None), ("last_good", A)]


def test_a_running_crawl_leaves_one_span_and_old_gaps_are_forgotten(store):
    for day in range(5):
        add(store, NOW + day * (DAY + 2), b"a")
    assert len(store.timeline(ORIGIN, "bot")[0].spans) == 1
    for day in range(7, 200, 7):
        add(store, NOW + day * DAY, b"a")
    assert len(store.timeline(ORIGIN, "bot")[0].spans) <= 6
    assert (at(store, 12).reason, at(store, 175 * 24)) == ("not_kept", ("fresh", A))
