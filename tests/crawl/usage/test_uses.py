"""Obeying what sites say about the use of their pages, judged by what was received and exported."""

import gzip
import json
import time
from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.http import HtmlResponse, TextResponse, XmlResponse
from scrapy.spiders import SitemapSpider

from scrapy_rfc9309 import UsageRefused, decision_of, permissions_of
from scrapy_rfc9309.stores import open_store
from tests.support.crawls import RULES, Recorder, crawl, messages, until
from tests.support.web import hang, in_turn, redirect, reply

TDMREP = "/.well-known/tdmrep.json"
RESERVED = json.dumps(
    [{"location": "/no", "tdm-reservation": 1, "tdm-policy": "https://t.example/"}]
)
FEED = {"FEEDS": {"items.jsonl": {"format": "jsonlines", "store_empty": True}}}
NONE = '<meta name="robots" content="none"/>'
STRICT = {"RFC9309_PURPOSE": "search", "RFC9309_OBEY_NOFOLLOW": True, **FEED}
TRAINING = {"RFC9309_PURPOSE": "ai-train", **FEED}


class Collector(Recorder):
    def parse(self, response):
        self.responses.append(response)
        yield {"path": "/" + response.url.split("/", 3)[3]}
        yield from response.follow_all(css="a")


def page(head="", headers=None, status=200):
    html = f'<html><head>{head}</head><body><a href="/linked">link</a></body></html>'
    return reply(status, html, {"Content-Type": "text/html", **(headers or {})})


def exported():
    return sorted(json.loads(line)["path"] for line in Path("items.jsonl").read_text().splitlines())


def visited(web):
    return sorted(set(web.pages) - {TDMREP})


@pytest.mark.parametrize(
    ("purpose", "line", "tdmrep"),
    [
        ("ai-train", "Content-Usage: /no train-ai=n", 404),
        ("search", "Content-Usage: /no search=n", 404),
        (["search", "ai-input"], "Content-Signal: /no ai-input=no", 404),
        ("search", "Content-Signal: /no use=immediate", 404),
        ("ai-train", "User-agent: __usage_ai-training\nDisallow: /no", 404),
        ("ai-train", "", RESERVED),
    ],
)
@ensureDeferred
async def test_a_url_that_is_refused_beforehand_is_not_fetched(
    site, store_url, purpose, line, tdmrep
):
    web = site(RULES + line, {TDMREP: tdmrep}, page=page())
    plan = [web.url("/no"), web.url("/yes")]
    spider = await crawl(plan, Collector, RFC9309_PURPOSE=purpose, RFC9309_STORE=store_url, **FEED)
    assert visited(web) == exported() == ["/linked", "/yes"]
    assert web.pages.count(TDMREP) == (purpose == "ai-train")
    assert (spider.errors, spider.stats["robotstxt/usage/refused"]) == ([UsageRefused], 1)
    [skip] = open_store(store_url).skips()
    assert (skip.cause, skip.decision.refusal.line) == (
        "usage",
        3 + line.count("\n") if line else None,
    )


@pytest.mark.parametrize(
    ("purpose", "refusing"),
    [
        ("search", page('<meta name="robots" content="noindex">')),
        ("search", page('<META NAME="QuillBot" CONTENT="unavailable_after: 2020-01-01">')),
        ("search", page(headers={"X-Robots-Tag": "quillbot: noindex"})),
        ("ai-train", page('<meta name="robots" content="noai">')),
        ("ai-train", page('<meta name="tdm-reservation" content="1">')),
        ("ai-train", page(headers={"tdm-reservation": "1"})),
        ("ai-train", page(headers={"Content-Usage": "train-ai=n"})),
        ("search", page('<body><a href="/linked">link</a></body></html><html>' + NONE)),
        ("search", page(NONE, {"Content-Type": "application/xml"})),
        ("ai-input", page('<meta name="robots" content="max-snippet:0">')),
        ("ai-input", page(headers={"Content-Signal": "ai-input=no"})),
    ],
)
@ensureDeferred
async def test_a_refusing_page_loses_its_items_and_keeps_its_links(site, caplog, purpose, refusing):
    web = site(RULES, {"/no": refusing, TDMREP: 404}, page=page())
    spider = await crawl([web.url("/no")], Collector, RFC9309_PURPOSE=purpose, **FEED)
    assert (visited(web), exported()) == (["/linked", "/no"], ["/linked"])
    assert [(cause, d.url) for cause, d in spider.skips] == [("usage_fetched", web.url("/no"))]
    assert spider.stats["robotstxt/usage/items_dropped"] == 1
    assert any(text.startswith("Fetched but not used") for text in messages(caplog, "INFO"))


