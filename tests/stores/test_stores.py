"""The same tests for SQLite and Redis."""

import time
from collections import Counter
from contextlib import closing
from dataclasses import fields, replace

import pytest

from scrapy_rfc9309 import Group, RobotsTxt, Rule, Verdict
from scrapy_rfc9309.origins.decision import Skip, decide
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import DAY, Fetch, Terms, record_after, version_of
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.runs import WorkerRun
from scrapy_rfc9309.stores import open_store, protocol, retention
from scrapy_rfc9309.stores.protocol import Batch, DryRunPace, Lease, NewFetch, StoreError, Usage
from scrapy_rfc9309.stores.skip_kinds import skip_counts, skip_urls
from scrapy_rfc9309.usage.values import Statement

ORIGIN = "http://site.example"
NOW = 1_800_000_000.0


@pytest.fixture
def store(store_url):
    with closing(open_store(store_url)) as opened:
        yield opened


def add(store, at, body=None, *, agent="bot", terms=None, keep_days=30):
    if body is None:
        fetch = Fetch("unreachable", at, agent, 503, retry_after=5.0)
    else:
        fetch = Fetch("fetched", at, agent, 200, version=version_of(body), size=len(body))
    fetch = replace(fetch, terms=terms)
    store.write(Batch(fetches=[NewFetch(ORIGIN, fetch, body or b"")], keep_days=keep_days), at)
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
        later_release.setattr(protocol, "FORMAT", 5)
        open_store(store_url).close()
    with pytest.raises(StoreError, match=r"has format 5.*upgrade"):
        open_store(store_url)


def test_reading_never_creates_a_store(store_url):
    for _ in range(2):
        with pytest.raises(StoreError, match="there is no store"):
            open_store(store_url, create=False)


def test_each_crawler_has_its_own_record_and_versions(store):
    good = add(store, NOW, b"rules")
    refused = Fetch("missing", NOW + 1, "BadBot/1", 403, max_age=600.0)
    browsers = [Fetch("missing", NOW + n, f"Mozilla/5.0 Chrome/{n}", 404) for n in (2, 3)]
    store.write(Batch([NewFetch(ORIGIN, fetch, b"") for fetch in (refused, *browsers)]), NOW + 3)
    assert [record.last_good for record in store.records(ORIGIN)] == [browsers[1], refused, good]
    assert (store.versions(ORIGIN, "badbot"), store.record(ORIGIN, "owlbot")) == ([refused], None)
    assert sorted(used.crawler for used in store.usage()) == ["", "badbot", "bot"]


def test_every_field_is_stored(store):
    terms = Terms(1.0, 2.0, 3.0, True, 4.0)
    fetch = Fetch(
        "unreachable", NOW, "bot", 1, "e", "v", 0, "u", 0.0, 2.0, True, "tls", terms, "CDN"
    )
    site, refusal = (
        SiteRule("*.example", False, True, 0.0, "é", NOW, 1.0, "ann"),
        Statement(False, "s", "t", 3),
    )
    decision = decide(
        ORIGIN + "/", "bot", ORIGIN, record_after(ORIGIN, None, fetch), "stopped", None
    )
    decision = replace(decision, verdict=skip_of("/").decision.verdict, site=site, refusal=refusal)
    decision = replace(decision, answer="HTTP 429")
    skip = Skip(
        decision, "discarded", NOW, "spider", "referer", f"{ORIGIN}/from", True, "usage", "r", "p"
    )
    skip = replace(skip, tries=3)
    for value in (terms, fetch, site, refusal, decision, skip):  # fails when a class gains one
        assert all(getattr(value, field.name) != field.default for field in fields(value))
    store.write(Batch([NewFetch(ORIGIN, fetch, b"")], [skip]), NOW)
    assert (store.record(ORIGIN, "bot").last_attempt, list(store.skips())) == (fetch, [skip])


def test_an_origin_with_skips_alone_is_listed(store):
    store.write(Batch(skips=[replace(skip_of("/a"), cause="blocked")]), NOW)
    assert list(store.usage()) == [Usage(ORIGIN, "bot", None, requests=0, skips=1)]
    assert store.records(ORIGIN) == store.versions(ORIGIN, "bot") == []


