"""The tester in a real browser."""

import threading

import pytest
from playwright.async_api import expect
from scrapy.utils.defer import deferred_f_from_coro_f

from tests.explain.helpers import FLAWED, HOSTILE, RULES, overflows, small_cases
from tests.support.web import redirect, respond


async def fetch(page, address):
    await page.fill("#site", address)
    await page.press("#site", "Enter")


@deferred_f_from_coro_f
async def test_the_tester_marks_the_rule_and_the_group_as_one_types(page, serve):
    await page.goto(serve() + "/tester")
    await expect(page.locator("#verdict")).to_contain_text("Disallowed for Googlebot")
    for (rule, group), case in zip([(9, 7), (5, 2), (8, 7)], small_cases()[:3], strict=True):
        await page.fill("#robots", case["robots"])
        await page.fill("#agent", case["agent"])
        await page.fill("#target", "")
        await page.locator("#target").press_sequentially(case["url"])
        await expect(page.locator("#rule button")).to_have_text(f"line {rule}")
        await expect(page.locator("#group button")).to_have_text(f"line {group}")
        await expect(page.locator("#marks .rule")).to_have_css("top", f"{(rule - 1) * 22}px")
        await expect(page.locator("#marks .group")).to_have_css("top", f"{(group - 1) * 22}px")

    await page.fill("#target", "no-slash")
    await expect(page.locator("#verdict")).to_contain_text("neither a path")
    await page.fill("#target", "/مقالات/1")
    await page.fill("#agent", "owlbot")
    await page.fill("#robots", FLAWED + HOSTILE)
    await expect(page.locator("#rule")).to_have_text("line 12 Disallow: /مقالات")
    await expect(page.locator("#about-file")).to_contain_text("javascript:alert(1)")
    await expect(page.locator("#about-file a")).to_have_count(1)
    await page.locator("#about-file button").first.press("Enter")
    assert await page.evaluate("document.activeElement.selectionStart") == FLAWED.index("nonsense")
    await page.set_viewport_size({"width": 320, "height": 700})
    assert not await overflows(page)


@deferred_f_from_coro_f
async def test_the_tester_judges_a_sites_file_by_its_bytes(page, serve, site):
    shop = site(b"User-agent: *\nDisallow: /caf\xe9\n" + (b"#" * 99 + b"\n") * 6000)
    await page.goto(serve() + "/tester")
    await page.fill("#target", "/caf%E9")
    await page.fill("#site", shop.origin)
    await page.press("#site", "Enter")
    await expect(page.locator("#rule button")).to_have_text("line 2")
    await expect(page.locator("#verdict")).to_contain_text("longer than 500 KiB")

    shop.robots = 503
    await page.press("#site", "Enter")
    await expect(page.locator("#fetched")).to_contain_text("unreachable (HTTP 503)")
    await page.fill("#robots", "User-agent: *\nAllow: /\n" + "#" * 1_100_000)
    await expect(page.locator("#verdict")).to_contain_text("Allowed for")
    await expect(page.locator("#verdict")).to_contain_text("longer than 500 KiB")


@deferred_f_from_coro_f
async def test_a_site_that_is_down_is_stopped_and_another_origin_gets_a_note(page, serve, site):
    shop, down = site(RULES), site(503)
    verdict = page.locator("#verdict")
    await page.goto(serve() + "/tester")
    await fetch(page, shop.origin)
    await page.fill("#target", down.url("/a"))
    await expect(verdict).to_contain_text("Allowed for")
    await expect(verdict).to_contain_text(f"This URL is on {down.origin}, which has its own")
    await fetch(page, down.origin)
    await expect(verdict).to_contain_text("Stopped for Googlebot")
    await expect(verdict).not_to_contain_text("has its own")
    await expect(page.locator("#crawler-table")).not_to_contain_text("Allowed")
    await page.fill("#robots", RULES)
    await expect(verdict).to_contain_text("Allowed for")
    await expect(page.locator("#fetched")).to_have_text("")


@deferred_f_from_coro_f
async def test_a_failed_check_takes_the_old_results_away(page, serve):
    await page.goto(serve() + "/tester")
    await page.fill("#target", "/private/" + "\u0628" * 2800)
    await expect(page.locator("#crawler-table h2")).to_contain_text("\u0628" * 500)
    await page.fill("#target", "/" * 10_001)
    await expect(page.locator("#verdict")).to_contain_text("up to 10,000 characters")
    await page.fill("#target", "\u200e/private/")
    await expect(page.locator("#verdict")).to_contain_text("Disallowed")
    await page.route("**/tester/check?*", lambda route: route.abort())
    await page.fill("#target", "/a")
    await expect(page.locator("#verdict")).to_contain_text("or the browser was stopped")
    await expect(page.locator("#marks *, #about-file *, #crawler-table *")).to_have_count(0)