@ensureDeferred
async def test_a_media_pipeline_does_not_store_a_refusing_file(site, tmp_path):
    image = {"Content-Type": "image/png"}
    routes = {"/no.png": reply(200, "no", {**image, "X-Robots-Tag": "noimageai"}), TDMREP: 404}
    web = site(RULES, routes, page=reply(200, "yes", image))
    await crawl(
        [{"file_urls": [web.url("/no.png"), web.url("/yes.png")]}],
        ITEM_PIPELINES={"scrapy.pipelines.files.FilesPipeline": 1},
        FILES_STORE=str(tmp_path / "files"),
        RFC9309_PURPOSE="ai-train",
    )
    assert [file.read_text() for file in (tmp_path / "files/full").iterdir()] == ["yes"]


@pytest.mark.parametrize("obey", [True, False])
@ensureDeferred
async def test_nofollow_drops_a_pages_requests_if_asked(site, store_url, obey):
    web = site(RULES, {"/start": page('<meta name="robots" content="none">')}, page=page())
    settings = {"RFC9309_OBEY_NOFOLLOW": obey, "RFC9309_STORE": store_url, **FEED}
    await crawl([web.url("/start")], Collector, **settings)
    assert visited(web) == exported() == (["/start"] if obey else ["/linked", "/start"])
    skips = [(s.cause, s.decision.url, s.referer) for s in open_store(store_url).skips()]
    assert skips == [("nofollow", web.url("/linked"), web.url("/start"))] * obey


@pytest.mark.parametrize(
    "answer",
    [503, reply(429, headers={"Retry-After": 600}), hang, "[" * 100_000, "x" * 2_000_000],
    ids=["503", "429", "hanging", "deep", "huge"],
)
@ensureDeferred
async def test_a_tdmrep_file_that_fails_stops_nothing(site, answer):
    web = site(RULES, {TDMREP: answer}, page=page())
    spider = await crawl(web.urls(20), Collector, RFC9309_FETCH_TIMEOUT=3, **TRAINING)
    assert (len(exported()), web.pages.count(TDMREP), spider.skips) == (21, 1, [])
    counted = ("robotstxt/usage/tdmrep_failed", "robotstxt/usage/ignored/tdmrep_json")
    assert any(map(spider.stats.get, counted))


@ensureDeferred
async def test_a_tdmrep_file_on_a_stopped_origin_keeps_no_page_waiting(site):
    down = site(503)
    web = site(RULES, {TDMREP: redirect(down.url(TDMREP))}, page=page())
    spider = await crawl([web.url("/linked")], Collector, RFC9309_HOLD_TIMEOUT=900, **TRAINING)
    assert (exported(), down.pages, spider.skips) == (["/linked"], [], [])
    assert spider.stats["robotstxt/usage/tdmrep_failed"] == 1


@ensureDeferred
async def test_a_tdmrep_file_that_refuses_expires_too(site):
    web = site(RULES, {TDMREP: in_turn(RESERVED, "[]")})
    refused_at = []

    class Noting(Recorder):
        def failed(self, failure):
            refused_at.append(time.monotonic())

    async def plan():
        yield web.url("/no/1")
        await until(lambda: refused_at and time.monotonic() > refused_at[0] + 2)
        yield web.url("/no/2")

    await crawl(plan, Noting, RFC9309_TTL=2, **TRAINING)
    assert web.pages == [TDMREP, TDMREP, "/no/2"]


@ensureDeferred
async def test_the_tdmrep_file_keeps_to_the_pace_and_to_robots_txt(site, sqlite_url):
    paced = site("User-agent: *\nCrawl-delay: 0.4", {TDMREP: reply(200, "[]", delay=0.5)})
    closed = site("User-agent: *\nDisallow: /.well-known/")
    spider = await crawl([*paced.urls(2), closed.url()], RFC9309_STORE=sqlite_url, **TRAINING)
    assert (paced.pages[0], len(paced.pages), closed.pages) == (TDMREP, 3, ["/page"])
    assert paced.gaps[0] >= 0.9
    assert paced.gaps[1] >= 0.4
    assert spider.skips == []


