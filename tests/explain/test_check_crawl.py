"""`check` beside the crawls on a store: pauses, gaps, site rules and copies."""

import json
import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.stores import open_store
from tests.explain.helpers import AGENT, RULES
from tests.support.web import in_turn, redirect, reply

TDMREP = "/.well-known/tdmrep.json"
RESERVED = json.dumps([{"location": "/", "tdm-reservation": 1}])
TRAINING = "-s", "RFC9309_PURPOSE=ai-train"
HTML = {"Content-Type": "text/html"}


@pytest.fixture
def check(stored, past):
    past.write()
    return lambda *arguments, **more: stored("check", "--agent", AGENT, *arguments, **more)


def pause(past, origin):
    until = past.now + 500
    asked = Pause(origin, "paused", "HTTP 429", past.now, past.now, until, 1, asked_until=until)
    past.write(pauses={origin: asked})


def test_a_site_that_asks_for_a_long_pause_gets_one_request_and_the_crawls_learn_of_it(
    check, past, site
):
    busy, other = site(RULES, page=reply(429, headers={"Retry-After": 300})), site(RULES)
    out = check(*busy.urls(60), other.url(), "--page").out
    assert (len(busy.pages), len(other.pages)) == (1, 1)
    assert out.count("not fetched, as the site is paused until") == 59
    assert "61 allowed; for 60, the page was not read" in out
    with closing(open_store(past.url)) as store:
        assert store.pause(busy.origin).until > time.time() + 200
        assert (list(store.usage()), store.runs()) == ([], [])


def test_a_short_pause_is_sat_out_without_a_store_too(cli, site):
    refusing = reply(200, '<meta name="robots" content="noindex"><pre>text</pre>', HTML)
    shop = site(RULES, page=in_turn(reply(429, headers={"Retry-After": 1}), refusing))
    [row] = cli("check", shop.url(), "--page", "--json", "-s", "RFC9309_PURPOSE=search").json
    assert (row["allowed"], row["unread"], row["refusal_source"]) == (False, [], "robots meta tag")
    assert shop.gaps[0] >= 1


@pytest.mark.slow
def test_a_paused_site_is_sent_nothing_and_only_a_fresh_copy_answers_for_it(check, past, site):
    shop = site(RULES)
    past.fetched(shop.origin, RULES)
    pause(past, shop.origin)
    [row] = check(shop.url(), "--json").json
    assert (row["allowed"], row["basis"]) == (False, "stopped")
    assert "the site is paused until" in row["error"]
    [row] = check(shop.url(), "--cached", "--page", "--json", *TRAINING).json
    assert (row["allowed"], row["unread"]) == (True, ["page", "tdmrep.json"])
    assert shop.hits == []


@pytest.mark.slow
def test_two_checks_on_a_store_keep_one_gap_between_them(check, site):
    shop = site("User-agent: *\nCrawl-delay: 0.5\n")
    with ThreadPoolExecutor() as threads:
        both = threads.map(lambda prefix: check(*shop.urls(4, prefix), "--page"), ["/a", "/b"])
    assert ([one.status for one in both], len(shop.pages)) == ([0, 0], 8)
    assert min(shop.gaps) >= 0.48


@pytest.mark.slow
def test_the_stores_site_rules_are_kept(check, stored, site):
    blocked, held = site(RULES), site(RULES)
    leading = site(RULES, page=redirect(blocked.url()))
    assert stored("site", "block", blocked.origin).status == 0
    assert stored("site", "hold", held.origin, "--for", "1h").status == 0
    first, second, third = check(blocked.url(), held.url(), leading.url(), "--page", "--json").json
    assert (first["basis"], third["page"]["problem"]) == (
        "site_rule",
        "not fetched, as it is blocked",
    )
    assert "holds its requests" in second["error"]
    assert blocked.hits == held.hits == []


