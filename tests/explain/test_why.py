import os
import subprocess
from dataclasses import replace

import pytest

from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.record import DAY, HOUR
from scrapy_rfc9309.origins.wording import iso_time
from scrapy_rfc9309.usage.values import Statement
from tests.explain.helpers import COMMAND, RULES, Past, crawl, environment, make_project, run

SHOP = "https://shop.example"


@pytest.fixture
def why(cli, past):
    return lambda *arguments: cli("why", *arguments, "--store", past.url)


def test_explains_a_real_crawl_after_the_site_has_changed(cli, site, tmp_path):
    shop = site(RULES, page='<html><a href="/private/a">a</a></html>')
    crawl(tmp_path, shop.url("/"))
    assert shop.pages == ["/"]

    shop.robots = "User-agent: *\nDisallow: /cart\n"
    assert cli("refresh", shop.origin, "--json").json[0]["changed"] is True
    (tmp_path / "deeper").mkdir()
    result = run(tmp_path / "deeper", "why", shop.url("/private/a"))

    assert result.status == 1
    for fact in ("Spider   shop", f"Found on {shop.url('/')}", ">     7 | Disallow: /private/"):
        assert fact in result.out
    assert "The newest stored version decides otherwise: allowed" in result.out
    assert cli("skipped", "--urls").out == shop.url("/private/a") + "\n"


def test_shows_the_version_then_in_force(cli, store_url):
    past = Past(store_url)
    past.fetched(SHOP, RULES, ago=20 * DAY)
    past.skipped(f"{SHOP}/private/a", ago=19 * DAY)
    past.fetched(SHOP, "User-agent: *\nDisallow: /private\n")
    [skip] = cli("why", f"{SHOP}/private/a", "--store", store_url, "--json").json["skips"]
    assert (skip["rule_line"], skip["group_line"], skip["spider"]) == (7, 5, "shop")
    assert [line["text"] for line in skip["lines"]] == RULES.splitlines()[3:]
    assert (skip["newest"]["rule_line"], skip["decides_otherwise"]) == (2, False)


@pytest.mark.parametrize(
    "typed", [" HTTP://Shop.Example:80/private/é a#top", "shop.example/private/%C3%A9%20a"]
)
def test_finds_a_url_however_it_is_typed(why, past, typed):
    past.fetched("https://shop.example", RULES)
    past.fetched("http://shop.example", RULES)
    past.skipped("http://shop.example/private/%C3%A9%20a")
    assert len(why(typed, "--json").json["skips"]) == 1


def test_lists_each_spiders_skip_unless_an_agent_is_named(why, past):
    past.fetched(SHOP, "User-agent: *\nDisallow: /\n")
    past.skipped(f"{SHOP}/a", spider="old", agent="oldbot", ago=HOUR)
    past.skipped(f"{SHOP}/a")
    assert [skip["spider"] for skip in why(f"{SHOP}/a", "--json").json["skips"]] == ["shop", "old"]
    [skip] = why(f"{SHOP}/a", "--agent", "OldBot/1", "--json").json["skips"]
    assert skip["spider"] == "old"


def test_without_a_skip_an_old_copy_decides_and_is_no_outage(why, past):
    past.fetched(SHOP, RULES, ago=10 * DAY)
    result = why(f"{SHOP}/cart")
    assert result.status == 0
    assert "No skip of this URL is on record.\nBy the stored copy it would be allowed" in result.out
    other = why(f"{SHOP}/cart", "--agent", "other", "--json")
    assert (other.status, other.json["stored"]["rule_line"]) == (1, 3)
    assert (other.json["origin"]["fetch_due"], other.json["origin"]["outage"]) == (True, None)


def test_explains_a_skip_in_an_outage(why, past):
    past.fetched(SHOP, RULES, ago=2 * DAY)
    past.fetched(SHOP, 503, ago=HOUR, error="ConnectError: 111", trouble="refused")
    past.skipped(f"{SHOP}/a")
    out = why(f"{SHOP}/a").out
    assert "is unreachable (the connection was refused" in out
    assert "The newest stored version says allowed" in out
    assert "Stopped: no requests go out" in out


def test_still_gives_the_rule_when_its_version_is_gone(why, past):
    past.fetched(SHOP, RULES, ago=50 * DAY)
    past.skipped(f"{SHOP}/tmp", ago=45 * DAY)
    past.fetched(SHOP, 404, ago=40 * DAY)
    out = why(f"{SHOP}/tmp").out
    assert 'line 8 "Disallow: /tmp"' in out
    assert "no longer kept" in out


def test_an_unknown_origin_is_no_verdict_and_credentials_stay_out(why, past):
    past.fetched(SHOP, RULES)
    complaint = why("https://me:secret@other.example/a").complaint
    assert "no robots.txt of https://other.example" in complaint
    assert "secret" not in complaint


