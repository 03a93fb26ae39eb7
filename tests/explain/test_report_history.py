"""Runs over time, as the report draws them in a real browser."""

import pytest
from playwright.async_api import expect
from scrapy.utils.defer import deferred_f_from_coro_f

from scrapy_rfc9309.origins.record import DAY, HOUR
from scrapy_rfc9309.runs import Loss
from tests.explain.helpers import RULES, overflows
from tests.explain.test_report_page import SHOP

pytestmark = pytest.mark.slow


@pytest.fixture
def week(past):
    """Nightly runs: one before pages were counted, an outage, and a rule that costs half."""
    past.fetched(SHOP, RULES, ago=9 * DAY)
    past.fetched(SHOP, 503, ago=5 * DAY - 60)
    past.fetched(SHOP, RULES, ago=4 * DAY - 60)
    past.fetched(SHOP, RULES + "Disallow: /<b>sale\n", ago=3 * DAY - 60)
    past.fetched(SHOP, RULES + "Disallow: /<b>sale\n# a later change\n", ago=HOUR)
    past.ran("old", 7 * DAY, 7 * DAY - HOUR, items=20_000)
    outage = {"missed": {"unreachable": 9}, "losses": (Loss(SHOP, "unreachable", 9, "HTTP 503"),)}
    for days, pages in [(6, 400), (5, 0), (4, 400), (3, 200), (1, 200)]:
        counts = {"pages": pages, "items": 50 * pages, "origins": {SHOP: pages}}
        past.ran(f"d{days}", days * DAY, days * DAY - HOUR, **counts, **({} if pages else outage))
    past.ran("other", 90, 60, spider="<i>news</i>", pages=1)


@pytest.mark.usefixtures("week")
@deferred_f_from_coro_f
async def test_runs_are_drawn_to_scale_and_their_marks_lead_to_the_versions(page, open_report):
    await open_report()
    await expect(page.locator(".chart > summary b")).to_have_text(["shop", "<i>news</i>"])
    chart = page.locator(".chart").first
    await expect(chart.locator(".plot.items circle")).to_have_count(6)
    await expect(chart.locator(".plot.items text")).to_have_text(["Items", "20k", "0"])
    boxes = [await dot.bounding_box() for dot in await chart.locator(".plot.pages circle").all()]
    xs = [box["x"] + box["width"] / 2 for box in boxes]
    full, none, _, half, _ = [box["y"] + box["height"] / 2 for box in boxes]
    assert full < half == pytest.approx((full + none) / 2, abs=1)
    assert xs[4] - xs[3] == pytest.approx(2 * (xs[1] - xs[0]), abs=1)

    await chart.get_by_text("Each run as a table").press("Enter")
    pages = chart.locator("[data-label=Pages]")
    await expect(pages).to_have_text(["200", "200", "400", "0", "400", "not counted"])
    await page.set_viewport_size({"width": 320, "height": 700})
    assert not await overflows(page)

    drawing = chart.get_by_role("group", name="Pages and items of each run of shop")
    await drawing.get_by_role("link", name="Disallow: /<b>sale").click()
    added = page.locator(".timeline li:target .added")
    await expect(added).to_have_text("9+ Disallow: /<b>sale")
    await expect(added).to_be_in_viewport()
    await page.go_back()
    await drawing.get_by_role("link", name="unreachable").press("Enter")
    await expect(page.locator(".timeline li:target")).to_contain_text("Unreachable HTTP 503")


@pytest.mark.usefixtures("week")
@deferred_f_from_coro_f
async def test_small_failures_do_not_bury_an_older_loss(page, serve, past):
    for hours in range(2, 9):
        loss = Loss(SHOP, "failed", 1, "HTTP 500")
        past.ran(f"h{hours}", hours * HOUR, hours * HOUR - 9, missed={"failed": 1}, losses=(loss,))
    await page.goto(serve("--store", past.url))
    await expect(page.locator(".events li")).to_have_count(5)
    await expect(page.locator(".events li").last).to_contain_text("9 pages given up")


@pytest.mark.usefixtures("week")
def test_a_file_has_the_diffs_of_unlisted_origins_and_a_subset_has_no_runs(stored, past, tmp_path):
    past.fetched("https://busy.example", RULES, requests=99)

    def written(*flags):
        assert stored("report", "--html", "report.html", *flags).status == 0
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    assert "See the diff" in written("--limit", "1")
    assert SHOP.removeprefix("https://") not in written("--filter", "busy").replace("<wbr>", "")
