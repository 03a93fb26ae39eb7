"""The report says what the crawls did, in a real browser."""

import re
import time

import pytest
from playwright.async_api import expect
from scrapy.utils.defer import deferred_f_from_coro_f

from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import HOUR
from scrapy_rfc9309.origins.site_orders import SiteSettings
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.runs import Loss, Waiting
from scrapy_rfc9309.stores.protocol import DryRunPace
from scrapy_rfc9309.usage.values import Statement
from tests.explain.helpers import RULES, make_project, overflows
from tests.explain.test_report_page import SHOP, open_origin
from tests.support.web import reply

pytestmark = pytest.mark.slow

NEWS = "https://news.example"


@deferred_f_from_coro_f
async def test_the_top_of_the_live_report_follows_the_run(page, serve, past):
    waiting = (Waiting(SHOP, "paused: <b>429</b>", 100, until=past.now + 900, gap=2.0),)
    past.ran("w", 60, -60, None, waiting=waiting, waiting_own=100)
    await page.goto(serve("--store", past.url))
    await expect(page.locator("#runs tbody")).to_contain_text("paused: <b>429</b>")
    await page.set_viewport_size({"width": 320, "height": 700})
    assert not await overflows(page)
    past.ran("w", 60, -60, "shutdown", left=100)
    await expect(page.locator("#runs")).to_contain_text("with 100 requests still queued")


@deferred_f_from_coro_f
async def test_each_crawlers_page_has_its_own_skips(page, past, open_report):
    for agent in ("owlbot", "kitebot"):
        past.fetched(SHOP, RULES + "Disallow: /cart/\n", agent=agent)
        past.skipped(f"{SHOP}/cart/1", f"{SHOP}/cart/2", agent=agent)
    past.skipped(f"{SHOP}/tmp")
    await open_report()
    await open_origin(page, "for owlbot")
    await expect(page.locator(".costs:visible li")).to_contain_text(["/cart/", "/tmp"])


@deferred_f_from_coro_f
async def test_a_dry_runs_figures_are_of_each_crawlers_latest(page, past, open_report):
    past.fetched(SHOP, RULES + "Disallow: /cart\n")
    past.fetched(SHOP, RULES, agent="kitebot")
    past.skipped(f"{SHOP}/tmp/0", cause="dry_run", ago=999)  # by a release without runs
    past.ran("first", 900, 800, dry_run=True)
    past.skipped(f"{SHOP}/tmp/1", cause="dry_run", run="first", ago=850)
    for crawler, ago in (("owlbot", 600), ("kitebot", 300)):
        past.ran(crawler, ago, ago - 9, crawler=crawler, dry_run=True)
        urls = [f"{SHOP}/cart/{number}" for number in range(4)]
        past.skipped(*urls, cause="dry_run", agent=crawler, run=crawler, ago=ago - 1)
    await open_report()
    changes = page.locator("#dry-run + ul li")
    await expect(changes).to_contain_text(["4 pages lost"] * 2)
    await expect(changes.filter(has_text="/tmp")).to_have_count(0)
    await open_origin(page, "for owlbot")
    await expect(page.locator(".dry-run:visible li")).to_contain_text(["4 pages lost: line 9"])


@deferred_f_from_coro_f
async def test_the_site_rules_of_a_run_show_outside_its_project(page, past, open_report, site):
    gone = site(RULES)
    past.fetched(gone.origin, RULES)
    past.fetched(SHOP, RULES)
    past.write(requests={("https://partner.example", "owlbot"): 5})
    rules = SiteRule(gone.origin, block=True), SiteRule("partner.example", obey=False)
    past.write(site_settings=[SiteSettings("shop", past.now, past.now, rules)])
    await open_report()
    for status, origin in (("Fetched", SHOP), ("Blocked", gone.origin), ("Exempt", "partner")):
        await page.get_by_label("Status").select_option(label=status)
        await expect(page.locator("#origins .status:visible")).to_have_text([status])
        await open_origin(page, origin)
        await expect(page.locator(".origin:visible .facts")).to_contain_text(status)
        await page.go_back()
    if page.url.startswith("http"):
        script = "(url) => fetch(`/refresh?url=${url}`, {method: 'POST'}).then((r) => r.status)"
        assert await page.evaluate(script, gone.origin) == 400
    assert gone.hits == []


@deferred_f_from_coro_f
async def test_a_double_click_fetches_once_and_links_to_the_change(page, serve, site, past):
    shop = site(reply(200, RULES + "Disallow: /new\n", delay=0.5))
    past.fetched(shop.origin, RULES, ago=60)
    await page.goto(f"{serve('--store', past.url)}/origin?url={shop.origin}")
    await page.set_viewport_size({"width": 600, "height": 400})
    await page.get_by_role("button", name="Fetch again").dblclick()
    await page.get_by_role("link", name="See what changed").click()
    await expect(page.locator(".added:visible")).to_be_in_viewport()
    assert len(shop.hits) == 1