@pytest.mark.slow
def test_cached_takes_fresh_copies_and_stores_what_it_fetches(check, stored, past, site):
    known, stale, new = (site("", {TDMREP: RESERVED}) for _ in range(3))
    past.fetched(known.origin, RULES, ago=60)
    past.fetched(stale.origin, RULES, ago=90_000)
    urls = [one.url("/private/a") for one in (known, stale, new)]
    assert [row["allowed"] for row in check(*urls, "--json").json] == [True] * 3
    assert stored("why", urls[2]).status == 2
    for _ in range(2):
        rows = check(*urls, "--cached", "--json", *TRAINING).json
        assert [(row["rule_line"], row["refusal_source"]) for row in rows] == [
            (7, None),
            *[(None, "tdmrep.json")] * 2,
        ]
        assert [(len(one.fetches), one.pages) for one in (known, stale, new)] == [
            (1, [TDMREP]),
            *[(2, [TDMREP])] * 2,
        ]
    assert stored("why", urls[2], "--json").json["stored"]["version"] == rows[2]["version"]


@pytest.mark.slow
def test_cached_makes_the_store_that_it_is_given_and_needs_one(cli, site):
    shop = site(RULES)
    assert "give --store" in cli("check", shop.url(), "--cached").complaint
    for _ in range(2):
        assert cli("check", shop.url(), "--cached", "--store", "new.db").status == 0
    assert len(shop.hits) == 1


def test_a_store_that_cannot_be_written_is_still_read(check, past, site):
    known, new, paused = site(""), site("User-agent: *\nCrawl-delay: 0.3\n"), site(RULES)
    past.fetched(known.origin, RULES)
    pause(past, paused.origin)
    # File modes do not bind root.
    with closing(sqlite3.connect(past.url.removeprefix("sqlite:///"))) as database:
        for (table,) in database.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table'"
        ).fetchall():
            database.execute(
                f"CREATE TRIGGER no_{table} BEFORE INSERT ON {table} "
                "BEGIN SELECT RAISE(ABORT, 'read-only'); END"
            )
    result = check(*new.urls(2), known.url("/tmp"), paused.url(), "--cached", "--page", "--json")
    assert [row["allowed"] for row in json.loads(result.out)] == [True, True, False, False]
    assert "are not stored" in result.err
    assert (known.hits, paused.hits, new.gaps[0] >= 0.3) == ([], [], True)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["check", "lint"])
def test_a_store_that_fails_is_named_once_and_one_not_yet_made_is_not(
    cli, site, redis_server, tmp_path, command
):
    shop = site(RULES)
    (tmp_path / "damaged.db").write_text("no database" * 100)
    assert cli(command, shop.url(), "-s", f"RFC9309_STORE={redis_server.url}").err == ""
    redis_server.stop()
    for url in (redis_server.url, "sqlite:///damaged.db"):
        result = cli(command, shop.url(), "-s", f"RFC9309_STORE={url}")
        [warning] = result.err.splitlines()
        assert (result.status, "site rules" in warning) == (0, True)


def test_a_command_that_needs_the_store_only_complains(cli, site, tmp_path):
    (tmp_path / "damaged.db").write_text("no database" * 100)
    assert "damaged.db" in cli("refresh", site(RULES).origin, "--store", "damaged.db").complaint


def test_a_store_that_fails_during_a_command_lifts_no_block(cli, redis_server, capsys):
    assert cli("site", "block", "shop.example", "--store", redis_server.url).status == 0
    project = Project(redis_server.url)
    assert project.blocks("https://shop.example")
    redis_server.stop()
    project.reread_sites()
    assert project.blocks("https://shop.example")
    assert redis_server.url in capsys.readouterr().err

    # `serve` may outlast several outages.
    redis_server.start()
    assert cli("site", "block", "news.example", "--store", redis_server.url).status == 0
    project.reread_sites()
    assert project.blocks("https://news.example")
    redis_server.stop()
    project.reread_sites()
    assert project.blocks("https://news.example")
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.slow
def test_a_tdmrep_that_could_not_be_read_is_named(cli, site):
    down, none = site(RULES, {TDMREP: 503}), site(RULES, {TDMREP: 404})
    rows = cli("check", down.url(), none.url(), "--json", *TRAINING).json
    assert [(row["unread"], row["tdmrep"]["status"]) for row in rows] == [
        (["tdmrep.json"], 503),
        ([], 404),
    ]
    assert "tdmrep.json was not read: HTTP 503" in cli("check", down.url(), *TRAINING).out


