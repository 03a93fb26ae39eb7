"""The tester in a real browser."""

import json
import select
import socket
import threading
from contextlib import closing

import pytest
from playwright.async_api import expect
from scrapy.settings import default_settings
from scrapy.utils.defer import deferred_f_from_coro_f

from tests.explain.helpers import FLAWED, HOSTILE, RULES, make_project, overflows, small_cases
from tests.support.handlers import TlsSite
from tests.support.web import free_port, redirect, reply, respond


async def fetch(page, address):
    await page.fill("#site", address)
    await page.press("#site", "Enter")


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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
        site("").origin: "sent an empty file. A crawler may then fetch everything.",
        site(reply(204)).origin: "empty file (HTTP 204). A crawler may then fetch everything.",
        site(304).origin: "is missing (HTTP 304). The site answers robots.txt with HTTP 304",
        site(f"<html><body><pre>{RULES}</pre>").origin: "taken out of an HTML page",
        site(404).origin: "may then fetch everything. Asked as owlbot/2.0.",
        up.origin.removeprefix("http://"): f"If the site speaks plain http, give {up.origin}",
    }
    await page.goto(
        serve("-s", "USER_AGENT=owlbot/2.0", "-s", "RFC9309_FETCH_TIMEOUT=5") + "/tester"
    )
    for address, words in told.items():
        await fetch(page, address)
        await expect(page.locator("#fetched")).to_contain_text(words)


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
@deferred_f_from_coro_f
async def test_it_shows_errors_first_fallbacks_and_uses(page, serve):
    await page.goto(serve() + "/tester")
    head = "User-agent: Googlebot\nDisallow: /\nUser-agent: *\nContent-Signal: ai-train=no\n"
    await page.fill("#robots", head + "Disalow: /a\n" * 250 + "nonsense\nNoindex: /\n")
    await expect(page.locator("#about-file li").nth(1)).to_contain_text("line 256 Error")
    rows = page.locator("#crawler-table tr")
    await expect(rows.filter(has_text="Googlebot-Image")).to_contain_text("Disallowed")
    await expect(rows.filter(has_text="GPTBot")).to_contain_text("Use refused line 4")
    await page.fill("#agent", "owlbot")
    await expect(page.locator("#verdict .use")).to_have_text(
        "Refused line 4 Content-Signal: ai-train=no"
    )
    await page.set_viewport_size({"width": 320, "height": 700})
    assert not await overflows(page)


@deferred_f_from_coro_f
async def test_what_is_said_of_a_fetch_lasts_as_long_as_the_sites_file(page, serve, site):
    verdict, told, editor = map(page.locator, ["#verdict", "#fetched", "#robots"])
    down, welcome = site(503), site("<html>Welcome</html>")
    await page.goto(serve() + "/tester")
    await fetch(page, down.origin)
    await expect(verdict).to_contain_text("Stopped")
    await editor.press("Backspace")
    await page.fill("#target", "/other")
    await expect(page.locator("#crawler-table h2")).to_contain_text("/other")
    await expect(verdict).to_contain_text("Stopped")

    await editor.fill(RULES)
    await editor.press("Control+z")
    await expect(verdict).to_contain_text("Stopped")
    await editor.fill(RULES)
    await editor.fill("")
    await expect(verdict).to_contain_text("The file is empty, so everything is allowed.")
    await expect(told).to_have_text("")

    await fetch(page, welcome.origin)
    await expect(told).to_contain_text("everything is allowed")
    await editor.press("Control+End")
    await page.keyboard.insert_text("\nUser-agent: *\nDisallow: /\n")
    await expect(told).to_have_text(f"You have edited the file of {welcome.origin}.")
    await expect(verdict).to_contain_text("These rules come out of an HTML page")

    await fetch(page, "no address")
    await expect(page.locator("#fetching")).to_contain_text("Nothing was fetched")
    await editor.fill(RULES)
    await expect(page.locator("#fetching")).to_have_text("")


