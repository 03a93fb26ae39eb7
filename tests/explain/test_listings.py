"""`skipped`, `history`, `refresh` and `report` in the terminal."""

import time
from contextlib import closing

import pytest

from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import DAY, HOUR, Fetch, Record
from scrapy_rfc9309.stores import open_store
from tests.explain.helpers import RULES, Past, make_project

SHOP, NEWS = "https://shop.example", "https://news.example"


@pytest.fixture
def stored(cli, past):
    return lambda *arguments, **env: cli(*arguments, "--store", past.url, **env)


@pytest.fixture
def skips(past):
    past.fetched(SHOP, RULES, ago=9 * DAY)
    past.skipped(f"{SHOP}/private/old", f"{SHOP}/tmp", ago=8 * DAY)
    past.fetched(SHOP, "# every line moves\n" + RULES)
    past.skipped(f"{SHOP}/private/new", spider="prices")
    past.fetched(NEWS, 503)
    past.skipped(f"{NEWS}/a")


@pytest.mark.usefixtures("skips")
def test_skips_are_grouped_by_rule_across_versions(stored):
    rows = stored("skipped", "--json").json
    assert [(row["origin"], row["count"], row["latest"]["rule_line"]) for row in rows] == [
        (SHOP, 2, 8),
        (SHOP, 1, 8),
        (NEWS, 1, None),
    ]
    out = stored("skipped", "--limit", "1").out
    assert '2  line 8 "Disallow: /private/"' in out
    assert out.endswith("4 skips on 2 origins. Showing 1; --limit 0 shows all.\n")


@pytest.mark.usefixtures("skips")
def test_skips_are_filtered(stored):
    def urls(*filters):
        return stored("skipped", "--urls", *filters).out.split()

    assert urls("--origin", "news.example") == urls("--cause", "unreachable") == [f"{NEWS}/a"]
    assert urls("--spider", "prices") == [f"{SHOP}/private/new"]
    assert urls("--rule", "/TMP") == [f"{SHOP}/tmp"]
    recently = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 2 * DAY))
    assert urls("--since", recently) == [f"{NEWS}/a", f"{SHOP}/private/new"]


def test_each_store_counts_skips_by_version_and_line(store_url):
    past = Past(store_url)
    past.fetched(SHOP, RULES, ago=DAY)
    past.skipped(f"{SHOP}/private/a", f"{SHOP}/private/b", f"{SHOP}/tmp")
    past.fetched(SHOP, RULES + "# changed", ago=HOUR)
    past.skipped(f"{SHOP}/private/c")
    past.fetched(SHOP, 503)
    past.skipped(f"{SHOP}/d")
    with closing(open_store(store_url)) as store:
        verdicts = [(skip.decision.verdict, count) for skip, count in store.skip_counts(SHOP)]
        assert store.skip_counts(NEWS) == []
    found = sorted((0 if v is None else v.rule.line, count) for v, count in verdicts)
    assert found == [(0, 1), (7, 1), (7, 2), (8, 1)]


@pytest.mark.parametrize("filler", [0, 20_000])
def test_history_compares_with_the_good_version_before(stored, past, filler):
    rest = "".join(f"Disallow: /{number}\n" for number in range(filler))
    past.fetched(SHOP, RULES + rest, ago=3 * DAY)
    past.fetched(SHOP, 503, ago=2 * DAY)
    past.fetched(SHOP, RULES.replace("/tmp", "/temp") + rest, ago=DAY)
    [origin] = stored("history", "shop.example", "--json").json
    assert [version["status"] for version in origin["versions"]] == [200, 503, 200]
    assert [line for line in origin["versions"][2]["diff"] if line["change"] != "same"] == [
        {"change": "removed", "line": 8, "text": "Disallow: /tmp"},
        {"change": "added", "line": 8, "text": "Disallow: /temp"},
    ]
    assert "+     8 | Disallow: /temp" in stored("history", SHOP).out
    assert "nothing is on record" in stored("history", NEWS).complaint


def test_refresh_stores_what_it_fetched_as_the_agent_on_record(cli, site, store_url):
    shop = site(RULES)
    Past(store_url).fetched(shop.origin, RULES, ago=HOUR)
    result = cli("refresh", shop.url("/any/page"), "--store", store_url)
    assert (result.status, result.out) == (
        0,
        f"{shop.origin}/robots.txt  Fetched  118 B  unchanged\n",
    )
    [hit] = shop.hits
    assert hit.headers["User-Agent"] == "owlbot/2.0"
    with closing(open_store(store_url)) as store:
        assert store.record(shop.origin, "owlbot").last_attempt.at >= hit.at


