"""Dry runs and RFC9309_SITES, as the commands show them."""

import pytest

from scrapy_rfc9309.stores.protocol import DryRunPace
from tests.explain.helpers import RULES, crawl, make_project
from tests.support.web import redirect, reply

SHOP, NEWS = "https://shop.example", "https://news.example"


@pytest.fixture
def dry_run(past):
    past.fetched(SHOP, RULES, ago=60)
    past.fetched(NEWS, 503, ago=60)
    urls = [f"{SHOP}/private/a", f"{SHOP}/private/b", f"{SHOP}/cart", f"{NEWS}/a"]
    past.skipped(*urls, cause="dry_run")
    past.write(dry_run_paces=[DryRunPace(SHOP, "shop", "run", past.now - 9, past.now, 1081, 10)])


@pytest.mark.slow
@pytest.mark.usefixtures("dry_run")
def test_a_dry_runs_records_never_pass_for_skips(stored):
    assert stored("skipped", "--urls").out == ""
    listed = stored("skipped", "--cause", "dry_run").out
    assert listed.endswith("4 dry-run records on 2 origins.\n")
    result = stored("why", f"{SHOP}/private/a")
    assert (result.status, "would have been skipped" in result.out) == (1, True)
    found = stored("why", f"{SHOP}/private/a", "--json").json
    assert (len(found["skips"]), len(found["dry_runs"])) == (0, 1)
    dropped = stored("why", f"{SHOP}/cart")
    assert (dropped.status, "Scrapy's own middleware dropped it" in dropped.out) == (0, True)