@deferred_f_from_coro_f
async def test_a_statement_has_its_count_and_a_search_ignores_the_path(page, past, open_report):
    line = "Content-Signal: search=yes, ai-train=no"
    past.fetched(SHOP, f"User-agent: *\n{line}\n", ago=60)
    said = Statement(False, "Content-Signal", line, 2)
    past.skipped(f"{SHOP}/a", f"{SHOP}/b", cause="usage", refusal=said)
    past.fetched(SHOP, f"# moved\nUser-agent: *\n{line}\n")
    past.fetched("https://robotics.example", RULES)
    await open_report()
    await page.get_by_label("Filter origins").fill("robot")
    await expect(page.locator("#origins tbody:visible th")).to_have_text(
        ["https://robotics.example"]
    )
    await page.get_by_label("Filter origins").fill("shop.example/robots.txt")
    await open_origin(page)
    await expect(page.locator(".costs:visible")).to_contain_text("refuses the purpose ai-train")
    await expect(page.locator(".listing > div:has(.skips)")).to_have_text(f"3{line}2 skips")


def ran_with(past, spider, crawler, *rules, began=600):
    past.ran(spider, began, began - 9, spider=spider, crawler=crawler)
    since = past.now - began
    past.write(site_settings=[SiteSettings(spider, since, since, rules)])


@deferred_f_from_coro_f
async def test_one_spiders_site_rules_speak_for_no_other(page, past, open_report, stored):
    for agent in ("owlbot", "kitebot"):
        past.fetched(SHOP, 503, agent=agent)
    past.fetched(NEWS, RULES)
    past.write(requests={("https://partner.example", "owlbot"): 5})
    ran_with(past, "kite", "kitebot", SiteRule("shop.example", obey=False))
    blocked, exempt = SiteRule("news.example", block=True), SiteRule("partner.example", obey=False)
    ran_with(past, "careful", "owlbot", blocked, exempt)
    ran_with(past, "shop", "owlbot")
    assert stored("report", "--fail-on-outage").status == 1
    await open_report()
    for name, status in [
        ("for kitebot", "Exempt"),
        ("for owlbot", "Unreachable HTTP 503"),
        (NEWS, "Fetched"),
        ("https://partner.example", "Exempt"),  # no spider that obeys has been there
    ]:
        await expect(page.locator("#origins tr", has_text=name).locator(".status")).to_have_text(
            status
        )
    await expect(page.locator("#origins tbody", has_text=NEWS)).to_contain_text(
        'Only for the spider careful, the RFC9309_SITES entry "news.example" blocks the site.'
    )


def test_the_projects_settings_speak_for_its_spiders_that_do_not_override_them(cli, past, tmp_path):
    def bases():
        return {row["crawler"]: row["basis"] for row in cli("report", "--json").json["origins"]}

    for agent in ("owlbot", "kitebot"):
        past.fetched(SHOP, 503, agent=agent)
        ran_with(past, agent, agent)
    sites = {"shop.example": {"obey": False}}
    make_project(tmp_path, USER_AGENT="owlbot/2", RFC9309_STORE=past.url, RFC9309_SITES=sites)
    assert bases() == {"owlbot": "site_rule", "kitebot": "stopped"}
    ran_with(past, "newer", "owlbot", SiteRule("shop.example", obey=False), began=300)
    assert bases()["owlbot"] == "site_rule"
    ran_with(past, "overriding", "owlbot", began=100)
    assert bases()["owlbot"] == "stopped"


@deferred_f_from_coro_f
async def test_an_open_page_stops_saying_that_a_site_is_paused(page, serve, past):
    past.fetched(SHOP, RULES)
    address = serve("--store", past.url)
    for path, part in (("/", "#origins"), (f"/origin?url={SHOP}", ".origin")):
        now = time.time()
        pause = Pause(SHOP, "paused", "HTTP 429", now, now, now + HOUR, 1, asked_until=now + 1.5)
        past.write(pauses={SHOP: pause})
        await page.goto(address + path)
        await page.locator(f"{part} a").first.focus()
        await expect(page.locator(part)).to_contain_text("Nothing makes the next crawl wait")
        await expect(page.locator(part)).not_to_contain_text("Refusing")
        await expect(page.locator(f"{part} a").first).to_be_focused()