@deferred_f_from_coro_f
async def test_the_projects_settings_decide_for_its_crawler_alone(page, serve, site, tmp_path):
    partner, verdict = site("User-agent: *\nDisallow: /\n"), page.locator("#verdict .verdict")
    sites = {partner.origin: {"obey": False}, "gone.example": {"block": True}}
    make_project(tmp_path, USER_AGENT="owlbot/2", RFC9309_PURPOSE="ai-train", RFC9309_SITES=sites)
    await page.goto(serve() + "/tester")
    await fetch(page, partner.origin)
    await expect(verdict).to_contain_text("exempts the site")
    await expect(verdict).to_contain_text("Allowed for owlbot")
    await expect(verdict).to_contain_text('Disallowed: line 2 "Disallow: /"')
    await page.fill("#agent", "otherbot")
    await expect(verdict).to_contain_text("Disallowed for otherbot")
    await expect(page.locator("#own")).to_contain_text("owlbot, it is allowed: the RFC9309_SITES")

    await page.fill("#robots", "User-agent: *\nContent-Signal: ai-train=no\n")
    await expect(verdict).to_contain_text("Allowed for otherbot")
    await page.fill("#agent", "OwlBot")
    await expect(verdict).to_contain_text("Refused for OwlBot")
    await expect(verdict).to_contain_text("RFC9309_PURPOSE has ai-train")
    await page.fill("#target", "https://gone.example/a")
    await expect(verdict).to_contain_text("Blocked for OwlBot")


@deferred_f_from_coro_f
async def test_a_crawlers_name_is_read_as_people_copy_it(page, serve):
    await page.goto(serve() + "/tester")
    for typed, told in [
        ("User-agent: Googlebot", "Disallowed for Googlebot"),
        ("Google bot", 'Only "Google" counts as the name'),
        ('"googlebot"', "Disallowed for googlebot"),
        ("<Googlebot>", "is no crawler's name"),
        ('USER_AGENT = "Mozilla/5.0 (compatible; Googlebot/2.1)"', "Disallowed for Googlebot"),
        ("Bingbot, Googlebot", 'Only "Bingbot" counts'),
        ("\u201cGPTBot\u201d", "Disallowed for GPTBot"),
        ("", "names no crawler, so only the groups for * apply"),
    ]:
        await page.fill("#agent", typed)
        await expect(page.locator("#verdict")).to_contain_text(told)


@deferred_f_from_coro_f
async def test_it_says_what_a_crawler_escapes_by_having_its_own_group(page, serve):
    await page.goto(serve() + "/tester")
    everyone = "User-agent: *\nContent-Signal: ai-train=no\nDisallow: /private\n"
    await page.fill("#robots", everyone + "User-agent: Googlebot\nDisallow: /cart\n")
    await expect(page.locator("#escapes p")).to_contain_text(
        ["repeat them under line 4", "line 3 Disallow: /private", "line 2 Content-Signal"]
    )
    await page.fill("#agent", "Bingbot")
    await expect(page.locator("#escapes")).to_have_count(0)


@deferred_f_from_coro_f
async def test_the_training_opt_out_shows_with_its_line_for_every_crawler(page, serve):
    await page.goto(serve() + "/tester")
    own = "User-agent: Googlebot\nContent-Signal: use=full\nAllow: /\n"
    await page.fill("#robots", "User-agent: __usage_ai-training\nDisallow: /\n" + own)
    await expect(page.locator("#verdict .use")).to_have_text(
        "Refused line 2 Disallow: / for __usage_ai-training"
    )
    await expect(page.locator("#verdict")).to_contain_text("Allowed for Googlebot")
    await expect(page.locator("#verdict")).to_contain_text("full, the most")
    await expect(page.locator("#marks .refused")).to_have_css("top", "22px")
    gptbot = page.locator("#crawler-table tr").filter(has_text="GPTBot")
    await expect(gptbot).to_contain_text("Use refused line 2")
    await page.fill("#agent", "__usage_ai-training")
    await expect(page.locator("#verdict")).to_contain_text("is a use, not a crawler")


