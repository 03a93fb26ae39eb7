"""The report, as a file and live, in a real browser."""

import re
from pathlib import Path

import pytest
from playwright.async_api import expect
from scrapy.utils.defer import deferred_f_from_coro_f

from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.usage.values import Statement
from tests.explain.helpers import FLAWED, HOSTILE, RULES, make_project, overflows
from tests.support.web import hang

pytestmark = pytest.mark.slow

SHOP = "https://shop.example"


@deferred_f_from_coro_f
async def test_the_table_shows_20_hosts_then_more_and_filters(page, past, open_report):
    for number in range(25):
        past.fetched(f"https://{number}.example", RULES if number else 503, requests=number)
    await open_report()
    hosts = page.locator("#origins tbody:visible")
    await expect(hosts).to_have_count(20)
    await page.get_by_role("button", name="Show more").press("Enter")
    await expect(hosts).to_have_count(25)
    await expect(page.locator(":focus")).to_have_text("https://4.example")
    await page.get_by_label("Filter origins").fill("3.EXAMPLE")
    await expect(hosts).to_have_count(3)
    await page.get_by_label("Filter origins").fill("")
    await page.get_by_label("Status").select_option("unreachable")
    await expect(hosts).to_have_count(1)
    await expect(hosts).to_contain_text("Stopped: no requests go out")
    await page.set_viewport_size({"width": 320, "height": 700})
    assert not await overflows(page)


@deferred_f_from_coro_f
async def test_an_origin_opens_to_its_findings_skips_and_history(page, past, open_report):
    past.fetched(SHOP, "User-agent: owlbot\nDisallow: /private/\nDisallow: /old\n", ago=9 * DAY)
    past.skipped(f"{SHOP}/private/a", f"{SHOP}/old")
    past.fetched(SHOP, FLAWED)
    past.skipped(f"{SHOP}/private/b")
    await open_report()
    await page.locator("#origins").get_by_role("link", name=SHOP).press("Enter")
    await expect(page.get_by_role("heading", name=SHOP)).to_be_visible()
    await page.wait_for_load_state()
    await expect(page.locator("#origins")).to_be_hidden()

    await expect(page.locator(".listing > div:has(.skips)")).to_have_text(
        "7Disallow: /private/2 skips"
    )
    await expect(page.get_by_text("earlier version: Disallow: /old")).to_be_visible()
    findings = page.locator(".finding")
    for key, index in [
        ("Right", 0),
        ("Down", 1),
        ("Right", 2),
        ("Right", 0),
        ("Up", 2),
        ("Left", 1),
    ]:
        await page.keyboard.press(f"Arrow{key}")
        await expect(findings.nth(index)).to_be_focused()

    newest, oldest = await page.locator(".timeline li").all()
    await expect(newest.locator(".removed")).to_have_text("3- Disallow: /old")
    await expect(oldest.locator(".listing")).to_be_hidden()
    await oldest.locator("summary").press("Enter")
    await expect(oldest.get_by_text("+ Disallow: /old")).to_be_visible()
    await page.set_viewport_size({"width": 320, "height": 700})
    assert not await overflows(page)
    await page.get_by_role("link", name="All origins").click()
    await expect(page.locator("#origins")).to_be_visible()


@deferred_f_from_coro_f
async def test_a_sites_text_stays_text(page, past, open_report):
    past.fetched(SHOP, HOSTILE)
    await open_report()
    await page.locator("#origins").get_by_role("link", name=SHOP).click()
    await expect(page.locator(".listing")).to_contain_text(r"<script>alert(1)</script> \u202e")
    await expect(page.locator("main img, main script, [onmouseover], [href^=java]")).to_have_count(
        0
    )


@deferred_f_from_coro_f
async def test_fetch_again_brings_the_new_version(page, serve, site, past):
    shop = site(RULES + "Disallow: /new\n")
    past.fetched(shop.origin, RULES, ago=60)
    await page.goto(serve("--store", past.url))
    await page.get_by_role("link", name=shop.origin).click()
    await page.get_by_role("button", name="Fetch again").click()
    await expect(page.get_by_role("status")).to_contain_text("this is a new version")
    await expect(page.locator(".added:visible")).to_have_text("9+ Disallow: /new")
    await page.reload()
    await expect(page.locator("#news")).to_have_text("")
    assert len(shop.hits) == 1

    for answer, news in [(503, "the fetch failed"), (shop.robots, "same as the last good")]:
        shop.robots = answer
        await page.get_by_role("button", name="Fetch again").click()
        await expect(page.locator("#news")).to_contain_text(news)
    await expect(page.locator(".timeline li").first).to_contain_text("same as before the outage")


