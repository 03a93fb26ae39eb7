"""`status`, `site` and `skipped --last-run`, and what `why` and `report` say of the same things."""

import time
from contextlib import closing

import pytest

from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import DAY, HOUR
from scrapy_rfc9309.origins.site_orders import SiteOrder, SiteSettings
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.wording import iso_time
from scrapy_rfc9309.runs import Loss, Waiting
from scrapy_rfc9309.stores import open_store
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
        ({"reason": "banned"}, "Closed as banned"),
        ({"reason": "start_error"}, "Closed as start_error"),
        ({"reason": "closespider_errorcount"}, "Closed as closespider_errorcount"),
        ({"reason": "closespider_itemcount"}, None),
        ({"reason": "banned", "queue": "q"}, "Closed as banned"),
        ({"reason": "shutdown", "queue": "q"}, None),
        ({"pages": 3}, None),
        ({"pages": 0}, "It got no page at all"),
        ({"pages": 0, "earlier_parts": {"before": 3}}, None),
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


@pytest.mark.slow
def test_some_losses_can_be_tolerated_but_none_that_cannot_be_counted(stored, past):
    past.ran("w", 600, 60, pages=98, missed={"failed": 2})
    passes = {"2%": 0, " 1.9 %": 1, "2": 0, "1": 1}
    assert {n: stored("status", "--tolerate", n).status for n in passes} == passes
    [run] = stored("status", "--tolerate", "2", "--json").json
    assert (run["complete"], run["passes"]) == (False, True)
    for mistake in ("0.5", "101%"):
        assert "give a number of pages" in stored("status", "--tolerate", mistake).complaint
    past.ran("x", 50, 40, "closespider_timeout", pages=98, left=1)
    assert stored("status", "--tolerate", "100%").status == 1


def test_a_worker_that_others_outlast_may_close_for_any_reason(stored, past):
    past.ran("replaced", 600, 400, "memusage_exceeded", queue="q", pages=1)
    past.ran("w", 590, 60, queue="q", pages=1)
    assert stored("status", "--fail-if-incomplete").status == 0


@pytest.mark.parametrize(
    ("run", "status"),
    [
        ({"pages": 1, "files": 200}, 1),
        ({"pages": 5, "files": 200, "files_missed": 4}, 0),
        ({"pages": 500, "files": 1, "files_missed": 4}, 1),
        ({"pages": 500, "reason": "site_refusing"}, 0),
    ],
)
def test_a_tolerated_share_holds_for_pages_and_for_files(stored, past, run, status):
    past.ran("w", 600, 60, missed={"failed": 4}, **run)
    assert stored("status", "--tolerate", "2%").status == status


def test_a_run_that_is_too_old_fails_the_check(stored, past):
    past.ran("w", 9 * HOUR, 3 * HOUR, pages=1)
    old = stored("status", "--fail-if-incomplete", "--since", "2h")
    assert (old.status, "too old" in old.out) == (1, True)
    assert stored("status", "--since", "4h").status == 0


def test_several_spiders_take_a_row_each_and_only_trouble_takes_more(stored, past):
    for number in range(29):
        past.ran(f"w{number}", 600, 60, spider=f"spider{number}", pages=5)
    lost = {"missed": {"failed": 2}, "losses": (Loss(NEWS, "failed", 2, "HTTP 500"),)}
    past.ran("bad", 600, 60, spider="news", pages=1200, items=7, failed=2, **lost)
    lines = stored("status").out.splitlines()
    assert lines[1].split()[:2] + lines[1].split()[-4:] == [
        "news",
        "incomplete",
        "1,200",
        "7",
        "0",
        "2",
    ]
    assert lines[31:] == ["", "news", "  2 pages failed", f"         2  {NEWS}  HTTP 500"]


def test_the_rates_that_workers_found_add_up(stored, past):
    past.ran("replaced", 600, 400, rates={SHOP: 9.0})
    past.ran("a", 590, 60, rates={SHOP: 1.5, NEWS: 1 / 3})
    past.ran("b", 300, 60, rates={SHOP: 2.5})
    out = stored("status").out
    assert f"{SHOP} accepts about 4 pages a second" in out
    assert f"{NEWS} accepts about 20 pages a minute" in out


def test_the_waiting_table_keeps_a_paused_origin_and_says_what_it_leaves_out(stored, past):
    paced = [Waiting(f"https://{n}.example", "paced", 50, gap=1) for n in range(11)]
    past.ran("w", 60, -60, None, waiting=(*paced, Waiting(SHOP, "paused: HTTP 429", 1)))
    out = stored("status").out
    assert (SHOP in out, out.splitlines()[-1]) == (
        True,
        "Left out: 100 requests for 2 more origins.",
    )


def test_clearing_a_site_lifts_its_pause(stored, past):
    ahead, end = past.now + 30, past.now + HOUR
    pauses = {
        origin: Pause(origin, "paused", "HTTP 429", past.now, ahead, end, asked_until=end)
        for origin in (SHOP, NEWS)
    }
    past.write(pauses=pauses)
    assert f"Lifted {SHOP}" in stored("site", "clear", "SHOP.example").out
    with closing(open_store(past.url)) as store:
        lifted, other = store.pause(SHOP), store.pause(NEWS)
    assert (lifted.state, lifted.until, lifted.asked_until, lifted.is_lifted) == (
        "over",
        0,
        0,
        True,
    )
    assert other == pauses[NEWS]
    assert "no pause" in stored("site", "clear", SHOP).complaint


@pytest.mark.slow
@pytest.mark.parametrize("doubt", ["deploys", "two stores"])
def test_a_default_store_that_is_in_doubt_is_not_used(cli, tmp_path, doubt):
    make_project(tmp_path)
    config = (tmp_path / "scrapy.cfg").read_text() + "[deploy]\n#url = http://localhost:6800/\n"
    (tmp_path / "scrapy.cfg").write_text(config)
    own = str(tmp_path / ".scrapy/rfc9309.sqlite3")
    assert own in cli("site", "delay", "shop.example", "1").out
    if doubt == "deploys":
        (tmp_path / "scrapy.cfg").write_text(config + "[deploy:live]\nurl = http://jobs.example/\n")
    else:
        users = tmp_path / "user-data/scrapy-rfc9309/rfc9309.sqlite3"
        users.parent.mkdir(parents=True)
        Past(f"sqlite:///{users}").ran("job", 9)
    for words in (["site", "block", "shop.example"], ["status"]):
        assert "--store" in cli(*words).complaint
    listed = cli("site", "list", "--store", own).out
    assert ("blocked" in listed, f"{own}, with 0 running workers" in listed) == (False, True)


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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
    end = past.now + HOUR
    paused = Pause(SHOP, "paused", "HTTP 429", past.now - 99, past.now, end, 3, asked_until=end)
    past.write(pauses={SHOP: paused})
    for command in (["report"], ["why", f"{SHOP}/a", f"{NEWS}/a"]):
        out = stored(*command).out
        assert "Its pages have answered HTTP 429 since" in out
        assert "Cloudflare put a challenge in place of robots.txt" in out
    assert stored("why", SHOP, "--json").json["origin"]["refusing"]["pauses"] == 3
    past.write(pauses={SHOP: Pause(SHOP, "over", "HTTP 429", paused.since, time.time())})
    assert "429" not in stored("report").out.replace("429 B", "")