def test_a_discarded_page_is_found_under_both_urls_and_counted_once(store):
    urls = ["http://other.example/a", f"{ORIGIN}/b"]
    skips = [
        replace(skip_of("/login", NOW - n), cause="discarded", requested_url=url)
        for n, url in enumerate(urls)
    ]
    store.write(Batch(skips=skips), NOW)
    assert [store.skips_of(url) for url in urls] == [skips[:1], skips[1:]]
    assert store.skips_of(f"{ORIGIN}/login") == skips
    assert (len(list(store.skips())), list(store.skips("http://other.example"))) == (2, [])
    assert [used.skips for used in store.usage()] == [skip_counts(store, ORIGIN)[0][1]] == [2]
    store.prune(NOW + 31 * DAY)
    assert store.skips_of(urls[0]) == []


def test_skip_counts_tell_crawlers_groups_and_rules_apart(store):
    def by(agent, path, group, rule):
        skip, verdict = skip_of(path), Verdict(False, "rule", Rule(rule, "R"), Group(group, "G"))
        return replace(skip, decision=replace(skip.decision, agent=agent, verdict=verdict))

    kinds = [("a/1", 1, 3), ("a/1", 1, 3), ("b", 1, 3), ("a/1", 2, 3), ("a/1", 1, 4)]
    store.write(Batch(skips=[by(a, f"/{n}", *lines) for n, (a, *lines) in enumerate(kinds)]), NOW)
    found = [(s.crawler, s.decision.verdict, n) for s, n in skip_counts(store, ORIGIN)]
    assert sorted((name, v.group.line, v.rule.line, n) for name, v, n in found) == [
        *(("a", 1, 3, 2), ("a", 1, 4, 1), ("a", 2, 3, 1), ("b", 1, 3, 1))
    ]


def test_a_dry_run_never_replaces_evicts_or_counts_as_a_skip(store, monkeypatch):
    real, dry = skip_of("/a"), replace(skip_of("/a", NOW + 1), cause="dry_run")
    store.write(Batch(skips=[real, dry]), NOW)
    monkeypatch.setattr(retention, "MAX_SKIPS", 1)
    store.prune(NOW)
    assert store.skips_of(f"{ORIGIN}/a") == [dry, real]
    assert [(used.skips, used.dry_runs) for used in store.usage()] == [(1, 1)]


def test_a_failed_page_is_kept_but_not_counted_as_a_skip(store):
    failed = [replace(skip_of(path), cause="failed") for path in ("/a", "/b")]
    recovered = replace(failed[1], cause="recovered", at=NOW + 1)
    store.write(Batch(skips=[*failed, recovered], requests=Counter({(ORIGIN, "bot"): 3})), NOW)
    assert set(store.skips()) == {failed[0], recovered}
    assert [(used.requests, used.skips) for used in store.usage()] == [(3, 0)]


def test_the_latest_dry_run_gives_the_pace_and_a_fleet_adds_up(store):
    def pace(run, started, at, pages):
        return DryRunPace(ORIGIN, "spider", run, NOW + started, NOW + at, pages, 2.0)

    store.write(Batch(dry_run_paces=[pace("yesterday", 0, 9, 500), pace("a", 10, 11, 1)]), NOW)
    fleet = [pace("a", 10, 20, 3), pace("b", 15, 30, 4), pace("c", 25, 40, 5)]
    store.write(Batch(dry_run_paces=fleet), NOW)
    assert store.dry_run_paces() == [pace("c", 10, 40, 12)]
    store.prune(NOW + 31 * DAY)
    assert store.dry_run_paces() == []


def test_a_poll_gives_each_change_of_a_pause_once_whatever_the_clocks_say(store):
    def pause(number, at):
        one = Pause(f"http://site{number}.example", "paused", "HTTP 429", at, at, NOW + 600)
        store.write(Batch(pauses={one.origin: one}), at)
        return one

    assert store.changed_pauses(0) == ([], 0)
    first = [pause(number, NOW) for number in range(3)]
    found, after = store.changed_pauses(0)
    assert found == first
    assert store.changed_pauses(after) == ([], after)

    later = [pause(0, NOW + 1), pause(9, NOW - 300)]
    found, after = store.changed_pauses(after)
    assert found == later
    assert store.changed_pauses(after) == ([], after)
    store.prune(NOW + 31 * DAY)
    assert store.changed_pauses(0) == ([], 0)
    after_pruning = pause(1, NOW + 31 * DAY)
    assert store.changed_pauses(after)[0] == [after_pruning]


def test_superseded_runs_are_listed_only_among_all_runs(store):
    old, new = (
        WorkerRun(id=name, spider="shop", crawler="bot", host="h", pid=1, started=NOW, at=NOW)
        for name in ("old", "new")
    )
    store.write(Batch(runs=[old, new]), NOW)
    old = replace(old, superseded=True)
    store.write(Batch(runs=[old]), NOW)
    store.prune(NOW + 29 * DAY)
    assert store.runs() == [new]
    assert sorted(store.all_runs(), key=lambda run: run.id) == [new, old]
    store.prune(NOW + 31 * DAY)
    assert store.all_runs() == []


