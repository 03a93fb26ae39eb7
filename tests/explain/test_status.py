"""`status`, `site` and `skipped --last-run`, and what `why` and `report` say of the same things."""

import time

import pytest

from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import DAY, HOUR
from scrapy_rfc9309.origins.site_orders import SiteOrder, SiteSettings
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.wording import iso_time
from scrapy_rfc9309.runs import Loss, Waiting
from tests.explain.helpers import RULES, Past, make_project

SHOP, NEWS = "https://shop.example", "https://news.example"


def test_a_fleet_adds_up_and_its_shared_queue_counts_once(cli, store_url):
    past = Past(store_url)
    past.fetched(SHOP, RULES)
    past.ran("yesterday", DAY + 60, DAY, requests=999)
    past.ran("gone", 600, 500, "shutdown", queue="q", left=90, requests=1)
    for name, shared, ago in (("a", 120, -60), ("b", 100, -61)):  # their clocks are ahead
        waiting = Waiting(SHOP, "paused: HTTP 429", 1, shared, past.now + HOUR, 2.0)
        counts = {"waiting_own": 1, "waiting_shared": shared, "requests": 10}
        past.ran(name, 550, ago, None, queue="q", waiting=(waiting,), **counts)
    result = cli("status", "--json", "--fail-if-incomplete", "--store", store_url)
    [run] = result.json
    assert (result.status, run["state"], run["requests"], run["waiting"]) == (0, "running", 21, 102)
    [origin] = run["origins"]
    assert origin["seconds_left"] == pytest.approx(HOUR + 202, abs=60)
    assert "3 workers, 2 still running" in cli("status", "--store", store_url).out
    why = cli("why", f"{SHOP}/a", "--store", store_url).out
    assert "102 requests waiting for this origin (paused: HTTP 429), until" in why


@pytest.mark.parametrize(
    ("run", "fault"),
    [
        ({"skips": {"disallowed": 5, "blocked": 1}}, None),
        ({"reason": "no more pages"}, None),
        ({"reason": "shutdown", "queue": "q"}, None),
        ({"reason": None}, "Worker w:1 was killed"),
        ({"reason": "closespider_timeout", "left": 7}, "with 7 requests still queued"),
        ({"reason": "shutdown", "queue": "q", "left": 7}, "with 7 requests still queued"),
        (
            {"missed": {"unreachable": 9}, "losses": (Loss(NEWS, "unreachable", 4, "HTTP 503"),)},
            f"was unreachable\n         4  {NEWS}  HTTP 503\n         5  elsewhere",
        ),
    ],
)
def test_an_incomplete_run_fails_the_check_and_says_why(stored, past, run, fault):
    past.ran("w", 600, 60, **run)
    result = stored("status", "--fail-if-incomplete")
    assert (result.status, (fault or "shop  complete") in result.out) == (bool(fault), True)


def test_a_check_that_matches_nothing_fails(stored, past):
    past.fetched(SHOP, RULES)
    assert stored("status").out == "No run is on record.\n"
    assert "no run is" in stored("status", "--fail-if-incomplete").complaint
    assert "no run is" in stored("skipped", "--last-run").complaint
    past.ran("w", 9)
    assert "spider shpo" in stored("status", "--fail-if-incomplete", "--spider", "shpo").complaint
    assert "shpo" in stored("report", "--fail-on-outage", "--filter", "shpo").complaint
    assert stored("report", "--fail-on-outage", "--outcome", "unreachable").status == 0


def test_the_latest_runs_skips_are_told_from_older_ones(stored, past):
    past.fetched(SHOP, RULES, ago=DAY + 60)
    for name, ago in (("old", DAY), ("new", 60)):
        past.ran(name, ago + 9, ago - 9)
        past.skipped(f"{SHOP}/private/{name}", ago=ago, run=name)
    assert stored("skipped", "--last-run", "--urls").out == f"{SHOP}/private/new\n"
    assert stored("skipped", "--last-run").out.endswith("1 skip on 1 origin.\n")
    assert "older than the latest run of shop" in stored("why", f"{SHOP}/private/old").out
    assert "older than" not in stored("why", f"{SHOP}/private/new").out