@ensureDeferred
async def test_a_malformed_header_says_nothing_and_is_counted(site):
    web = site(RULES, {TDMREP: 404}, page=page(headers={"Content-Usage": "train-ai=y,,("}))
    spider = await crawl([web.url("/linked")], Collector, **TRAINING)
    assert exported() == ["/linked"]
    assert spider.stats["robotstxt/usage/ignored/content_usage_header"] == 1


@ensureDeferred
async def test_permissions_of_answers_without_a_purpose_and_nothing_is_enforced(site):
    web = site(
        RULES + "Content-Signal: ai-train=no, search=yes",
        page=page('<meta name="robots" content="noindex">'),
    )
    plan = [web.url("/linked"), Request(web.url("/free"), meta={"dont_obey_robotstxt": True})]
    spider = await crawl(plan, Collector, **FEED)
    assert sorted(web.pages) == exported() == ["/free", "/linked"]
    free, checked = map(permissions_of, sorted(spider.responses, key=lambda r: r.url))
    assert (checked.ai_train.allowed, checked.ai_train.line, checked.ai_input) == (False, 3, None)
    assert (bool(checked.search), bool(checked.index)) == (True, False)
    assert (free.ai_train, free.index.allowed) == (None, False)


def refusing_everywhere(site):
    routes = {TDMREP: RESERVED, "/tagged": page('<meta name="robots" content="noai, nofollow">')}
    web = site(RULES + "Content-Usage: /line train-ai=n", routes, page="no links")
    return web, [web.url(path) for path in ("/no", "/line", "/tagged")]


@ensureDeferred
async def test_a_dry_run_only_records(site, sqlite_url):
    web, plan = refusing_everywhere(site)
    settings = {"RFC9309_STORE": sqlite_url, "RFC9309_FETCHED_FILE": "fetched.jsonl", **TRAINING}
    spider = await crawl(
        plan, Collector, RFC9309_DRY_RUN=True, RFC9309_OBEY_NOFOLLOW=True, **settings
    )
    assert visited(web) == exported() == ["/line", "/linked", "/no", "/tagged"]
    records = list(open_store(sqlite_url).skips())
    assert [(r.cause, r.decision.refusal.allowed) for r in records] == [("dry_run", False)] * 4
    counts = [
        spider.stats[f"robotstxt/dry_run/{kind}"] for kind in ("usage", "usage_fetched", "nofollow")
    ]
    assert counts == [2, 1, 1]
    rows = map(json.loads, Path("fetched.jsonl").read_text().splitlines())
    assert {row["url"] for row in rows if row["refusal_text"]} == set(plan[:2])


@ensureDeferred
async def test_a_site_that_is_exempt_is_exempt_from_its_statements_too(site):
    web, plan = refusing_everywhere(site)
    sites = {web.origin: {"obey": False}}
    await crawl(plan, Collector, RFC9309_SITES=sites, RFC9309_OBEY_NOFOLLOW=True, **TRAINING)
    assert sorted(web.pages) == exported() == ["/line", "/linked", "/no", "/tagged"]


@pytest.mark.parametrize(
    "settings",
    [
        {"RFC9309_PURPOSE": "training"},
        {
            "RFC9309_PURPOSE": "search",
            "ADDONS": {},
            "DOWNLOADER_MIDDLEWARES": {"scrapy_rfc9309.RobotsTxtMiddleware": 100},
        },
    ],
    ids=["unknown", "without the spider middleware"],
)
@ensureDeferred
async def test_a_purpose_that_would_not_be_kept_stops_the_start(settings):
    with pytest.raises(ValueError, match=r"^RFC9309_PURPOSE "):
        await crawl([], **settings)


