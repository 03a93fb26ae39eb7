"""`runs`: the numbers of each run, and the causes of their changes."""

from scrapy_rfc9309.origins.record import DAY, version_of
from scrapy_rfc9309.runs import Loss
from tests.explain.helpers import RULES, Past

SHOP, IMAGES = "https://shop.example", "https://images.example"
STRICTER = RULES + "Disallow: /product/\n"


def nightly(past, days_ago, pages, *losses, **more):
    missed = {loss.cause: loss.count for loss in losses}
    more |= {"missed": missed, "losses": losses, "origins": {SHOP: pages}, "items": pages}
    past.ran(f"w{days_ago}", days_ago * DAY + 60, days_ago * DAY - 60, pages=pages, **more)


def test_each_cause_stands_beside_the_run_that_met_it(cli, store_url):
    past = Past(store_url)
    forbidden = Loss(SHOP, "newly_forbidden", 3000, 'line 9 "Disallow: /product/"')
    for days_ago, robots in ((7, RULES), (6, RULES + "# today\n"), (5, STRICTER), (3, RULES)):
        past.fetched(SHOP, robots, ago=days_ago * DAY)
    past.fetched(SHOP, 503, ago=2 * DAY)
    nightly(past, 7, 3100, superseded=True)
    nightly(past, 6, 3100, superseded=True)
    nightly(past, 5, 100, forbidden, skips={"disallowed": 3000}, superseded=True)
    nightly(past, 4, 100, skips={"disallowed": 3000}, superseded=True)
    nightly(past, 3, 3100, superseded=True)
    nightly(past, 2, 0, Loss(SHOP, "unreachable", 1, "HTTP 503"))
    nightly(past, 1, 3060, Loss(IMAGES, "failed", 40, "HTTP 500"), failed=40)

    rows = cli("runs", "--json", "--store", store_url).json
    assert [row["pages"] for row in rows] == [3100, 3100, 100, 100, 3100, 0, 3060]
    assert (rows[2]["skips"], rows[6]["failures"]) == (3000, 40)
    assert [[cause["words"] for cause in row["causes"]] for row in rows] == [
        [],
        [],
        ['robots.txt changed: 3,000 pages newly forbidden by line 9 "Disallow: /product/"'],
        [],
        ['robots.txt changed: "Disallow: /product/" was removed'],
        ["robots.txt unreachable (HTTP 503), and 1 page given up"],
        ["40 pages failed (HTTP 500)"],
    ]
    assert rows[2]["causes"][0]["new_version"] == version_of(STRICTER.encode())
    lines = cli("runs", "--store", store_url).out.splitlines()
    assert len(lines) == 9
    assert lines[-1].endswith(f"40  {IMAGES}: 40 pages failed (HTTP 500)")


def test_a_run_from_before_pages_were_counted_is_listed_without_them(stored, past):
    past.ran("old", 600, 60, requests=5, items=4)
    past.ran("other", 600, 60, spider="news", pages=1)
    [row] = stored("runs", "--spider", "shop", "--json").json
    assert (row["pages"], row["items"], row["complete"]) == (None, 4, True)
    assert "spider shpo" in stored("runs", "--spider", "shpo").complaint
