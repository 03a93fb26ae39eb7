"""Real crawls in other processes, watched and steered with the commands, as an operator would."""

import csv
import json
import re
import subprocess
import time
from contextlib import closing
from functools import partial

import pytest

from scrapy_rfc9309.stores import open_store
from tests.explain.helpers import run
from tests.support.crawls import ROOT, RULES, Worker, scrapy_command
from tests.support.web import redirect, reply, wait_until

pytestmark = pytest.mark.slow  # each starts several crawls and commands

HTML = {"Content-Type": "text/html"}
SHOP = """
import scrapy

class Shop(scrapy.Spider):
    name = "shop"

    async def start(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        yield {"file_urls": response.css("img::attr(src)").getall()}
        yield from response.follow_all(css="a")
"""


def fleet_on(redis_server):
    return {
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "SCHEDULER_PERSIST": True,
        "REDIS_URL": redis_server.url,
        "RFC9309_STORE": redis_server.url,
    }


def commands_on(folder, store_url):
    return lambda *words: run(folder, *words, "--store", store_url)


@pytest.fixture
def cli(tmp_path, sqlite_url):
    return commands_on(tmp_path, sqlite_url)


@pytest.fixture
def nightly(tmp_path, sqlite_url):
    """Runs a spider to its end, and gives its log."""

    def crawl(*arguments, code=SHOP, **settings):
        (tmp_path / "shop.py").write_text(code)
        pairs = [word for argument in arguments for word in ("-a", argument)]
        settings = {"RFC9309_STORE": sqlite_url, "RFC9309_HOLD_TIMEOUT": 0} | settings
        command = scrapy_command("runspider", "shop.py", *pairs, **settings)
        log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
        assert "Spider closed" in log, log
        return log

    return crawl


def latest(cli):
    result = cli("status", "--json")
    return result.json[0] if result.status == 0 and result.json else {}


def test_a_fleets_paused_queue_shows_once_and_a_killed_worker_as_killed(
    site, tmp_path, redis_server
):
    web = site(RULES, page=reply(429, headers={"Retry-After": 500}))
    cli = commands_on(tmp_path, redis_server.url)
    workers = [Worker(tmp_path, name, web.urls(100), **fleet_on(redis_server)) for name in "ab"]
    try:

        def all_wait():
            now = latest(cli)
            return len(now.get("workers", ())) == 2 and now["waiting"] == 100

        wait_until(all_wait)
        [origin] = latest(cli)["origins"]
        assert (origin["origin"], origin["reason"]) == (web.origin, "paused: HTTP 429")
        assert "requests waiting for this origin (paused: HTTP 429)" in cli("why", web.url()).out
    finally:
        for worker in workers:
            worker.process.kill()
            worker.process.wait()
    result = cli("status", "--fail-if-incomplete")
    assert (result.status, result.out.count("was killed")) == (1, 2)


def test_a_new_disallow_fails_the_check_of_the_run_that_met_it(site, cli, nightly, sqlite_url):
    web = site(RULES, page=reply(200, '<a href="/private">a</a><a href="/a">b</a>', HTML))
    check = partial(cli, "status", "--fail-if-incomplete", "--spider", "shop")
    assert "incomplete" not in nightly(f"url={web.url('/')}")
    assert (check().status, latest(cli)["requests"], latest(cli)["items"]) == (0, 2, 2)

    web.robots = RULES + "Disallow: /a\n"
    cli("refresh", web.origin)
    log, result = nightly(f"url={web.url('/')}"), check()
    assert f"forbids pages that it allowed before, such as <{web.url('/a')}> by line 3" in log
    assert result.status == 1
    for text in (log, result.out):
        assert "1 page skipped that the site's earlier rules allowed" in text

    nightly(f"url={web.url('/')}")
    assert check().status == 0
    [row] = cli("report", "--json").json["origins"]
    assert row["requests"] == len(web.pages) == 4
    with closing(open_store(sqlite_url)) as store:
        assert len(store.runs()) == 2  # however many there were, so that `status` stays quick


