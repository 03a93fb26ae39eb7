"""The report says what the crawls did, in a real browser."""

from playwright.async_api import expect
from scrapy.utils.defer import deferred_f_from_coro_f

from scrapy_rfc9309.origins.site_orders import SiteSettings
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.runs import Waiting
from scrapy_rfc9309.usage.values import Statement
from tests.explain.helpers import RULES, overflows
from tests.explain.test_report_page import SHOP, open_origin
from tests.support.web import reply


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