def test_a_page_is_read_to_its_end_and_another_file_only_for_its_headers(cli, site):
    long = "<html>" + "<p>text</p>" * 100_000 + '<meta name="robots" content="noindex">'
    film = {"Content-Type": "video/mp4", "Content-Length": 10**10, "X-Robots-Tag": "noindex"}
    shop = site(RULES, {"/long": reply(200, long, HTML), "/film": reply(200, os.urandom(99), film)})
    rows = cli("check", shop.url("/long"), shop.url("/film"), "--page", "--json").json
    assert [row["permissions"]["index"]["allowed"] for row in rows] == [False, False]


@pytest.mark.slow
def test_the_pages_of_a_forgotten_origin_need_no_second_fetch_of_its_files(cli, site, tmp_path):
    proxy = site(RULES, page=404)
    # Wide rows, so that the first round is done before the second is read.
    rows = [
        json.dumps({"url": f"http://site{number}.example/{name}", "text": "x" * 150_000})
        for name in "ab"
        for number in range(320)
    ]
    stdin = "\n".join(rows).encode()
    cli("check", "-", "--jsonl", "--page", *TRAINING, stdin=stdin, http_proxy=proxy.origin)
    assert len({hit.path for hit in proxy.hits}) == len(proxy.hits) == 320 * 4


def test_each_user_agent_of_one_crawler_is_sent(cli, site):
    shop = site(in_turn(RULES, ""))
    rows = cli(
        "check", shop.url("/tmp"), "--agent", "owlbot/1", "--agent", "owlbot/2", "--json"
    ).json
    assert [row["allowed"] for row in rows] == [False, True]
    assert [hit.headers["User-Agent"] for hit in shop.hits] == ["owlbot/1", "owlbot/2"]


def test_an_earlier_pause_that_the_site_did_not_ask_for_does_not_bind(check, past, site):
    shop = site(RULES)
    chosen = Pause(shop.origin, "paused", "HTTP 500", past.now, past.now, past.now + 500, 7)
    past.write(pauses={shop.origin: chosen})
    [row] = check(shop.url(), "--page", "--json").json
    assert (row["allowed"], row["unread"], len(shop.pages)) == (True, [], 1)


@pytest.mark.slow
def test_failing_pages_are_asked_once_each_until_the_pause_grows_too_long(check, past, site):
    shop = site(RULES, page=500)
    brief = "-s", "RFC9309_RETRY_DELAY=0.5", "-s", "RFC9309_HOLD_TIMEOUT=1"
    rows = check(*shop.urls(4), "--page", "--json", *brief).json
    problems = [row["page"]["problem"] for row in rows]
    assert (problems[:3], len(shop.pages)) == (["HTTP 500"] * 3, 3)
    assert "the site is paused until" in problems[3]
    with closing(open_store(past.url)) as store:
        assert [store.skips_of(url) for url in shop.urls(4)] == [[]] * 4


@pytest.mark.slow
def test_a_block_ends_the_wait_for_a_turn_and_leaves_no_record(check, stored, past, site, tmp_path):
    shop = site("User-agent: *\nCrawl-delay: 60\n")
    exports = "-s", "RFC9309_SKIPPED_FILE=skipped.csv", "-s", "RFC9309_FETCHED_FILE=fetched.csv"
    urls = shop.urls(2)
    with ThreadPoolExecutor() as threads:
        checking = threads.submit(check, *urls, "--page", "--json", *exports)
        while not (shop.pages or checking.done()):
            time.sleep(0.05)
        assert stored("site", "block", shop.origin).status == 0
    _, second = checking.result().json
    assert (len(shop.pages), "block" in second["page"]["problem"]) == (1, True)
    assert list(tmp_path.glob("*.csv")) == []
    with closing(open_store(past.url)) as store:
        assert (store.skips_of(urls[1]), store.runs()) == ([], [])


def test_a_named_agent_overrules_the_setting_for_pages_too(cli, site):
    shop = site("User-agent: ownbot\nDisallow: /\n")
    flags = "--agent", "otherbot", "-s", "ROBOTSTXT_USER_AGENT=ownbot"
    [row] = cli("check", shop.url(), "--page", "--json", *flags).json
    assert (row["allowed"], row["page"]["status"]) == (True, 200)
    assert [hit.headers["User-Agent"] for hit in shop.hits] == ["otherbot"] * 2
