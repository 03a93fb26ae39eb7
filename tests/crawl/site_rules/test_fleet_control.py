"""The dry run, site rules, proof and alerts in a scrapy-redis fleet, and the commands after it."""

import json
import subprocess
import sys
from datetime import datetime, timezone
from pathlib import Path

import pytest

import scrapy_rfc9309
from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.stores import open_store
from tests.support.crawls import ROOT, RULES, seed
from tests.support.web import hang, reply, wait_until

pytestmark = pytest.mark.slow


def command(fleet, *arguments):
    store = ["--store", fleet["RFC9309_STORE"]]
    run = subprocess.run(
        [sys.executable, "-m", "scrapy_rfc9309.explain", *arguments, *store],
        capture_output=True,
        check=False,
    )
    return run.returncode, run.stdout.decode()


def finished(*workers):
    return [run.finish() for run in workers]


def rows(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def test_a_dry_run_changes_nothing_and_the_report_adds_up_the_workers(site, worker, fleet):
    def once_both_have_started(handler):
        wait_until(lambda: len(slow.pages) == 6)
        reply()(handler)

    ruled, down, slow = site(RULES), site(503), site("User-agent: *\nCrawl-delay: 60")
    plans = [
        [*ruled.urls(2, f"/private/{n}"), down.url(f"/{n}"), *slow.urls(3, f"/{n}")] for n in "ab"
    ]
    settings, runs = {"RFC9309_DRY_RUN": True, "ROBOTSTXT_OBEY": False, **fleet}, []
    runs.append(worker([*plans[0], site(RULES, page=once_both_have_started).url()], **settings))
    wait_until(lambda: len(slow.pages) == 3)
    runs.append(worker(plans[1], **settings))
    finished(*runs)
    assert [len(web.pages) for web in (ruled, down, slow)] == [4, 2, 6]
    assert {run.stats["finish_reason"] for run in runs} == {"finished"}

    report = command(fleet, "report")[1]
    assert '4 pages lost: line 2 "Disallow: /private"' in report
    assert "2 pages would wait" in report
    assert "6 pages at 60 s apart" in report
    assert command(fleet, "skipped", "--urls")[1] == ""
    assert "would have been skipped" in command(fleet, "why", plans[0][0])[1]


def test_site_rules_hold_for_all_workers_and_the_fetched_file_has_each_request(site, worker, fleet):
    partner, gone, fragile = site(RULES), site(RULES), site(RULES)
    sites = {
        partner.origin: {"obey": False, "note": "contract 12"},
        gone.origin: {"block": True, "note": "takedown"},
        fragile.origin: {"delay": 0.5},
    }
    plans = [
        [partner.url(f"/private/{n}"), gone.url(f"/{n}"), *fragile.urls(3, f"/{n}")] for n in "ab"
    ]
    settings = {"RFC9309_SITES": sites, "RFC9309_FETCHED_FILE": "fetched.jsonl", **fleet}
    finished(*(worker(plan, **settings) for plan in plans))
    assert (len(partner.hits), gone.hits, len(fragile.pages)) == (2, [], 6)
    assert min(fragile.gaps) >= 0.5
    notes = {row["url"]: row["site_note"] for row in rows("fetched.jsonl")}
    exempt = dict.fromkeys(map(partner.url, partner.pages), "contract 12")
    assert notes == exempt | dict.fromkeys(map(fragile.url, fragile.pages))
    status, said = command(fleet, "why", gone.url("/a"))
    assert (status, 'blocks the site (note: "takedown")' in said) == (1, True)


def test_a_fetched_page_is_proved_allowed_after_the_rules_have_changed(site, worker, fleet):
    first = "\ufeffUser-agent: *\r\nAllow: /\r\n"
    web = site(first)
    worker([web.url("/private")], RFC9309_FETCHED_FILE="fetched.jsonl", **fleet).finish()
    then = datetime.now(timezone.utc).isoformat()
    web.robots = RULES
    assert command(fleet, "refresh", web.origin, "--agent", "quillbot")[0] == 0

    [row] = rows("fetched.jsonl")
    assert command(fleet, "why", row["url"])[0] == 1
    assert command(fleet, "why", row["url"], "--at", row["requested_at"])[0] == 0
    assert command(fleet, "why", row["url"], "--at", then)[0] == 0
    assert command(fleet, "history", web.origin, "--show", row["version"]) == (0, first)


def test_a_worker_with_a_shorter_setting_deletes_nothing_of_anothers(site, worker, fleet):
    web = site(RULES)
    worker([web.url("/private/kept")], RFC9309_KEEP_DAYS=365, **fleet).finish()
    worker([web.url("/private/brief")], RFC9309_KEEP_DAYS=0.001 / DAY, **fleet).finish()
    worker([site(RULES, page=hang).url()], RFC9309_KEEP_DAYS=0.001 / DAY, **fleet)
    store = open_store(fleet["RFC9309_STORE"])
    wait_until(lambda: [skip.decision.url for skip in store.skips()] == [web.url("/private/kept")])


class Alerts:
    @classmethod
    def from_crawler(cls, crawler):
        alerts = cls()
        for name in ("origin_stopped", "origin_resumed", "robots_changed"):
            crawler.signals.connect(alerts.send, getattr(scrapy_rfc9309, name))
        return alerts

    async def send(self, spider, message):
        spider.note("alert", message=message)


def test_each_worker_tells_of_an_outage_and_one_of_the_new_file(site, worker, fleet):
    web = site(503)
    seed(fleet["RFC9309_STORE"], web.origin, (2 * DAY, "User-agent: *\nDisallow: /old"))
    settings = {"EXTENSIONS": {f"{__name__}.Alerts": 0}, "RFC9309_RETRY_DELAY": 0.2, **fleet}
    env = {"PYTHONPATH": str(ROOT)}
    runs = [worker(web.urls(3, f"/{n}"), env=env, **settings) for n in "ab"]
    wait_until(lambda: all(run.events("alert") for run in runs))
    assert command(fleet, "report", "--fail-on-outage")[0] == 1

    web.robots = RULES
    said = [event["message"] for run in finished(*runs) for event in run.events("alert")]
    assert sum("is unreachable (HTTP 503)" in message for message in said) == 2
    assert sum("answers again" in message for message in said) in (1, 2)  # one may do all the rest
    assert sum("has changed" in message for message in said) == 1
    assert command(fleet, "report", "--fail-on-outage")[0] == 0


def test_a_purpose_is_kept_by_all_workers(site, worker, fleet):
    routes = {"/tagged": reply(200, "page", {"X-Robots-Tag": "noai"})}
    routes["/.well-known/tdmrep.json"] = '[{"location": "/no", "tdm-reservation": 1}]'
    web = site(RULES + "Content-Usage: /line train-ai=n", routes)
    plans = [web.url("/no"), web.url("/tagged")], [web.url("/line"), web.url("/yes")]
    finished(*(worker(plan, RFC9309_PURPOSE="ai-train", **fleet) for plan in plans))
    assert set(web.pages) == {*routes, "/yes"}
    refused = command(fleet, "skipped", "--cause", "usage", "--urls")[1]
    assert sorted(refused.split()) == [web.url("/line"), web.url("/no")]
    assert "Fetched but not used" in command(fleet, "why", web.url("/tagged"))[1]