@ensureDeferred
async def test_an_error_page_may_be_tried_again_and_is_recorded_if_it_costs_an_item(site):
    class Retrying(Collector):
        def failed(self, failure):
            if failure.value.response.status == 403:
                yield get_retry_request(failure.request, spider=self)
            else:
                yield {"path": "an error page"}

    routes = {"/busy": in_turn(page(NONE, status=403), "no links"), "/gone": page(NONE, status=404)}
    web = site(RULES, routes)
    spider = await crawl(map(web.url, routes), Retrying, **STRICT)
    assert exported() == ["/busy"]
    assert [(cause, d.url) for cause, d in spider.skips] == [("usage_fetched", web.url("/gone"))]


class SwapsTheRequest:
    def process_response(self, request, response):
        return response.replace(request=request.copy())


class AnswersItself:
    def process_request(self, request):
        return HtmlResponse(request.url, body=NONE.encode()) if "/no" in request.url else None


@pytest.mark.parametrize("position", [50, 500], ids=["outside ours", "inside ours"])
@pytest.mark.parametrize("middleware", [SwapsTheRequest, AnswersItself])
@ensureDeferred
async def test_a_response_that_a_middleware_made_is_obeyed_too(site, middleware, position):
    web = site(RULES, page=page(NONE))
    middlewares = {middleware: position}
    spider = await crawl([web.url("/no")], Collector, DOWNLOADER_MIDDLEWARES=middlewares, **STRICT)
    assert (exported(), spider.skips[0][0]) == ([], "usage_fetched")
    assert "/linked" not in web.pages
    assert position == 50 or decision_of(spider.responses[0]).allowed


@pytest.mark.parametrize("dry_run", [False, True])
@ensureDeferred
async def test_nofollow_records_only_the_links_that_it_costs(site, sqlite_url, dry_run):
    class OnOneHost(Collector):
        allowed_domains = ("127.0.0.1",)

    def linking(*links):
        return "".join(f'<a href="{link}">link</a>' for link in links)

    offsite = site().url().replace("127.0.0.1", "localhost")
    menu = page(NONE + linking("/", "/a#top", "/b", "/private", offsite))
    home = reply(200, linking("/a", "/b", "/private"), {"Content-Type": "text/html"})
    web = site(RULES, {"/": home, "/a": menu, "/b": menu}, page=page())
    settings = {"RFC9309_STORE": sqlite_url, "RFC9309_DRY_RUN": dry_run, **STRICT}
    spider = await crawl([web.url("/")], OnOneHost, **settings)
    records = {
        s.decision.url: (s.cause, s.dry_run_cause, s.dropped_anyway)
        for s in open_store(sqlite_url).skips()
    }
    causes = ["usage_fetched", "usage_fetched", "nofollow", "disallowed"]
    causes = [("dry_run", c, c == "disallowed") if dry_run else (c, None, False) for c in causes]
    paths = ["/a", "/b", "/linked", "/private"]
    assert records == dict(zip(map(web.url, paths), causes, strict=True))
    assert spider.stats["robotstxt/dry_run/nofollow" if dry_run else "robotstxt/nofollow"] == 1


@ensureDeferred
async def test_a_dry_run_counts_a_link_that_is_not_followed_once(site, sqlite_url):
    down = site(reply(503), page="The end")
    links = f'<a href="/refusing">a</a> <a href="{down.url()}">b</a>'
    routes = {"/": page(f'<meta name="robots" content="nofollow">{links}')}
    refusing = reply(200, '<meta name="robots" content="noindex">', {"Content-Type": "text/html"})
    web = site(RULES, {**routes, "/refusing": refusing}, page="The end")
    settings = {"RFC9309_STORE": sqlite_url, "RFC9309_DRY_RUN": True, **STRICT}
    spider = await crawl([web.url("/")], Collector, **settings)
    records = {s.decision.url: s.dry_run_cause for s in open_store(sqlite_url).skips()}
    urls = [web.url("/refusing"), web.url("/linked"), down.url()]
    assert records == dict.fromkeys(urls, "nofollow")
    counted = {name: count for name, count in spider.stats.items() if "/dry_run/" in name}
    assert counted == {"robotstxt/dry_run/nofollow": 3}