def test_small_runs_between_two_nights_do_not_hide_a_new_disallow(site, cli, nightly):
    links = "".join(f'<a href="/a{n}">a</a>' for n in range(3))
    web = site(RULES, {"/": reply(200, links, HTML)}, page=reply(200, "", HTML))
    nightly(f"url={web.url('/')}")
    web.robots = RULES + "Disallow: /a1\n"
    cli("refresh", web.origin)
    for _ in range(2):
        nightly(f"url={web.url('/a2')}")
        assert cli("status", "--fail-if-incomplete").status == 0

    nightly(f"url={web.url('/')}")
    assert cli("status", "--fail-if-incomplete").status == 1
    assert "1 page newly forbidden by line 3" in cli("runs").out
    nightly(f"url={web.url('/')}")
    assert cli("status", "--fail-if-incomplete").status == 0


def test_an_outage_of_the_image_host_fails_the_check_and_names_the_page(site, cli, nightly):
    images = site(503)
    links = '<a href="/1">a</a><a href="/2">b</a>'
    pages = {f"/{n}": reply(200, f'<img src="{images.url(f"/{n}.png")}">', HTML) for n in (1, 2)}
    web = site(RULES, {"/": reply(200, links, HTML), **pages})
    pipeline = {"scrapy.pipelines.files.FilesPipeline": 1}
    nightly(f"url={web.url('/')}", ITEM_PIPELINES=pipeline, FILES_STORE="files")
    result = cli("status", "--fail-if-incomplete")
    assert (result.status, f"2  {images.origin}  HTTP 503" in result.out) == (1, True)
    for n in (1, 2):
        assert f"Found on {web.url(f'/{n}')}" in cli("why", images.url(f"/{n}.png")).out
    assert cli("skipped", "--last-run", "--referers").out.split() == [web.url("/1"), web.url("/2")]


def test_a_file_that_is_skipped_after_a_redirect_names_the_page_too(site, cli, nightly):
    images = site(503)
    moved = site(RULES, page=redirect(images.url("/1.png")))
    web = site(RULES, page=reply(200, f'<img src="{moved.url("/1.png")}">', HTML))
    media = {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}, "FILES_STORE": "files"}
    nightly(f"url={web.url('/')}", MEDIA_ALLOW_REDIRECTS=True, **media)
    assert cli("skipped", "--last-run", "--referers").out.split() == [web.url("/")]


@pytest.mark.parametrize(
    ("routes", "settings", "fault"),
    [
        ({"/": 403}, {}, "It got no page at all"),
        ({"/a0": 403, "/a1": 404}, {}, None),
        ({}, {"CLOSESPIDER_PAGECOUNT": 3, "CONCURRENT_REQUESTS": 1}, "requests still queued"),
        ({}, {"CLOSESPIDER_PAGECOUNT": 3, "CONCURRENT_REQUESTS": 1, "JOBDIR": "job"}, "queued"),
    ],
)
def test_a_ban_or_an_early_close_fails_the_check(site, cli, nightly, routes, settings, fault):
    links = "".join(f'<a href="/a{n}">a</a>' for n in range(20))
    web = site(RULES, routes, reply(200, links, HTML))
    nightly(f"url={web.url('/')}", **settings)
    result = cli("status", "--fail-if-incomplete")
    assert (result.status, (fault or "complete") in result.out) == (bool(fault), True)