def test_site_rules_add_up_and_are_cleared(cli, store_url, tmp_path):
    sites = {"shop.example": {"obey": False, "delay": 9}, "news.example": {"block": True}}
    make_project(tmp_path, RFC9309_STORE=store_url, RFC9309_SITES=sites)
    for words in ("delay shop.example 30", "delay SHOP.example. 5", "hold *.example --for 2h"):
        assert cli("site", *words.split(), LOGNAME="ann").status == 0
    delay, hold = cli("site", "list", "--json").json
    assert (delay["delay"], delay["user"], hold["until"][:4].isdigit()) == (5, "ann", True)
    row = cli("why", f"{SHOP}/a", "--json").json["stored"]
    assert (row["allowed"], row["delay_kept"], row["site_entry"]) == (True, 9, "*.example")
    assert cli("why", f"{NEWS}/a").status == 1

    cli("site", "block", SHOP, "--note", "ticket 7")
    assert "ticket 7" in cli("why", f"{SHOP}/a").out
    assert "Also in force, *.example: held until" in cli("site", "clear", f"{SHOP}/").out
    assert cli("why", f"{SHOP}/a").status == 0
    assert "has no rule for" in cli("site", "clear", SHOP).complaint


def test_no_command_contacts_a_site_that_the_store_blocks(stored, site):
    shop = site(RULES)
    stored("site", "block", shop.origin)
    assert stored("check", shop.url()).status == 1
    assert "blocks the site" in stored("refresh", shop.origin).complaint
    assert shop.hits == []


@pytest.mark.parametrize(
    "words",
    [
        *("block shop.example/a", "block shop.example:80", "hold shop.example"),
        *(f"hold shop.example --for {time}" for time in ("2", "0s", "31d", "2w")),
        *(f"delay shop.example {seconds}" for seconds in ("0", "nan", "1e9")),
    ],
)
def test_a_mistaken_site_rule_is_refused(stored, tmp_path, words):
    assert "See --help" in stored("site", *words.split()).complaint
    assert not list(tmp_path.glob("*.sqlite3"))


def test_why_at_heeds_the_site_rules_of_that_time(stored, past):
    now, exempt = past.now, (SiteRule("shop.example", obey=False),)
    past.fetched(SHOP, RULES, ago=9 * HOUR)
    order = SiteOrder("*.example", "block", now - 6 * HOUR, "ann", cleared=now - 5 * HOUR)
    used = SiteSettings("shop", now - 4 * HOUR, now - 3 * HOUR, exempt, replaced=now - 3 * HOUR)
    past.write(site_orders=[order], site_settings=[used])

    def then(hours, path):
        return stored("why", SHOP + path, "--at", iso_time(now - hours * HOUR))

    assert '"Allowed" does not mean "fetched"' in then(7, "/a").out
    assert "set by ann, blocks the site" in then(5.5, "/a").out
    assert [then(hours, "/tmp").status for hours in (4.5, 3.5, 2.5)] == [1, 0, 1]


def test_a_refusing_site_and_a_challenge_are_named(stored, past):
    past.fetched(SHOP, RULES)
    past.fetched(NEWS, 403, challenge="Cloudflare")
    paused = Pause(SHOP, "paused", "HTTP 429", past.now - 99, past.now, past.now + HOUR, 3)
    past.write(pauses={SHOP: paused})
    for command in (["report"], ["why", f"{SHOP}/a", f"{NEWS}/a"]):
        out = stored(*command).out
        assert "Its pages have answered HTTP 429 since" in out
        assert "Cloudflare put a challenge in place of robots.txt" in out
    assert stored("why", SHOP, "--json").json["origin"]["refusing"]["pauses"] == 3
    past.write(pauses={SHOP: Pause(SHOP, "over", "HTTP 429", paused.since, time.time())})
    assert "429" not in stored("report").out.replace("429 B", "")