@deferred_f_from_coro_f
async def test_on_a_phone_a_rule_reads_as_written_and_no_green_contradicts_it(page, serve):
    await page.set_viewport_size({"width": 320, "height": 700})
    await page.goto(serve() + "/tester")
    rules = "User-agent: *\nContent-Signal: search=yes\nDisallow: /أخبار/2024/*.pdf$\n"
    await page.fill("#robots", rules)
    await page.fill("#target", "/أخبار/2024/a.pdf")
    await expect(page.locator("#rule")).to_have_text("line 3 Disallow: /أخبار/2024/*.pdf$")
    path = page.locator("#rule .path")
    boxes = await path.evaluate("""(path) => [...path.childNodes].map((part) => {
        const range = new Range();
        range.selectNode(part);
        return range.getBoundingClientRect().toJSON();
    })""")
    slash, letters, rest = boxes
    assert slash["left"] < letters["left"] < rest["left"]
    assert max(box["top"] for box in boxes) < min(box["bottom"] for box in boxes)
    await expect(page.locator("#verdict .allowed, #crawler-table .allowed")).to_have_count(0)
    assert not await overflows(page)


@pytest.mark.slow
@deferred_f_from_coro_f
async def test_a_fetch_without_a_file_is_no_empty_file_even_with_spaces(page, serve, site):
    verdict, editor = page.locator("#verdict"), page.locator("#robots")
    await page.goto(serve() + "/tester")
    for status, told in [(403, "no robots.txt (HTTP 403)"), (404, "(HTTP 404)"), (503, "Stopped")]:
        await fetch(page, site(status).origin)
        await expect(verdict).to_contain_text(told)
        await editor.press_sequentially(" \n\u200b")
        await page.fill("#target", f"/{status}")
        await expect(page.locator("#crawler-table h2")).to_contain_text(f"/{status}")
        await expect(verdict).to_contain_text(told)
        await expect(verdict).not_to_contain_text("empty")
    await editor.press_sequentially("\nUser-agent: *")
    await expect(verdict).to_contain_text("Allowed for")


@deferred_f_from_coro_f
async def test_fetching_by_a_pages_url_asks_about_that_page(page, serve, site):
    shop = site(RULES)
    await page.goto(serve() + "/tester")
    await fetch(page, shop.url("/cart/b\xfccher?page=2#top"))
    await expect(page.locator("#rule")).to_have_text("line 3 Disallow: /cart")
    for path in ("", "/", "/robots.txt"):
        other = site(f"# fetched by {path}.")
        await fetch(page, other.origin + path)
        await expect(page.locator("#robots")).to_have_value(f"# fetched by {path}.")
        await expect(page.locator("#target")).to_have_value("/cart/b\xfccher?page=2")
    assert shop.pages == []


@deferred_f_from_coro_f
async def test_a_file_that_was_cut_says_so_until_it_is_replaced(page, serve, site):
    verdict = page.locator("#verdict")
    await page.goto(serve() + "/tester")
    await fetch(page, site("User-agent: *\n" + "#" * 600_000).origin)
    await expect(verdict).to_contain_text("longer than 500 KiB")
    await page.press("#robots", "Control+End")
    await page.keyboard.insert_text("\nDisallow: /")
    await expect(verdict).to_contain_text("Disallowed")
    await expect(verdict).to_contain_text("longer than 500 KiB, and the editor holds only")
    await page.fill("#robots", RULES)
    await expect(verdict).not_to_contain_text("500 KiB")


@deferred_f_from_coro_f
async def test_on_a_phone_the_editor_comes_back_to_the_marked_lines(page, serve):
    await page.set_viewport_size({"width": 320, "height": 700})
    await page.goto(serve() + "/tester")
    editor = page.locator("#robots")

    async def comes_back():
        await expect(editor).to_have_js_property("scrollTop", 0)
        await expect(editor).to_have_js_property("scrollLeft", 0)

    await editor.fill("User-agent: *\nDisallow: /private\n" + "Allow: /a\n" * 60 + "# " + "x" * 99)
    for keys in ("Control+a", "Control+x", "Control+v"):
        await editor.press(keys)
    await expect(page.locator("#rule button")).to_have_text("line 2")
    await comes_back()

    await page.keyboard.type("\nnonsense " + "x" * 60)
    await expect(page.locator("#about-file")).to_contain_text("line 64")
    assert await page.evaluate("robots.scrollTop > 0 && robots.scrollLeft > 0")
    await page.focus("#target")
    await comes_back()