@deferred_f_from_coro_f
async def test_each_kind_of_fetch_is_told_with_what_follows_for_a_crawler(page, serve, site):
    up, down = site(RULES), site(503)
    told = {
        site(
            redirect(up.url("/robots.txt"))
        ).origin: f"{up.origin}/robots.txt, which sent 118 B. A crawler follows",
        site(
            redirect(down.url("/robots.txt"))
        ).origin: f"{down.origin}/robots.txt, which is unreachable (HTTP 503). A crawler stops",
        site("<!doctype html><html><body>Welcome</body></html>").origin: "everything is allowed",
        site(404).origin: "may then fetch everything. Asked as owlbot/2.0.",
        up.origin.removeprefix("http://"): f"If the site speaks plain http, give {up.origin}",
    }
    await page.goto(
        serve("-s", "USER_AGENT=owlbot/2.0", "-s", "RFC9309_FETCH_TIMEOUT=5") + "/tester"
    )
    for address, words in told.items():
        await fetch(page, address)
        await expect(page.locator("#fetched")).to_contain_text(words)


@pytest.mark.parametrize(("encoding", "target"), [("latin-1", "/caf%E9"), ("utf-16", "/caf\xe9")])
@deferred_f_from_coro_f
async def test_editing_leaves_the_other_lines_of_an_odd_encoding_alone(
    page, serve, site, encoding, target
):
    shop = site("User-agent: *\nDisallow: /caf\xe9\nDisallow: /\\xe9\n".encode(encoding))
    await page.goto(serve() + "/tester")
    await fetch(page, shop.origin)
    await expect(page.locator("#fetched")).to_contain_text("sent")
    await page.press("#robots", "Control+Home")
    await page.keyboard.type("# mine\n")
    await page.fill("#target", target)
    await expect(page.locator("#rule button")).to_have_text("line 3")
    await expect(page.locator("#about-file")).to_contain_text("not-utf8")
    await page.fill("#target", "/%E9")
    await expect(page.locator("#verdict")).to_contain_text("Allowed")


@deferred_f_from_coro_f
async def test_a_draft_outlasts_back_reload_and_fetches_but_not_the_tab(page, serve, site):
    address, editor = serve(), page.locator("#robots")
    await page.goto(f"{address}/tester")
    await editor.fill("# my draft")
    await page.fill("#target", "/mine")
    await page.get_by_role("link", name="Report").click()
    await page.wait_for_url(f"{address}/")
    await page.go_back()
    await expect(editor).to_have_value("# my draft")
    for number in range(2):
        await fetch(page, site(f"# site {number}").origin)
        await expect(editor).to_have_value(f"# site {number}")
    await editor.fill("# another draft")
    await page.reload()
    await expect(page.locator("#target")).to_have_value("/mine")
    for draft in ("# my draft", "# another draft"):
        await page.get_by_role("button", name="earlier draft").click()
        await expect(editor).to_have_value(draft)
    assert await page.evaluate("[localStorage.length, document.cookie]") == [0, ""]


@deferred_f_from_coro_f
async def test_a_slow_fetch_leaves_what_was_typed_meanwhile(page, serve, site):
    typed = threading.Event()
    slow = site(lambda ask: typed.wait(60) and respond(ask, "# the site's"))
    await page.goto(serve() + "/tester")
    await fetch(page, slow.origin)
    await page.fill("#robots", "# typed meanwhile")
    typed.set()
    await expect(page.locator("#fetching")).to_contain_text("while you were typing")
    await expect(page.locator("#robots")).to_have_value("# typed meanwhile")
    await page.get_by_role("button", name="Show what the site sent").click()
    await expect(page.locator("#robots")).to_have_value("# the site's")


@deferred_f_from_coro_f
async def test_it_shows_errors_first_fallbacks_and_uses(page, serve):
    await page.goto(serve() + "/tester")
    head = "User-agent: Googlebot\nDisallow: /\nUser-agent: *\nContent-Signal: ai-train=no\n"
    await page.fill("#robots", head + "Disalow: /a\n" * 250 + "nonsense\nNoindex: /\n")
    await expect(page.locator("#about-file li").nth(1)).to_contain_text("line 256 Error")
    rows = page.locator("#crawler-table tr")
    await expect(rows.filter(has_text="Googlebot-Image")).to_contain_text("Disallowed")
    await expect(rows.filter(has_text="GPTBot")).to_contain_text("Refused line 4")
    await page.fill("#agent", "owlbot")
    await expect(page.locator("#verdict .use")).to_have_text(
        "Refused line 4 Content-Signal: ai-train=no"
    )
    await page.set_viewport_size({"width": 320, "height": 700})
    assert not await overflows(page)