@deferred_f_from_coro_f
async def test_a_stopped_or_failed_fetch_again_leaves_one_on_the_page(page, serve, site, past):
    shop = site(hang)
    past.fetched(shop.origin, RULES, ago=60)
    await page.goto(f"{serve('--store', past.url)}/origin?url={shop.origin}")
    again = page.get_by_role("button", name="Fetch again")
    await again.click()
    await page.get_by_role("button", name="Stop waiting").click()
    await expect(page.locator("#news")).to_contain_text("You stopped waiting")
    Path(past.url.removeprefix("sqlite:///")).rename(
        Path(past.url.removeprefix("sqlite:///") + "x")
    )
    await again.click()
    await expect(page.locator("#news")).to_contain_text("There is no store")
    await expect(again).to_be_enabled()
    await expect(page.get_by_role("link", name="All origins")).to_be_visible()


def test_a_report_file_stays_small_and_says_what_it_left_out(cli, past, tmp_path):
    big = "User-agent: *\n" + "".join(f"Disallow: /{'x' * 200}{n}\n" for n in range(1500))
    for number in range(30):
        past.fetched(f"https://{number}.example", big + "nonsense\n")
    cli("report", "--html", "report.html", "--limit", "25", "--store", past.url)
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(html) < 5_000_000
    for note in ("5 less busy origins left out", "To keep this file small", "501 lines left out"):
        assert note in html
    assert "<code>nonsense</code>" in html


async def open_origin(page, name=SHOP):
    await page.locator("#origins tr", has_text=name).get_by_role("link").first.click()


@pytest.mark.parametrize(
    ("newer", "marked"),
    [
        ("User-agent: owlbot\nAllow: /\nUser-agent: badbot\nDisallow: /private/\n", []),
        ("User-agent: *\nDisallow: /private/\n", []),
        (
            "User-Agent: badbot\ndisallow: /private/\nUser-Agent:OwlBot\nDISALLOW:/private/ # x\n",
            ["4"],
        ),
        ("User-agent: owlbot\nAllow: /private/a\nDisallow: /private/\n", ["3"]),
    ],
)
@deferred_f_from_coro_f
async def test_a_skip_count_stays_with_its_own_groups_rule(page, serve, past, newer, marked):
    both = "User-agent: owlbot\nDisallow: /private/\nUser-agent: badbot\nDisallow: /private/\n"
    past.fetched(SHOP, both, ago=DAY)
    past.skipped(*(f"{SHOP}/private/a{number}" for number in range(5)))
    past.fetched(SHOP, newer)
    await page.goto(f"{serve('--store', past.url)}/origin?url={SHOP}")
    await expect(page.locator(".costs")).to_contain_text("5 skips")
    await expect(page.locator(".listing > div:has(.skips) i")).to_have_text(marked)


@deferred_f_from_coro_f
async def test_the_head_of_the_page_links_to_costly_rules_and_errors_are_kept(
    page, past, open_report
):
    warnings = "".join(f"Disalow: /{number}/\n" for number in range(1250))
    head = "User-agent: *\nContent-Signal: ai-train=no\nRequest-rate: 1/5s\n"
    past.fetched(SHOP, f"{head}{warnings}Disallow: /%D8%A8\nnonsense\nNoindex: /\n")
    past.skipped(f"{SHOP}/1/", f"{SHOP}/%D8%A8/1", f"{SHOP}/%D8%A8/2")
    past.skipped(f"{SHOP}/a", cause="usage_fetched", refusal=Statement(False, "a header", "noai"))
    await open_report()
    await open_origin(page)
    await expect(page.locator(".terms")).to_contain_text("17,280 pages a day")
    await expect(page.locator(".terms")).to_contain_text("Refused line 2")
    await expect(page.locator(".costs")).to_contain_text(
        'Fetched but not used, as the page refuses this use: "noai"'
    )
    top = page.locator(".costs li").first
    await expect(top).to_be_in_viewport()
    await expect(top).to_contain_text("/\u0628")
    await top.get_by_role("link", name="line 1254").click()
    await expect(page.locator(".listing > div", has_text="2 skips")).to_be_in_viewport()
    await expect(page.locator(".finding.error-line")).to_have_count(2)


@deferred_f_from_coro_f
async def test_the_page_shows_an_added_line_that_another_group_has(page, past, open_report):
    rest = "".join(f"Allow: /{n}\n" for n in range(1100)) + "User-agent: GPTBot\nDisallow: /\n"
    past.fetched(SHOP, f"User-agent: *\n{rest}", ago=DAY)
    past.fetched(SHOP, f"User-agent: *\nDisallow: /\n{rest}")
    await open_report()
    await open_origin(page)
    await expect(page.locator(".added:visible")).to_have_text("2+ Disallow: /")