@pytest.mark.parametrize("command", [["why", SHOP], ["history", SHOP], ["skipped"], ["report"]])
def test_reading_neither_makes_nor_changes_a_store(cli, tmp_path, command):
    assert "there is no store" in cli(*command, "--store", "absent.db").complaint
    assert list(tmp_path.iterdir()) == []
    damaged = tmp_path / "damaged.db"
    damaged.write_bytes(b"no database" * 100)
    assert "damaged.db" in cli(*command, "--store", damaged).complaint
    assert damaged.read_bytes() == b"no database" * 100


def test_says_where_a_store_should_come_from(cli, tmp_path):
    assert "--store" in cli("why", SHOP).complaint
    assert "keeps nothing" in cli("why", SHOP, "--store", "memory://").complaint
    make_project(tmp_path)
    assert "there is no store" in cli("why", SHOP).complaint
    assert not (tmp_path / ".scrapy").exists()
    assert not (tmp_path / "user-data").exists()


def test_outside_a_project_it_reads_the_store_that_crawls_there_use(cli, tmp_path):
    folder = tmp_path / "user-data" / "scrapy-rfc9309"
    folder.mkdir(parents=True)
    Past(f"sqlite:///{folder}/rfc9309.sqlite3").fetched(SHOP, RULES)
    assert cli("why", f"{SHOP}/tmp").status == 1


def test_starts_without_scrapy_outside_a_project(cli, past):
    past.fetched(SHOP, RULES)
    imports = cli("why", SHOP, "--store", past.url, PYTHONPROFILEIMPORTTIME="1").err
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "click" in loaded
    assert not {"scrapy", "twisted", "jinja2"} & loaded


def test_a_bare_host_means_the_origin_that_answers(why, past):
    past.fetched(SHOP, 503)
    past.fetched("http://shop.example", RULES)
    assert why("shop.example/a", "--json").json["url"] == "http://shop.example/a"


def test_another_crawlers_skip_is_not_denied(why, past):
    past.fetched(SHOP, RULES)
    past.skipped(f"{SHOP}/tmp")
    assert "is on record for Other.\n" in why(f"{SHOP}/tmp", "--agent", "Other/1.0").out


@pytest.mark.parametrize(("age", "basis"), [(HOUR, "fresh"), (2 * DAY, "last_good")])
def test_a_failed_refresh_leaves_a_young_copy_fresh(why, past, age, basis):
    past.fetched(SHOP, RULES, ago=age)
    past.skipped(f"{SHOP}/tmp", ago=age)
    past.fetched(SHOP, 503)
    assert why(f"{SHOP}/tmp", "--json").json["skips"][0]["newest"]["basis"] == basis


def test_takes_several_urls_and_a_list(stored, past):
    past.fetched(SHOP, RULES)
    past.skipped(f"{SHOP}/tmp")
    assert stored("why", f"{SHOP}/a", f"{SHOP}/b").status == 0
    result = stored("why", f"{SHOP}/a", "-", "--json", stdin=f"\ufeff{SHOP}/tmp\r\n".encode())
    assert (result.status, [len(one["skips"]) for one in result.json]) == (1, [0, 1])
    partly = stored("why", "https://other.example/a", f"{SHOP}/tmp")
    assert (partly.status, "Skipped: Forbidden" in partly.out) == (2, True)
    assert "cannot answer for 1 of 2 URLs" in partly.err


def test_spider_keeps_only_that_spiders_skips(why, past):
    past.fetched(SHOP, RULES)
    past.skipped(f"{SHOP}/tmp", spider="prices")
    assert len(why(f"{SHOP}/tmp", "--spider", "prices", "--json").json["skips"]) == 1
    assert "on record for the spider shop." in why(f"{SHOP}/tmp", "--spider", "shop").out


def test_shows_a_path_in_letters_and_takes_a_pasted_direction_mark(why, past):
    past.fetched(SHOP, "User-agent: *\nDisallow: /%D8%A8\n")
    past.skipped(f"{SHOP}/%D8%A8%E2%80%AE%E9%2F")
    out = why(f"\u200f{SHOP}/\u0628%E2%80%AE%E9%2F\u200e").out
    assert out.startswith(f"{SHOP}/\u0628%E2%80%AE%E9%2F\n\nSkipped")


@pytest.mark.slow
def test_at_decides_by_the_version_then_in_force(cli, store_url):
    past = Past(store_url)
    for hours, answer in [
        (200, RULES),
        (190, "User-agent: *\nDisallow: /a\n"),
        (100, 503),
        (1, 404),
    ]:
        past.fetched(SHOP, answer, ago=hours * HOUR)

    def at(hours, *flags):
        return cli(
            "why",
            f"{SHOP}/a",
            "--at",
            iso_time(past.now - hours * HOUR),
            "--store",
            store_url,
            *flags,
        )

    allowed, forbidden, stopped = at(195), at(180, "--json"), at(99)
    assert (allowed.status, "it was allowed." in allowed.out) == (0, True)
    assert (forbidden.status, forbidden.json["stored"]["rule_line"]) == (1, 2)
    assert (stopped.status, "it was stopped." in stopped.out) == (1, True)
    assert "its oldest version is younger" in at(201).complaint
    assert "its copy had expired" in at(120).complaint
    assert "in the past" in at(-1).complaint


