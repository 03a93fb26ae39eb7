import subprocess
import sys

import pytest

from scrapy_rfc9309.origins.record import DAY, HOUR
from tests.explain.helpers import RULES, Past, environment, make_project, run

SHOP = "https://shop.example"


@pytest.fixture
def why(cli, past):
    return lambda *arguments: cli("why", *arguments, "--store", past.url)


def test_explains_a_real_crawl_after_the_site_has_changed(cli, site, tmp_path):
    shop = site(RULES, page='<html><a href="/private/a">a</a></html>')
    make_project(
        tmp_path,
        ROBOTSTXT_OBEY=True,
        ADDONS={"scrapy_rfc9309.Addon": 100},
        USER_AGENT="owlbot/2.0",
        TELNETCONSOLE_ENABLED=False,
        EXTENSIONS_BASE={},
    )
    (tmp_path / "spider.py").write_text(f"""
import scrapy

class Shop(scrapy.Spider):
    name = "shop"
    start_urls = ["{shop.url("/")}"]

    def parse(self, response):
        yield from response.follow_all(css="a")
""")
    crawl = [sys.executable, "-m", "scrapy", "runspider", "spider.py", "-L", "WARNING"]
    subprocess.run(crawl, cwd=tmp_path, env=environment(), check=True)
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
    past.fetched(SHOP, 503, ago=HOUR)
    past.skipped(f"{SHOP}/a")
    out = why(f"{SHOP}/a").out
    assert "is unreachable (HTTP 503" in out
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
    assert not list(tmp_path.glob(".scrapy/*"))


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