@deferred_f_from_coro_f
async def test_filters_say_what_they_hide_and_outlast_a_visit(page, past, open_report):
    for number in range(8):
        past.fetched(f"https://{number}.example", 503 if number < 5 else RULES)
    await open_report()
    hosts, search = page.locator("#origins tbody:visible"), page.get_by_label("Filter origins")
    await search.fill("1.ex")
    await page.get_by_label("Status").focus()
    for _ in range(3):
        await page.keyboard.press("ArrowDown")
    await expect(hosts).to_have_count(1)
    await expect(page.get_by_label("Status")).to_be_focused()
    await search.fill("")
    await expect(hosts).to_have_count(5)
    await expect(page.locator("#found")).to_contain_text(re.compile("5 of 8 origins|hide 3 hosts"))

    for way_back in (page.go_back, page.get_by_role("link", name="All origins").click):
        await open_origin(page, "2.example")
        await expect(page.get_by_role("heading", name="2.example")).to_be_visible()
        await way_back()
        await expect(page.get_by_label("Status")).to_have_value("unreachable")
        await expect(hosts).to_have_count(5)


@deferred_f_from_coro_f
async def test_the_table_sorts_and_fits(page, past, open_report):
    long = "https://catalogue.department-store.example"
    past.fetched(long, RULES + "Crawl-delay: 10\n", requests=1_234_567)
    past.fetched(SHOP, RULES, requests=5)
    past.fetched(SHOP, 503, agent="badbot", trouble="tls")
    past.skipped(f"{SHOP}/tmp")
    past.blocked("https://gone.example/a", "takedown")
    await open_report()
    first = page.locator("#origins tbody th").first
    for column, top in [
        ("robots.txt", "catalogue"),
        ("robots.txt", "shop"),
        ("Delay", "catalogue"),
    ]:
        await page.get_by_role("button", name=column, exact=True).click()
        await expect(first).to_contain_text(top)
    await expect(page.locator("#origins")).to_contain_text("for badbot")
    await expect(page.locator("#origins")).to_contain_text("takedown")
    await page.set_viewport_size({"width": 1000, "height": 700})
    assert (await first.locator(".origin-name").bounding_box())["height"] < 30
    for width in (1000, 320):
        await page.set_viewport_size({"width": width, "height": 700})
        assert not await overflows(page)
    await open_origin(page, "gone.example")
    await expect(page.get_by_text("No crawl has fetched this robots.txt").last).to_be_visible()


@deferred_f_from_coro_f
async def test_a_pasted_url_finds_its_origin_and_why_it_was_skipped(page, past, open_report):
    past.fetched(SHOP, RULES)
    past.fetched("https://workshop.example", RULES)
    past.skipped(f"{SHOP}/private/{'%D8%A8' * 2800}")
    await open_report()
    await page.get_by_label("Filter origins").fill("\u200fSHOP.example/private/" + "\u0628" * 2800)
    await expect(page.locator("#origins tbody:visible")).to_have_count(1)
    if page.url.startswith("file:"):
        await expect(page.locator("#page-search")).to_be_visible()
    else:
        await expect(page.locator("#why")).to_contain_text("Skipped: Forbidden by robots.txt")
        await expect(page.locator("#why .listing .disallowed")).to_have_text("7Disallow: /private/")


def test_a_report_file_says_that_it_is_a_subset_and_keeps_outages(stored, past, tmp_path):
    for number in range(6):
        past.fetched(f"https://{number}.example", RULES if number else 503, requests=number)

    def written(*flags):
        stored("report", "--html", "report.html", *flags)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    limited = written("--limit", "2")
    assert "Stopped: no requests go out" in limited
    assert "subset" not in limited
    assert "whose status is Fetched are listed: 5 of 6 origins" in written("--outcome", "fetched")


@deferred_f_from_coro_f
async def test_a_host_is_found_by_its_own_letters(page, past, open_report):
    hosts = ("xn--bcher-kva.test", "xn--strae-oqa.test", "xn--9999999.test", "shop.test")
    for host in hosts:
        past.fetched(f"https://{host}", RULES)
    await open_report()
    for typed, found in [
        ("b\xfccher.test", "b\xfccher.test"),
        ("STRASSE", "stra\xdfe.test"),
        (" BU\u0308CH", "b\xfccher.test"),
        ("stra\xdfe.test", "stra\xdfe.test"),
        ("https://b\xfccher.test/a", "b\xfccher.test"),
        ("xn--stra", "stra\xdfe.test"),
    ]:
        await page.get_by_label("Filter origins").fill(typed)
        await expect(page.locator("#origins tbody:visible th")).to_have_text([re.compile(found)])


@deferred_f_from_coro_f
async def test_before_the_first_crawl_the_page_says_how_to_start_one(page, serve, past, tmp_path):
    make_project(tmp_path, RFC9309_STORE=past.url)
    await page.goto(serve())
    await expect(page.locator("main")).to_contain_text("scrapy crawl YOUR_SPIDER")
    await page.set_viewport_size({"width": 320, "height": 700})
    assert not await overflows(page)
    past.write()  # a store, with nothing in it
    await page.reload()
    await expect(page.locator("main")).to_contain_text("scrapy crawl YOUR_SPIDER")
    past.fetched(SHOP, RULES)
    await expect(page.locator("#origins")).to_contain_text(SHOP)