@ensureDeferred
async def test_a_sitemap_that_says_noindex_is_followed_and_is_no_loss(site):
    web = site(RULES, {"/no": page(NONE)}, page=page())
    listed = "".join(f"<url><loc>{web.url(path)}</loc></url>" for path in ("/no", "/linked"))
    headers = {"Content-Type": "text/xml", "X-Robots-Tag": "noindex, follow"}
    web.routes["/sitemap.xml"] = reply(200, f"<urlset>{listed}</urlset>", headers)

    class Mapped(Collector, SitemapSpider):
        sitemap_urls = (web.url("/sitemap.xml"),)
        start = SitemapSpider.start

    spider = await crawl([], Mapped, **STRICT)
    assert exported() == ["/linked"]
    assert [(cause, d.url) for cause, d in spider.skips] == [("usage_fetched", web.url("/no"))]


@pytest.mark.parametrize(
    ("statements", "settings"),
    [
        ("Content-Signal: search=no\nContent-Signal: /open search=yes", STRICT),
        ("User-agent: __usage_ai-training\nDisallow: /\nAllow: /open", TRAINING),
        ("", STRICT),
    ],
    ids=["signal", "training", "headers alone"],
)
@ensureDeferred
async def test_what_is_said_of_robots_txt_and_sitemaps_costs_no_page(site, statements, settings):
    web = site(RULES, {TDMREP: 404}, page="no links")

    def listing(root, entry, *paths):
        entries = "".join(f"<{entry}><loc>{web.url(path)}</loc></{entry}>" for path in paths)
        return f"<{root}>{entries}</{root}>".encode()

    inner = "/sitemaps/1.xml.gz"
    for path, media_type, body in [
        ("/robots.txt", "text/plain", f"{RULES}{statements}\nSitemap: {web.url('/index?a=1')}"),
        ("/index?a=1", "text/xml", listing("sitemapindex", "sitemap", inner)),
        (inner, "application/gzip", gzip.compress(listing("urlset", "url", "/open", "/shut"))),
    ]:
        headers = {"Content-Type": media_type, "X-Robots-Tag": "none, noai"}
        web.routes[path] = reply(200, body, headers)
    web.routes["/open"] = web.routes["/shut"] = reply(200, "page", {"Content-Type": "text/html"})

    class Mapped(Collector, SitemapSpider):
        sitemap_urls = (web.url("/robots.txt"),)
        start = SitemapSpider.start

    spider = await crawl([], Mapped, **settings)
    assert exported() == (["/open"] if statements else ["/open", "/shut"])
    assert [d.url for _, d in spider.skips] == ([web.url("/shut")] if statements else [])


@pytest.mark.parametrize("path", ["/", "/feed.xml", "/sitemap.html", "/a?to=sitemap.xml"])
@ensureDeferred
async def test_a_page_does_not_pass_for_a_sitemap(site, path):
    web = site(RULES + "Content-Signal: search=no\nSitemap: /")
    spider = await crawl([web.url(path)], **STRICT)
    assert (web.pages, spider.errors) == ([], [UsageRefused])


XHTML = f'<?xml version="1.0"?><!-- <a> --><html xmlns="http://www.w3.org/1999/xhtml">{NONE}</html>'


@pytest.mark.parametrize(
    ("kind", "headers", "body", "refuses"),
    [
        (XmlResponse, {"Content-Type": "application/xml"}, XHTML.encode(), True),
        (XmlResponse, {"Content-Type": "text/xml"}, XHTML.encode("utf-16"), True),
        (XmlResponse, {}, f"<feed><html>{NONE}</html></feed>".encode(), False),
        (TextResponse, {}, f"<html lang=en>{NONE}".encode(), True),
        (TextResponse, {"Content-Type": "text/plain"}, XHTML.encode(), False),
    ],
    ids=["xhtml", "utf-16", "feed", "no type", "plain text"],
)
def test_tags_count_in_what_a_browser_shows_as_a_page(kind, headers, body, refuses):
    response = kind("https://site.example/a", headers=headers, body=body)
    assert (permissions_of(response).index is not None) == refuses


@pytest.mark.parametrize("kind", ["generator", "function"])
@ensureDeferred
async def test_a_callback_that_strips_the_page_does_not_hide_its_tags(site, kind):
    def stripping(response):
        response.css("meta").drop()
        yield {"path": response.url}

    web = site(RULES, {TDMREP: 404}, page=page('<meta name="robots" content="noai">'))
    callback = stripping if kind == "generator" else lambda response: list(stripping(response))
    await crawl([Request(web.url(), callback)], **TRAINING)
    assert (visited(web), exported()) == (["/page"], [])
