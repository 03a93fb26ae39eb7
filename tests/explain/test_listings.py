"""`skipped`, `history`, `refresh` and `report` in the terminal."""

import os
import pty
import subprocess
import time
from contextlib import closing

import pytest
from scrapy import Selector

from scrapy_rfc9309.explain.report import outage
from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import DAY, HOUR, Fetch, Record, version_of
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.skip_kinds import skip_counts
from tests.explain.helpers import COMMAND, RULES, Past, environment, make_project

SHOP, NEWS = "https://shop.example", "https://news.example"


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


@pytest.mark.slow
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
        verdicts = [(skip.decision.verdict, count) for skip, count in skip_counts(store, SHOP)]
        assert skip_counts(store, NEWS) == []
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
        (HOUR, 0, 2 * DAY, "Stopped", "they go on by the last good result"),
        (HOUR, 0, None, "Stopped", "only if the home page works"),
        (DAY, 0, 2 * DAY, "go on by the last good result", "only if the home page works"),
        (40 * DAY, 0, 41 * DAY, "Stopped", "keep retrying, and resume"),
        (20 * DAY, 10 * DAY, None, "Not tried since", "starts afresh"),
    ],
)
def test_an_outage_has_a_phase_and_a_next_step(since, last_try, copy_age, phase, then):
    now = 1000 * DAY
    good = copy_age and Fetch("fetched", now - copy_age)
    record = Record(SHOP, Fetch("unreachable", now - last_try), good, 0, now - since, failures=1)
    told = outage.outage_in_words(Policy(), record, now)
    assert phase in told
    assert then in told


@pytest.mark.usefixtures("skips")
@pytest.mark.parametrize(
    "pattern", ["%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M UTC", "%Y-%m-%dT%H:%M:%S+00:00"]
)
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


def test_history_tells_a_new_file_from_one_that_came_back(stored, past):
    for days, answer in enumerate([RULES, 503, RULES, RULES.replace("\n", "\r\n")]):
        past.fetched(SHOP, answer, ago=(5 - days) * DAY)
    out = stored("history", SHOP).out
    assert f"version {version_of(RULES.encode())}  the same as before the outage" in out
    assert "the same lines, saved with other line ends" in out


def test_history_shows_a_versions_exact_bytes_but_not_to_a_terminal(stored, past, tmp_path):
    body = b"\xef\xbb\xbfUser-agent: *\r\nDisallow: /caf\xe9 # \x1b[2J"
    past.fetched(SHOP, body, ago=DAY)
    past.fetched(SHOP, RULES)
    version = version_of(body)
    assert stored("history", SHOP, "--show", version).bytes == body
    assert stored("history", "shop.example", "--show", version[:8].upper()).bytes == body
    assert "no version" in stored("history", SHOP, "--show", "xyz").complaint
    assert "several versions" in stored("history", SHOP, "--show", "").complaint

    ours, theirs = pty.openpty()
    command = [*COMMAND, "history", SHOP, "--show", version, "--store", past.url]
    subprocess.run(command, stdout=theirs, cwd=tmp_path, env=environment(), check=True)
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as screen:
        assert rb"Disallow: /caf\xe9 # \x1b[2J" in screen.read(4096)


def test_the_outage_phase_is_that_of_the_crawl_even_after_a_refresh(cli, site, past, tmp_path):
    shop = site(503)
    past.fetched(shop.origin, RULES, ago=2 * DAY)
    past.fetched(shop.origin, 503, ago=HOUR, terms=Policy(outage_stop=60).terms)
    make_project(tmp_path, RFC9309_STORE=past.url)
    assert cli("report", "--json").json["origins"][0]["basis"] == "last_good"
    assert "Crawls go on by the last good result" in cli("refresh", shop.origin).out
    assert cli("why", shop.url("/a")).status == 0


def test_refresh_keeps_versions_for_the_projects_days_and_records_its_settings(cli, site, past):
    shop = site(RULES)
    settings = ["-s", "RFC9309_KEEP_DAYS=90", "-s", "RFC9309_TTL=700", "-s", "USER_AGENT=owlbot"]
    assert cli("refresh", shop.origin, "--store", past.url, *settings).status == 0
    past.now += 50 * DAY
    for days_ago in (49, 0):
        past.fetched(shop.origin, f"# {days_ago}", ago=days_ago * DAY)
    with closing(open_store(past.url)) as store:
        first = store.versions(shop.origin, "owlbot")[0]
    assert (first.version, first.terms.ttl) == (version_of(RULES.encode()), 700)


def test_fail_on_outage_sees_an_origin_that_the_limit_would_leave_out(stored, past):
    past.fetched(SHOP, RULES, requests=9)
    assert stored("report", "--fail-on-outage").status == 0
    past.fetched(NEWS, 503)
    plain = stored("report", "--limit", "1")
    assert (plain.status, "1 less busy origin left out (1 in an outage)" in plain.out) == (0, True)
    failed = stored("report", "--fail-on-outage", "--limit", "1")
    assert (failed.status, f"{NEWS}/robots.txt" in failed.out) == (1, True)
    filtered = stored("report", "--fail-on-outage", "--filter", "shop")
    assert (filtered.status, "listed: 1 of 2 origins" in filtered.out) == (0, True)


def test_the_report_gives_the_delay_and_the_pages_a_day(stored, past):
    past.fetched(SHOP, "User-agent: owlbot\nCrawl-delay: 10\nDisallow: /a\n")
    [row] = stored("report", "--json").json["origins"]
    assert (row["crawl_delay"], row["crawl_delay_line"], row["pages_per_day"]) == (10, 2, 8640)
    assert "10 s, 8,640 a day" in stored("report").out


def test_the_report_says_why_its_totals_pass_the_number_of_origins(stored, past, tmp_path):
    past.fetched(SHOP, RULES)
    assert "Each crawler counts" not in stored("report").out
    past.fetched(SHOP, 403, agent="badbot/1")
    note = "Each crawler counts, and there are several on 1 origin."
    assert (
        f"1 origin on record: 1 fetched, 1 not found, 0 unreachable.\n{note}"
        in stored("report").out
    )
    stored("report", "--html", "report.html")
    assert note in (tmp_path / "report.html").read_text()


def test_the_report_file_names_the_rule_behind_a_discarded_page(stored, past, tmp_path):
    past.fetched(SHOP, RULES)
    past.skipped(f"{SHOP}/private/a", cause="discarded", requested=f"{SHOP}/go")
    stored("report", "--html", "report.html")
    text = Selector(text=(tmp_path / "report.html").read_text()).xpath("normalize-space()").get()
    assert "then discarded: line 7 Disallow: /private/" in text