@pytest.mark.parametrize("queue", ["JOBDIR", "scrapy-redis"])
def test_the_manuals_recipe_crawls_just_the_skips_again(
    site, cli, nightly, queue, request, tmp_path
):
    manual = (ROOT / "docs/operating.md").read_text()
    recipe = re.search(r"```python\n([^`]*class ShopSpider.*?)```", manual, re.DOTALL)[1]
    down = site(503)
    links = "".join(f'<a href="{url}">a</a>' for url in down.urls(3))
    web = site(RULES, page=reply(200, links, HTML))
    code = f"""{recipe}
    start_urls = ["{web.url()}"]

    def parse(self, response):
        if response.url in self.start_urls:
            yield from response.follow_all(css="a")

    parse_product = parse
"""
    settings = {"JOBDIR": "job"}
    if queue == "scrapy-redis":
        settings = fleet_on(request.getfixturevalue("redis_server"))
        del settings["RFC9309_STORE"]
    nightly(code=code, **settings)
    listing = re.search(r"scrapy-rfc9309 (skipped .*) > again.txt", manual)[1]
    (tmp_path / "again.txt").write_text(cli(*listing.split()).out)
    down.robots = RULES
    nightly("again=again.txt", code=code, **settings)
    assert (sorted(down.pages), len(web.pages)) == (["/page0", "/page1", "/page2"], 1)
    assert cli("status", "--fail-if-incomplete").status == 0


def test_a_skip_after_a_redirect_is_found_under_the_first_url(site, cli, nightly):
    web = site(RULES, {"/a": redirect("/b"), "/b": redirect("/private")})
    nightly(f"url={web.url('/a')}")
    for path in ("/a", "/private"):
        [skip] = cli("why", web.url(path), "--json").json["skips"]
        assert (skip["url"], skip["requested_url"]) == (web.url("/private"), web.url("/a"))


def test_the_fetched_file_has_each_pages_own_status_referer_and_run(site, cli, nightly, tmp_path):
    web = site(RULES, {"/": reply(200, '<a href="/gone">a</a>', HTML), "/gone": 404})
    nightly(f"url={web.url('/')}", RFC9309_FETCHED_FILE="f.jsonl")
    rows = map(json.loads, (tmp_path / "f.jsonl").read_text().splitlines())
    [worker] = latest(cli)["workers"]
    assert [(row["page_status"], row["referer"], row["run"]) for row in rows] == [
        (200, None, worker["run"]),
        (404, web.url("/"), worker["run"]),
    ]

    nightly(f"url={web.url('/')}", RFC9309_FETCHED_FILE="f.csv")
    header = (tmp_path / "f.csv").read_text().splitlines()[0].split(",")
    (tmp_path / "f.csv").write_text(",".join(header[: header.index("refusal_line") + 1]) + "\n")
    nightly(f"url={web.url('/')}", RFC9309_FETCHED_FILE="f.csv")
    assert [len(row) for row in csv.reader((tmp_path / "f.csv").read_text().splitlines())] == [
        22
    ] * 3


@pytest.mark.parametrize("name", ["f.jsonl", "f.csv"])
def test_why_tells_when_a_page_went_out_as_whom_and_through_which_proxy(site, cli, nightly, name):
    proxy = site(RULES)
    code = SHOP.replace("self.url)", f'self.url, meta={{"proxy": "{proxy.origin}"}})')
    code = code.replace("//127", "//jo:secret@127")
    agents = {"ROBOTSTXT_USER_AGENT": "quillbot", "USER_AGENT": "Mozilla/5.0 (quill)"}
    nightly(f"url={proxy.url('/a')}", code=code, RFC9309_FETCHED_FILE=name, **agents)
    why = partial(cli, "why", "-s", f"RFC9309_FETCHED_FILE={name}", proxy.url("/a"))
    sent, never = (one["last_request"] for one in why(proxy.url("/b"), "--json").json)
    assert (sent["user_agent"], never) == (proxy.page_hits[0].headers["User-Agent"], None)
    assert 'as "Mozilla/5.0 (quill)", through 127.0.0.1: HTTP 200' in why().out