def test_a_lease_is_taken_over_from_the_owner_that_it_names(store):
    assert store.lease_holder("x") is None
    store.lease(Lease("x", "one", 100))
    assert store.lease(Lease("x", "two", 50, replaces="three")) > 50
    assert store.lease(Lease("x", "two", 50, replaces="one")) == 0
    assert store.lease_holder("x") == ("two", pytest.approx(40, abs=10))
    store.write(Batch(leases=[Lease("x", "late", 9, "one"), Lease("x", "three", 90, "two")]), NOW)
    assert store.lease_holder("x")[0] == "three"
    store.lease(Lease("x", "three", 0))
    assert store.lease_holder("x") is None


def test_the_later_refusal_wins_and_is_found_while_it_is_news_or_pauses(store):
    assert (store.pause(ORIGIN), store.pauses(0)) == (None, [])
    paused = Pause(ORIGIN, "paused", "HTTP 429 é", NOW - 9, NOW + 0.123456, NOW + 60)
    for refusal in (paused, replace(paused, state="over", at=NOW + 0.123455)):
        store.write(Batch(pauses={ORIGIN: refusal}), NOW)
    assert [store.pause(ORIGIN)] == store.pauses(NOW + 59) == [paused]
    assert store.pauses(NOW + 60) == []
    over = replace(paused, state="over", at=NOW + 5, until=0.0)
    store.write(Batch(pauses={ORIGIN: over}), NOW + 5)
    assert (store.pauses(NOW + 4), store.pauses(NOW + 5)) == ([over], [])
    store.prune(NOW + 31 * DAY)
    assert (store.pause(ORIGIN), store.pauses(0)) == (None, [])


def test_an_entry_from_before_the_clock_was_set_back_is_replaced(store):
    for at in (NOW + DAY, NOW):
        store.write(Batch(pauses={ORIGIN: Pause(ORIGIN, "denied", "HTTP 403", at, at)}), at)
    assert store.pause(ORIGIN).at == NOW


def test_a_tdmrep_file_is_kept_apart_from_robots_txt(store):
    good = record_after(ORIGIN, None, Fetch("fetched", NOW, "bot/1", 200, version="v"))
    failed = record_after(ORIGIN, good, Fetch("unreachable", NOW + 1, "bot/1", 503))
    store.write(Batch(tdmreps=[(failed, b"\xff[]"), (good, b"late")]), NOW)
    store.prune(NOW + 59 * DAY)
    assert (store.tdmrep(ORIGIN, "bot"), store.tdmrep(ORIGIN, "")) == ((failed, b"\xff[]"), None)
    assert store.records(ORIGIN) == list(store.usage()) == []
    store.prune(NOW + 61 * DAY)
    assert store.tdmrep(ORIGIN, "bot") is None


def test_each_crawler_keeps_its_own_skip_of_a_url(store):
    ours = skip_of("/a")
    theirs = replace(ours, at=NOW + 1, decision=replace(ours.decision, agent="bot-news/1"))
    for skip in (ours, theirs, theirs):
        store.write(Batch(skips=[skip]), NOW)
    assert store.skips_of(f"{ORIGIN}/a") == [theirs, ours]
    assert len(list(store.skips())) == 2


def test_kinds_of_skips_are_told_apart_whatever_their_texts_hold(store):
    marks = '/é\\",\\"agent":"decision":{"url":,"at":1,"dropped_anyway":true,'
    plain = replace(skip_of("/"), referer=marks, spider=f"s{marks}", run="1")
    dry = replace(plain, cause="dry_run")
    kinds = [plain, replace(plain, run="2"), replace(plain, spider="t"), dry]
    kinds += [replace(dry, dropped_anyway=True), replace(dry, dry_run_cause="usage")]
    skips = [
        replace(
            kind, at=NOW + late, decision=replace(kind.decision, url=f"{ORIGIN}{marks}{n}{late}")
        )
        for n, kind in enumerate(kinds)
        for late in (0.25, 10, 9.5)
    ]
    store.write(Batch(skips=skips), NOW)
    assert set(skip_counts(store, ORIGIN)) == {(skip, 3) for skip in skips[1::3]}
    late_ones = skip_urls(store, None, NOW + 10, lambda kind: kind.field("cause") != "dry_run")
    assert sorted(late_ones) == [skip.decision.url for skip in skips[1:9:3]]