@pytest.mark.parametrize(
    ("began", "reason", "asked", "told"),
    [
        (600, None, 0, "Running crawls wait until"),
        (600, "finished", 0, "Nothing makes the next crawl wait"),
        (5, None, 0, "Nothing makes the next crawl wait"),
        (600, "finished", HOUR / 2, "The site asked crawls to wait until"),
    ],
)
def test_only_a_retry_after_outlasts_its_crawl(stored, past, began, reason, asked, told):
    past.fetched(SHOP, RULES)
    at = past.now - 60
    pause = Pause(SHOP, "paused", "HTTP 429", at, at, at + HOUR, 1, asked_until=at + asked)
    past.write(pauses={SHOP: pause})
    past.ran("w", began, -60, reason)
    out = stored("report").out
    assert (told in out, "refusing" in out) == (True, "until" in told)


@deferred_f_from_coro_f
async def test_the_waiting_table_keeps_a_paused_site_and_says_what_it_left_out(page, serve, past):
    paced = [Waiting(f"https://{n}.example", "paced", 100, gap=1.0) for n in range(12)]
    paused = Waiting(SHOP, "paused: HTTP 429", 1, until=past.now + 900)
    past.ran("w", 60, -60, None, waiting=(*paced, paused), waiting_own=1201)
    await page.goto(serve("--store", past.url))
    await expect(page.locator("#runs tbody tr")).to_have_count(10)
    await expect(page.locator("#runs tbody tr").last).to_contain_text(SHOP)
    await expect(page.locator("#runs")).to_contain_text("Left out: 300 requests for 3 more origins")


@deferred_f_from_coro_f
async def test_failed_pages_and_a_fleets_rate_are_told(page, past, open_report, stored):
    past.fetched(SHOP, RULES)
    # An exempt site's page may fail although a line forbids it.
    past.skipped(f"{SHOP}/tmp/1", f"{SHOP}/tmp/2", cause="failed", answer="HTTP 500")
    past.skipped(f"{SHOP}/tmp/3", cause="recovered")
    past.ran("yesterday", 9000, 8000, rates={SHOP: 50.0})
    for name in "ab":
        failed = {"missed": {"failed": 1}, "losses": (Loss(SHOP, "failed", 1, "HTTP 500"),)}
        past.ran(name, 600, 60, rates={SHOP: 0.25}, **failed)
    [row] = stored("report", "--json").json["origins"]
    assert (row["accepted_rate"], row["failed"]) == (0.5, 2)
    await open_report()
    await expect(page.locator("#origins .remarks p")).to_have_text(
        [
            "The site accepts about 30 pages a minute, as the latest run of shop found.",
            "2 pages failed in the latest run of shop. The site answered HTTP 500.",
        ]
    )
    await open_origin(page)
    await expect(page.locator(".costs li")).to_have_text(
        ["Failed: the site answered HTTP 500 2 failed"]
    )
    await expect(page.locator(".listing .skips")).to_have_count(0)


@deferred_f_from_coro_f
async def test_a_dry_run_counts_a_page_once_and_cites_todays_lines(page, past, open_report):
    past.fetched(SHOP, RULES, ago=900)
    for spider, numbers in (("a", range(12)), ("b", range(13))):
        past.ran(spider, 600, 500, spider=spider, dry_run=True)
        urls = [f"{SHOP}/tmp", *(f"{SHOP}/private/{number}" for number in numbers)]
        past.skipped(*urls, cause="dry_run", spider=spider, run=spider, ago=550)
    past.fetched(SHOP, "User-agent: owlbot\nDisallow: /private/\n")
    await open_report()
    await open_origin(page)
    await expect(page.locator(".dry-run:visible li")).to_have_text(
        [
            '13 pages lost: line 2 "Disallow: /private/"',
            '1 page lost: "Disallow: /tmp", a rule of an earlier version',
            re.compile("robots.txt has changed since"),
        ]
    )


@deferred_f_from_coro_f
async def test_a_dry_run_speaks_only_of_the_sites_that_it_visited(page, serve, past):
    for origin in (SHOP, NEWS, "https://unseen.example"):
        past.fetched(origin, RULES, ago=999)
    for name, began, origins in (("first", 900, (SHOP, NEWS)), ("second", 300, (NEWS,))):
        past.ran(name, began, began - 99, dry_run=True)
        start = past.now - began
        visits = [
            DryRunPace(one, "shop", name, start, start + 1, 0, 0, "owlbot") for one in origins
        ]
        past.write(dry_run_paces=visits)
    past.skipped(f"{SHOP}/tmp", f"{NEWS}/tmp", cause="dry_run", run="first", ago=850)
    await page.goto(serve("--store", past.url))
    found, search = page.locator("#found"), page.get_by_label("Filter origins")
    await expect(page.locator("#dry-run + ul li")).to_have_text(
        [re.compile(f"{SHOP}1 page lost.*no later one came here")]
    )
    await expect(found).to_contain_text("Nothing would change at 1 other origin that")
    await expect(found).to_contain_text("Not known for 1 origin")
    for name in ("shop", "unseen"):
        await search.fill(name)
        await expect(found).to_contain_text(f'that match "{name}"')
        await expect(found).not_to_contain_text("Nothing")