def test_a_failed_page_is_explained_and_crawled_again_by_the_manuals_recipe(
    site, cli, nightly, tmp_path
):
    manual = (ROOT / "docs/operating.md").read_text()
    code = re.search(r"```python\n([^`]*class ShopSpider.*?)```", manual, re.DOTALL)[1]
    links = '<a href="/bad">a</a><a href="/ok">a</a><a href="/private">a</a>'
    web = site(RULES, {"/": reply(200, links, HTML), "/bad": 500})
    nightly(f"url={web.url('/')}", RFC9309_MAX_BACKOFF=0)
    why = cli("why", web.url("/bad"))
    assert why.status == 1
    for fact in ("Failed", f"Found on {web.url('/')}", "Tries    3", "the site answered HTTP 500"):
        assert fact in why.out
    assert "1  Failed: the site answered HTTP 500" in cli("skipped", "--cause", "failed").out
    assert cli("skipped", "--urls").out.split() == [web.url("/private")]
    assert cli("status", "--fail-if-incomplete").status == 1

    listing = re.search(r"scrapy-rfc9309 (skipped .*) > again.txt", manual)[1]
    (tmp_path / "again.txt").write_text(cli(*listing.split()).out)
    del web.routes["/bad"], web.hits[:]
    nightly("again=again.txt", code=code + "\n    def parse_product(self, response): pass\n")
    assert (web.pages, cli("status", "--fail-if-incomplete").status) == (["/bad"], 0)


def test_every_worker_obeys_a_hold_a_delay_and_a_block(site, tmp_path, store_url):
    web, cli = site(RULES + "Crawl-delay: 0.05\n"), commands_on(tmp_path, store_url)
    cli("site", "hold", web.origin, "--for", "1h")
    exempt = {"RFC9309_SITES": {"127.0.0.1": {"obey": False}}}
    workers = [
        Worker(tmp_path, name, web.urls(100, f"/{name}"), RFC9309_STORE=store_url, **more)
        for name, more in (("a", {}), ("b", exempt))
    ]
    try:
        wait_until(lambda: latest(cli).get("waiting") == 200)
        assert (latest(cli)["origins"][0]["reason"], web.hits) == ("held", [])
        cli("site", "delay", "127.0.0.1", "0.4")
        cli("site", "clear", web.origin)
        wait_until(lambda: len(web.pages) >= 5)
        cli("site", "block", web.origin, "--note", "ticket 7")
        blocked_at = time.time()
        ends = [worker.finish().events(kind) for worker in workers for kind in ("page", "failure")]
    finally:
        for worker in workers:
            worker.process.kill()
    assert min(web.gaps) > 0.3
    assert web.hits[-1].at < blocked_at + 2
    assert (sum(map(len, ends)), len(ends[0]) + len(ends[2])) == (200, len(web.pages))
    [row] = cli("report", "--outcome", "blocked", "--json").json["origins"]
    assert (row["requests"], row["site_note"]) == (len(web.pages), "ticket 7")


def test_a_store_that_fails_and_comes_back_empty_lifts_no_rule(site, tmp_path, redis_server):
    web, cli = site(RULES), commands_on(tmp_path, redis_server.url)
    cli("site", "hold", web.origin, "--for", "1h")
    worker = Worker(tmp_path, "a", web.urls(3), RFC9309_STORE=redis_server.url)
    try:
        wait_until(lambda: latest(cli).get("waiting") == 3)
        redis_server.stop()
        wait_until(lambda: "store failed" in worker.log)
        redis_server.start()
        wait_until(lambda: "held until" in cli("site", "list").out)
        assert web.hits == []
        cli("site", "hold", web.origin, "--for", "1s")
        assert len(worker.finish().events("page")) == 3
    finally:
        worker.process.kill()


@pytest.mark.parametrize("status", [403, 429])
def test_a_site_shows_as_refusing_until_a_later_run_is_served(site, cli, nightly, status):
    links = "".join(f'<a href="/a{n}">a</a>' for n in range(14))
    web = site(RULES, page=status)
    hub = site(RULES, page=reply(200, links.replace('="/', f'="{web.origin}/'), HTML))
    nightly(f"url={hub.url()}", RFC9309_MAX_BACKOFF=0.1, RFC9309_HOLD_TIMEOUT=1)
    assert f"Its pages have answered HTTP {status}" in cli("report").out
    assert f"14  {web.origin}  HTTP {status}" in cli("status").out
    web.page = reply(200, "", HTML)
    nightly(f"url={hub.url()}")
    assert "refusing" not in cli("report").out
    assert cli("status", "--fail-if-incomplete").status == 0
