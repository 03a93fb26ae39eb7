import csv
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request

from scrapy_rfc9309 import RobotsTxt
from scrapy_rfc9309.crawl.recording.export import FetchedExport, Sent, SkipExport
from scrapy_rfc9309.origins.decision import Skip, decide
from scrapy_rfc9309.origins.sites import SiteRule
from tests.support.crawls import RULES, Recorder, crawl


def csv_rows(name="skipped.csv"):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@ensureDeferred
async def test_each_skip_is_a_row_with_the_page_that_linked_to_it(site):
    web, down = site(RULES), site(503)

    class Follower(Recorder):
        def parse(self, response):
            yield from map(Request, [web.url("/private"), down.url()])

    await crawl(
        [web.url("/")], Follower, RFC9309_SKIPPED_FILE="out/s.jsonl", RFC9309_HOLD_TIMEOUT=0
    )
    rows = {
        row["cause"]: row for row in map(json.loads, Path("out/s.jsonl").read_text().splitlines())
    }
    assert rows["disallowed"] | dict.fromkeys(
        ["skipped_at", "fetched_at", "version", "run"], ""
    ) == {
        "run": "",
        "url": web.url("/private"),
        "referer": web.url("/"),
        "cause": "disallowed",
        "skipped_at": "",
        "spider": "recorder",
        "agent": "quillbot/1.0",
        "allowed": False,
        "reason": "rule",
        "rule_line": 2,
        "rule_text": "Disallow: /private",
        "group_line": 1,
        "group_text": "User-agent: *",
        "basis": "fresh",
        "robots_url": web.url("/robots.txt"),
        "outcome": "fetched",
        "status": 200,
        "error": None,
        "fetched_at": "",
        "version": "",
        **dict.fromkeys(["site_entry", "site_note", "requested_url", "answer"]),
        "dropped_anyway": False,
        "dry_run_cause": None,
        **dict.fromkeys(["refusal_source", "refusal_text", "refusal_line"]),
    }
    assert (rows["unreachable"]["status"], rows["unreachable"]["basis"]) == (503, "stopped")


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\r\n", b"\n").rstrip(),
        lambda data: data.replace(b"\r\n", b",notes\r\n"),
    ],
)
@ensureDeferred
async def test_a_later_crawl_appends_also_to_a_file_that_was_saved_again(site, resave):
    web, file = site(RULES), Path("skipped.csv")
    await crawl([web.url("/private1")], RFC9309_SKIPPED_FILE=file)
    file.write_bytes(resave(file.read_bytes()))
    await crawl([web.url("/private2")], RFC9309_SKIPPED_FILE=file)
    assert [(row["url"][-1], row["rule_line"]) for row in csv_rows()] == [("1", "2"), ("2", "2")]


@ensureDeferred
async def test_another_csv_file_is_refused_and_left_alone():
    Path("items.csv").write_text("name;price\n")
    with pytest.raises(ValueError, match=r"RFC9309_SKIPPED_FILE items.csv .* first row"):
        await crawl([], RFC9309_SKIPPED_FILE="items.csv")
    assert Path("items.csv").read_text() == "name;price\n"


@ensureDeferred
async def test_no_cell_becomes_a_formula(site):
    plan = [Request(site(RULES).url("/private"), headers={"Referer": "=1+1", "User-Agent": "@x"})]
    await crawl(plan, RFC9309_SKIPPED_FILE="skipped.csv")
    assert [(row["referer"], row["agent"]) for row in csv_rows()] == [("'=1+1", "'@x")]


def decision_for(path):
    origin, verdict = "http://site.example", RobotsTxt.parse(RULES).check(path, "bot")
    decision = decide(origin + path, "bot", origin, None, "fresh", verdict)
    return replace(decision, site=SiteRule("site.example", delay=1, note='=1,"2"\n'))


def test_a_csv_file_of_the_first_release_gets_rows_in_its_own_columns(caplog):
    header = (
        "url,referer,cause,skipped_at,spider,agent,allowed,reason,rule_line,rule_text,group_line,"
        "group_text,basis,robots_url,outcome,status,error,fetched_at,version"
    )
    Path("skipped.csv").write_text(header + "\n")
    with closing(SkipExport(Path("skipped.csv"))) as export:
        export.write(Skip(decision_for("/private"), "disallowed", 0, "shop"))
    [row] = csv_rows()
    assert list(row) == header.split(",")
    assert (row["rule_line"], row["version"]) == ("2", "")
    assert "has no columns for site_entry, site_note" in caplog.text


def test_a_fetched_row_has_the_time_the_spider_and_the_decision():
    for name in ("f.csv", "f.csv", "f.jsonl"):
        with closing(FetchedExport(Path(name))) as export:
            export.write([Sent(decision_for("/a"), 86400.9, "shop", 404, None, "run")])
    row, [first, second] = json.loads(Path("f.jsonl").read_text()), csv_rows("f.csv")
    assert list(row.values())[:5] == [
        *("http://site.example/a", "1970-01-02T00:00:00+00:00", "shop", "bot", True)
    ]
    assert (first, list(first)) == (second, list(row))
    assert (row["site_note"], first["site_note"]) == ('=1,"2"\n', '\'=1,"2"\\n')


def test_the_fetched_file_does_not_continue_a_csv_file_of_skips():
    SkipExport(Path("rows.csv")).close()
    with pytest.raises(ValueError, match=r"RFC9309_FETCHED_FILE rows.csv .* first row"):
        FetchedExport(Path("rows.csv"))
