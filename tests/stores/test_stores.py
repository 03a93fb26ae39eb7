"""The same tests for SQLite and Redis."""

import time
from collections import Counter
from contextlib import closing

import pytest

from scrapy_rfc9309 import RobotsTxt
from scrapy_rfc9309.origins.decision import Skip, decide
from scrapy_rfc9309.origins.record import DAY, Fetch, version_of
from scrapy_rfc9309.stores import open_store, protocol, retention
from scrapy_rfc9309.stores.protocol import Batch, Lease, NewFetch, StoreError, Usage

ORIGIN = "http://site.example"
NOW = 1_800_000_000.0


@pytest.fixture
def store(store_url):
    with closing(open_store(store_url)) as opened:
        yield opened


def add(store, at, body=None):
    if body is None:
        fetch = Fetch("unreachable", at, "bot", 503, retry_after=5.0)
    else:
        fetch = Fetch("fetched", at, "bot", 200, version=version_of(body), size=len(body))
    store.write(Batch(fetches=[NewFetch(ORIGIN, fetch, body or b"")]), at)
    return fetch


def skip_of(path, at=NOW, spider="spider"):
    verdict = RobotsTxt.parse("User-agent: *\nDisallow: /* # é'); DROP TABLE skips").check(
        path, "bot"
    )
    return Skip(
        decide(ORIGIN + path, "bot", ORIGIN, None, "fresh", verdict), "disallowed", at, spider
    )


def test_records_files_counts_and_skips_outlive_the_connection(store, store_url):
    body, skip = bytes(range(256)), skip_of("/a'%22;--")
    good, failed = add(store, NOW, body), add(store, NOW + 1)
    store.write(Batch(skips=[skip], requests=Counter({(ORIGIN, "bot"): 3})), NOW)
    store.write(Batch(requests=Counter({(ORIGIN, "bot"): 4})), NOW)

    again = open_store(store_url, create=False)
    record = again.record(ORIGIN, "bot")
    assert (record.last_good, record.last_attempt, record.outage_since) == (good, failed, NOW + 1)
    assert again.body(ORIGIN, good.version) == body
    assert list(again.usage()) == [Usage(ORIGIN, "bot", record, requests=7, skips=1)]
    assert list(again.skips()) == list(again.skips(ORIGIN)) == [skip]
    assert again.record("http://no-record.example", "bot") is None


def test_only_a_change_of_content_or_outcome_makes_a_version(store):
    for at, body in enumerate([b"a", b"a", None, None, b"a", b""]):
        add(store, NOW + at, body)
    assert [version.at - NOW for version in store.versions(ORIGIN, "bot")] == [0, 2, 4, 5]
    assert store.body(ORIGIN, version_of(b"")) == b""


def test_versions_past_the_cap_are_dropped_with_a_warning(store, monkeypatch, caplog):
    monkeypatch.setattr(retention, "MAX_VERSIONS", 50)
    retention.warn_of_too_many_versions.cache_clear()
    for number in range(60):
        add(store, NOW + number, b"%d" % number)
    assert [version.at - NOW for version in store.versions(ORIGIN, "bot")] == list(range(10, 60))
    assert store.body(ORIGIN, version_of(b"9")) is None
    assert caplog.text.count("more than 50 versions") == 1


def test_a_version_is_kept_for_30_days_after_it_last_could_decide(store):
    add(store, NOW, b"old")
    add(store, NOW + DAY)
    add(store, NOW + 40 * DAY, b"new")
    add(store, NOW + 69 * DAY, b"new")
    assert store.body(ORIGIN, version_of(b"old")) == b"old"
    add(store, NOW + 71 * DAY, b"new")
    assert [version.version for version in store.versions(ORIGIN, "bot")] == [version_of(b"new")]
    assert store.body(ORIGIN, version_of(b"old")) is None


def test_a_late_or_repeated_write_changes_nothing(store):
    failed = add(store, NOW)
    late = Fetch("missing", NOW - 5, status=404)
    store.write(
        Batch(fetches=[NewFetch(ORIGIN, late, b""), NewFetch(ORIGIN, failed, b"")]), NOW + 1
    )
    assert (store.record(ORIGIN, "bot").failures, store.versions(ORIGIN, "bot")) == (1, [failed])


def test_a_url_has_its_latest_skip_by_each_spider(store):
    skips = [skip_of("/a", NOW), skip_of("/a#top", NOW + 2), skip_of("/a", NOW + 1, "other")]
    store.write(Batch(skips=[*skips, skip_of("/ab")]), NOW)
    assert store.skips_of("HTTP://site.example:80/a") == skips[1:]


def test_pruning_drops_old_skips_those_past_the_cap_and_unused_origins(store, monkeypatch):
    fetch = add(store, NOW, b"rules")
    store.write(Batch(skips=[skip_of(f"/{n}", NOW + n * DAY) for n in range(5)]), NOW)
    store.prune(NOW + 30.5 * DAY)
    assert len(list(store.skips())) == 4
    monkeypatch.setattr(retention, "MAX_SKIPS", 2)
    store.prune(NOW + 30.5 * DAY)
    assert sorted(skip.decision.url[-1] for skip in store.skips()) == ["3", "4"]
    store.prune(NOW + 59 * DAY)
    assert store.record(ORIGIN, "bot")
    store.prune(NOW + 61 * DAY)
    assert (store.record(ORIGIN, "bot"), store.body(ORIGIN, fetch.version)) == (None, None)


def test_a_lease_has_one_owner_until_it_is_given_back_or_lapses(store):
    assert store.lease(Lease("x", "one", 100)) == 0
    store.lease(Lease("x", "two", 0))
    assert 50 < store.lease(Lease("x", "two", 1)) <= 100
    store.write(Batch(leases=[Lease("x", "one", 0)]), NOW)
    assert store.lease(Lease("x", "two", 100)) == store.lease(Lease("x", "two", 0.01)) == 0
    time.sleep(0.03)
    assert store.lease(Lease("x", "one", 1)) == 0


def test_a_newer_format_is_refused(store_url, monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr(protocol, "FORMAT", 3)
        open_store(store_url).close()
    with pytest.raises(StoreError, match=r"has format 3.*upgrade"):
        open_store(store_url)


def test_reading_never_creates_a_store(store_url):
    for _ in range(2):
        with pytest.raises(StoreError, match="there is no store"):
            open_store(store_url, create=False)