@pytest.mark.usefixtures("dry_run")
def test_the_report_says_what_switching_on_would_change(stored, tmp_path):
    report = stored("report", "--json").json
    shop, news = report["dry_run"]["origins"]
    assert report["totals"]["skips"] == 0
    assert ([lost["count"] for lost in shop["lost"]], shop["gained"], news["stopped"]) == (
        [2],
        1,
        1,
    )
    stored("report", "--html", "report.html")
    for shown in (stored("report").out, (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "2 pages lost: line 7" in shown
        assert "1,081 pages at 10 s apart would take at least 3 h" in shown
        assert "A dry run stops nothing." in shown


@pytest.mark.slow
def test_a_blocked_site_is_sent_nothing_by_any_command(cli, site, tmp_path):
    gone = site(RULES)
    detour = site(redirect(gone.url("/robots.txt")))
    doorway = site(404, {"/go": redirect(gone.url())})
    make_project(tmp_path, RFC9309_SITES={gone.origin: {"block": True, "note": "takedown"}})
    for flags in ([], ["--crawlers"], ["--page", "--agent", "other"]):
        result = cli("check", gone.url(), *flags)
        assert (result.status, "blocked" in result.out, "takedown" in result.out) == (1, True, True)
    for command in ("lint", "refresh"):
        assert "takedown" in cli(command, gone.origin).complaint
    assert "blocks the site" in cli("check", detour.url()).out
    assert "as it is blocked" in cli("check", doorway.url("/go"), "--page").out
    assert gone.hits == []


@pytest.mark.slow
def test_an_exempt_site_is_allowed_without_asking(cli, site, past, tmp_path):
    partner = site(RULES)
    past.fetched(partner.origin, 503)
    entry = {"obey": False, "delay": 5, "note": "contract 12"}
    make_project(tmp_path, RFC9309_SITES={partner.origin: entry}, RFC9309_STORE=past.url)
    [row] = cli("check", partner.url("/tmp"), "--json").json
    assert (row["allowed"], row["site_note"], row["pages_per_day"]) == (True, "contract 12", 17280)
    assert partner.hits == []
    for command in (["why", partner.url("/tmp")], ["report", "--fail-on-outage"]):
        result = cli(*command)
        assert (result.status, "contract 12" in result.out) == (0, True)
        assert "Stopped" not in result.out
    assert cli("check", partner.url("/cart"), "--crawlers").status == 1


def test_a_blocked_skip_shows_its_entry_without_the_crawls_settings(stored, past):
    past.blocked(f"{NEWS}/a", "takedown")
    for command in (["why", f"{NEWS}/a"], ["skipped"], ["report"]):
        assert 'entry "news.example" blocks the site (note: "takedown")' in stored(*command).out
    [row] = stored("report", "--json").json["not_fetched"]
    assert (row["origin"], row["skips"], row["site_note"]) == (NEWS, 1, "takedown")


def test_a_mistake_in_the_entries_stops_a_command_before_it_fetches(cli, site, tmp_path):
    shop = site(RULES)
    make_project(tmp_path, RFC9309_SITES={shop.origin: {"blok": True}})
    assert "'blok' is unknown" in cli("check", shop.url()).complaint
    assert shop.hits == []


@pytest.mark.slow
def test_a_real_dry_run_loses_only_what_scrapy_does_not_drop_already(cli, site, tmp_path):
    rules = "User-agent: *\nDisallow: /private/\nContent-Usage: /paid ai-use=n\n"
    shop = site(rules, page='<html><a href="/private/a">a</a><a href="/paid">b</a></html>')
    crawl(tmp_path, shop.url("/"), RFC9309_DRY_RUN=True, RFC9309_PURPOSE="ai-input")
    assert shop.pages == ["/", "/paid"]
    [change] = cli("report", "--json").json["dry_run"]["origins"]
    assert [lost["example"]["url"] for lost in change["lost"]] == [shop.url("/paid")]
    assert "Scrapy's own middleware did drop it" in cli("why", shop.url("/private/a")).out
    assert cli("skipped", "--urls").out == ""


@pytest.mark.slow
def test_explains_each_cause_that_a_real_crawl_records(cli, site, tmp_path):
    gone, html = site(RULES), {"Content-Type": "text/html"}
    links = "".join(f'<a href="{url}">a</a>' for url in ("/paid", "/noai", "/end", gone.url()))
    routes = {
        "/": reply(200, links, html),
        "/noai": reply(200, "", html | {"X-Robots-Tag": "noai"}),
        "/end": reply(200, '<meta name="robots" content="nofollow"><a href="/beyond">a</a>', html),
        "/.well-known/tdmrep.json": '[{"location": "/paid", "tdm-reservation": 1}]',
    }
    shop = site(RULES, routes)
    sites = {gone.origin: {"block": True, "note": "takedown"}}
    crawl(
        tmp_path,
        shop.url("/"),
        RFC9309_PURPOSE="ai-train",
        RFC9309_OBEY_NOFOLLOW=True,
        RFC9309_SITES=sites,
    )
    urls = [*map(shop.url, ("/paid", "/noai", "/beyond")), gone.url()]
    found = [one["skips"][0] for one in cli("why", *urls, "--json").json]
    assert [skip["cause"] for skip in found] == ["usage", "usage_fetched", "nofollow", "blocked"]
    assert [skip["fetched"] for skip in found] == [
        path in shop.pages for path in ("/paid", "/noai", "/beyond", "/page")
    ]
    out = cli("why", *urls).out
    for statement in ("tdm-reservation", "X-Robots-Tag: noai", 'content="nofollow"', "takedown"):
        assert statement in out

    verdicts = cli("check", *urls[:3], "--page", "--json").json
    assert [row["allowed"] for row in verdicts] == [False, False, True]
    assert "/paid" not in shop.pages
    assert gone.hits == []


@pytest.mark.slow
def test_a_nofollow_link_is_put_down_to_nofollow_wherever_it_leads(cli, site, tmp_path):
    partner, unasked = site(RULES), site(RULES)
    links = "".join(f'<a href="{url}">a</a>' for url in (partner.url(), unasked.url(), "/private"))
    html = f'<html><meta name="robots" content="nofollow">{links}</html>'
    shop = site("User-agent: *\nDisallow: /private", page=html)
    sites = {partner.origin: {"obey": False}}
    crawl(tmp_path, shop.url("/"), RFC9309_OBEY_NOFOLLOW=True, RFC9309_SITES=sites)
    assert cli("skipped").out.count("says nofollow") == 3
    assert "robots.txt forbids it too: line 2" in cli("why", shop.url("/private")).out
    assert "unreachable" not in cli("why", unasked.url()).out.lower()
    assert cli("report", "--fail-on-outage").status == 0


@pytest.mark.slow
def test_a_dry_run_tells_an_unused_page_from_a_link_that_is_not_followed(cli, site, tmp_path):
    shop = site(RULES, page='<html><meta name="robots" content="none"><a href="/next">a</a></html>')
    shop.routes["/next"] = "The end"
    settings = {"RFC9309_PURPOSE": "search", "RFC9309_OBEY_NOFOLLOW": True}
    crawl(tmp_path, shop.url("/"), RFC9309_DRY_RUN=True, **settings)
    assert "would have been fetched but not used" in cli("why", shop.url("/")).out
    assert "would not have been followed" in cli("why", shop.url("/next")).out
    report = " ".join(cli("report").out.split())
    assert "these would have been fetched but not used" in report
    assert "these would not have been followed" in report


@pytest.mark.slow
def test_a_dry_run_says_that_a_page_would_have_been_held(cli, site, tmp_path):
    down = site(reply(503))
    crawl(tmp_path, down.url("/"), RFC9309_DRY_RUN=True)
    assert "it would have been held" in cli("why", down.url("/")).out
    assert "Would have been held" in cli("skipped", "--cause", "dry_run").out