@pytest.mark.slow
@deferred_f_from_coro_f
async def test_a_dropped_request_is_told_in_plain_words(page, serve, site, tmp_path):
    (tmp_path / "parts.py").write_text(
        "from scrapy.exceptions import IgnoreRequest\n"
        "class Drop:\n"
        "    def process_request(self, request):\n"
        "        if request.url.endswith('/dropped'):\n"
        "            raise IgnoreRequest\n"
    )
    blocked = site()
    make_project(
        tmp_path,
        DOWNLOADER_MIDDLEWARES={"parts.Drop": 1},
        RFC9309_SITES=json.dumps({blocked.origin: {"block": True}}),
    )
    await page.goto(serve() + "/tester")
    words = {"/dropped": "(parts.Drop dropped", blocked.url(): f"({blocked.url()}: the RFC9309"}
    for target, told in words.items():
        await fetch(page, site(redirect(target)).origin)
        await expect(page.locator("#fetched")).to_contain_text(f"unreachable {told}")
    assert blocked.hits == []


@pytest.mark.parametrize("verifies", [False, True])
@deferred_f_from_coro_f
async def test_a_bad_certificate_counts_as_it_does_in_the_projects_crawls(page, serve, verifies):
    if verifies and not hasattr(default_settings, "DOWNLOAD_VERIFY_CERTIFICATES"):
        pytest.skip("this Scrapy has no setting to verify certificates")
    with closing(TlsSite(RULES)) as self_signed:
        await page.goto(serve("-s", f"DOWNLOAD_VERIFY_CERTIFICATES={verifies}") + "/tester")
        await fetch(page, self_signed.origin.removeprefix("https://"))
        told = "(TLS) connection failed). A crawler stops" if verifies else "sent 118 B"
        await expect(page.locator("#fetched")).to_contain_text(told)
    assert len(self_signed.hits) == (0 if verifies else 1)


def tunnel(handler):
    """Answer a CONNECT, to a port of this machine."""
    port = int(handler.path.removeprefix("127.0.0.1:"))
    with socket.create_connection(("127.0.0.1", port)) as far:
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        other = {far: handler.connection, handler.connection: far}
        while data := (near := select.select(list(other), [], [])[0][0]).recv(65536):
            other[near].sendall(data)
    handler.close_connection = True


@deferred_f_from_coro_f
async def test_the_fetch_goes_through_the_proxy_whose_failure_is_its_own(page, serve, site):
    proxy, plain, told = site(RULES, page=tunnel), site(500), page.locator("#fetched")
    address = proxy.origin.replace("://", "://owl:secret@")
    await page.goto(serve(http_proxy=address, https_proxy=address) + "/tester")
    with closing(TlsSite("# through the tunnel")) as secure:
        for origin, text in [(plain.origin, RULES), (secure.origin, "# through the tunnel")]:
            await fetch(page, origin)
            await expect(page.locator("#robots")).to_have_value(text.removesuffix("\n"))
    assert plain.hits == []
    assert [hit.headers["Proxy-Authorization"] for hit in proxy.hits] == [
        "Basic b3dsOnNlY3JldA=="
    ] * 2
    assert "Proxy-Authorization" not in secure.hits[0].headers

    proxy.robots = proxy.page = 407
    for origin in (plain.origin, f"https://127.0.0.1:{free_port()}"):
        await fetch(page, origin)
        await expect(told).to_contain_text(f"{origin}/robots.txt is unreachable (the proxy")
        await expect(told).not_to_contain_text("secret")