@pytest.mark.slow
def test_a_discarded_page_is_said_to_have_been_fetched_under_both_urls(why, stored, past):
    past.fetched(SHOP, RULES)
    past.skipped(f"{SHOP}/tmp", cause="discarded", requested="https://other.example/go")
    for url in (f"{SHOP}/tmp", "https://other.example/go"):
        out = why(url).out
        assert "Skipped" not in out
        for fact in ("then discarded", "the site got the request", f"Led to   {SHOP}/tmp"):
            assert fact in out
    assert 'then discarded: line 8 "Disallow: /tmp"' in stored("skipped").out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cause", "said", "fetched", "shown"),
    [
        (
            "usage",
            ("Content-Signal in robots.txt", "Content-Signal: ai-train=no", 2),
            False,
            ">     2 |",
        ),
        ("usage_fetched", ("X-Robots-Tag header", "X-Robots-Tag: noai"), True, "Fetched  Yes"),
        ("nofollow", ("X-Robots-Tag header", "X-Robots-Tag: nofollow"), False, "says nofollow"),
    ],
)
def test_a_refused_use_gives_its_statement_and_whether_the_url_was_fetched(
    why, stored, past, cause, said, fetched, shown
):
    past.fetched(SHOP, "User-agent: *\nContent-Signal: ai-train=no\n")
    past.skipped(f"{SHOP}/a", cause=cause, refusal=Statement(False, *said))
    out = why(f"{SHOP}/a").out
    assert shown in out
    assert f'"{said[1]}" ({said[0]})' in out
    [skip] = why(f"{SHOP}/a", "--json").json["skips"]
    assert (skip["fetched"], skip["decides_otherwise"]) == (fetched, False)
    assert said[1] in stored("skipped", "--cause", cause).out


@pytest.mark.parametrize(
    "command", [["why", f"{SHOP}/a"], ["history", SHOP], ["skipped"], ["report"]]
)
def test_reads_a_read_only_copy_and_leaves_nothing(tmp_path, past, command):
    past.fetched(SHOP, RULES)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in (*before, tmp_path):
        path.chmod(0o555)
    # Root would write all the same, unless it gives up that right.
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    done = subprocess.run(
        [*as_a_user, *COMMAND, *command, "--store", past.url],
        env=environment(),
        capture_output=True,
    )
    tmp_path.chmod(0o755)
    assert (done.returncode, done.stderr) == (0, b"")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_the_list_that_skipped_prints_can_be_piped_back_whatever_its_commas(stored, past, site):
    web = site(RULES)
    urls = [web.url(f"/private/{end}") for end in ("map?at=52.5,13.4", "size/1,200", "x,")]
    past.fetched(web.origin, RULES)
    past.skipped(*urls)
    listed = stored("skipped", "--urls").bytes
    for command in ("check", "why"):
        assert [row["url"] for row in stored(command, "-", "--json", stdin=listed).json] == urls
    for other in (web.url("/private/b.pdf,200"), "http://[bad/,200"):
        assert "line 4 of the list" in stored("check", "-", stdin=listed + other.encode()).complaint


@pytest.mark.slow
def test_names_the_address_that_robots_txt_redirected_to(why, past):
    elsewhere = "https://cdn.example/robots.txt"
    past.fetched(SHOP, RULES, ago=2 * HOUR, redirected_to=elsewhere)
    past.skipped(f"{SHOP}/private/a")
    assert f"That file came from a redirect to {elsewhere}" in why(f"{SHOP}/open").out
    past.fetched(SHOP, 503, ago=HOUR, redirected_to=elsewhere)
    past.skipped(f"{SHOP}/a")
    past.fetched(SHOP, RULES + "Disallow: /new")
    assert f"That file came from a redirect to {elsewhere}" in why(f"{SHOP}/private/a").out
    assert f"That result came from a redirect to {elsewhere}" in why(f"{SHOP}/a").out
    assert "redirect" not in why(f"{SHOP}/open").out


def test_says_a_hold_once(why, stored, past):
    past.fetched(SHOP, RULES, ago=60)
    assert stored("site", "hold", SHOP, "--for", "1h").status == 0
    assert why(f"{SHOP}/a").out.count("holds its requests") == 1


@pytest.mark.parametrize(("earlier_parts", "status"), [({}, 0), ({"then": 1}, 1)])
def test_a_failure_before_the_latest_run_is_history_unless_that_resumed_its_job(
    why, past, earlier_parts, status
):
    past.fetched(SHOP, RULES)
    decision = replace(past.decision(f"{SHOP}/a", "owlbot"), answer="HTTP 500")
    past.write(skips=[Skip(decision, "failed", past.now - DAY, "shop", run="then")])
    past.ran("now", 600, 60, pages=1, earlier_parts=earlier_parts)
    result = why(f"{SHOP}/a")
    assert (result.status, "Failed" in result.out) == (status, bool(status))
    assert ("It failed in an earlier run of shop (HTTP 500)" in result.out) == (not status)
    assert len(why(f"{SHOP}/a", "--json").json["earlier_failures"]) == 1 - status