def test_refresh_asks_a_bare_host_on_both_schemes(cli, site, tmp_path):
    make_project(tmp_path, RFC9309_FETCH_TIMEOUT=2)
    host = site(RULES).origin.removeprefix("http://")
    result = cli("refresh", host, "--json")
    assert result.status == 1
    outcomes = [(row["origin"], row["outcome"]) for row in result.json]
    assert outcomes == [(f"https://{host}", "unreachable"), (f"http://{host}", "fetched")]


def test_report_ranks_hosts_and_says_what_it_leaves_out(stored, past):
    for number in range(25):
        past.fetched(f"https://{number}.example", RULES, requests=number)
    past.fetched("http://shop.example", "Disallow: /a\n", requests=20)
    past.fetched(SHOP, RULES, requests=20)
    past.fetched("https://gone.example", 404, ago=31 * DAY, requests=99)
    past.fetched("https://gone.example", 404)

    report = stored("report", "--json").json
    top = [(row["origin"], row["errors"]) for row in report["origins"][:3]]
    assert top == [(SHOP, 0), ("http://shop.example", 1), ("https://24.example", 0)]
    assert len(report["origins"]) == 21
    assert report["left_out"] == {"less_busy": 6, "long_missing": 1}
    assert "6 less busy origins left out" in stored("report").out

    def origins(*filters):
        return [row["origin"] for row in stored("report", "--json", *filters).json["origins"]]

    assert len(origins("--limit", "0", "--all")) == 28
    assert origins("--filter", "HTTP://Shop") == ["http://shop.example"]
    assert origins("--outcome", "missing", "--all") == ["https://gone.example"]


def test_report_gives_local_time_and_no_size_after_a_failure(stored, past):
    past.fetched(SHOP, RULES, ago=2 * DAY, requests=1200)
    past.fetched(SHOP, 503)
    day, clock = time.strftime("%Y-%m-%d %H:%M", time.gmtime(past.now + 9 * HOUR)).split()
    row = stored("report", TZ="JST-9").out.splitlines()[1].split()
    assert row == [f"{SHOP}/robots.txt", "Unreachable", "503", day, clock, "0", "0", "1,200", "0"]


def test_a_report_never_takes_the_place_of_the_store(stored, past):
    past.fetched(SHOP, RULES)
    assert "is the store" in stored("report", "--html", "store.sqlite3").complaint
    assert "cannot write" in stored("report", "--html", "absent/report.html").complaint


def test_a_narrow_terminal_gets_whole_urls(stored, past):
    past.fetched(SHOP, RULES)
    out = stored("report", FORCE_COLOR="1", TERM="xterm", COLUMNS="80").out
    assert f"{SHOP}/robots.txt" in out.splitlines()


@pytest.mark.parametrize(
    ("since", "last_try", "copy_age", "phase", "then"),
    [
        (HOUR, 0, 2 * HOUR, "is fresh", "serves until"),
        (HOUR, 0, 2 * DAY, "Stopped", "the last good result takes over"),
        (HOUR, 0, None, "Stopped", "while the home page answers"),
        (DAY, 0, 2 * DAY, "follow the last good result", "while the home page answers"),
        (40 * DAY, 0, 41 * DAY, "Stopped", "keep trying"),
        (20 * DAY, 10 * DAY, None, "Not tried since", "starts afresh"),
    ],
)
def test_an_outage_has_a_phase_and_a_next_step(since, last_try, copy_age, phase, then):
    now = 1000 * DAY
    good = copy_age and Fetch("fetched", now - copy_age)
    record = Record(SHOP, Fetch("unreachable", now - last_try), good, 0, now - since, failures=1)
    told = words.outage(Policy(), record, now)
    assert phase in told
    assert then in told


@pytest.mark.usefixtures("skips")
@pytest.mark.parametrize("pattern", ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S+00:00"])
def test_since_takes_times_as_the_commands_print_them(stored, pattern):
    since = time.strftime(pattern, time.gmtime(time.time() - HOUR))
    urls = stored("skipped", "--urls", "--since", since).out.split()
    assert urls == [f"{NEWS}/a", f"{SHOP}/private/new"]


@pytest.mark.usefixtures("skips")
def test_flags_are_not_silently_misread(stored, tmp_path):
    assert "--limit counts origins" in stored("skipped", "--urls", "--limit", "1").complaint
    assert "no http(s) URL" in stored("skipped", "--urls", "--origin", "").complaint
    assert "give its path" in stored("report", "--html", "-").complaint
    assert not (tmp_path / "-").exists()
