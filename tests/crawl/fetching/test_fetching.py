"""The fetch of robots.txt, on each of Scrapy's download handlers."""

import gzip
import inspect
import socket
import time
import tracemalloc
import zlib
from email.utils import formatdate

import brotli
import pytest
import scrapy
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.downloadermiddlewares import httpauth

from scrapy_rfc9309 import RobotsDisallowed, RobotsUnreachable
from scrapy_rfc9309.crawl.fetching.codings import zstd
from scrapy_rfc9309.crawl.plugins.aiohttp import WireSpelling
from scrapy_rfc9309.stores import open_store
from tests.support.answers import (
    as_browser_shows,
    behind_cookie,
    behind_login,
    raw_deflate,
    refresh,
)
from tests.support.crawls import RULES, SETTINGS, Recorder, crawl, fetch_once, seed, until
from tests.support.handlers import HANDLERS, Http2Site
from tests.support.web import Site, free_port, hang, in_turn, redirect, reply, reset

ZIPPED = gzip.compress(RULES.encode())
NO_SUCH_HOST = "nowhere.invalid"
GZIP = {"Content-Encoding": "gzip"}
PAST_LIMIT = RULES + "#" * 512_000 + "\nDisallow: /open\n"


@pytest.fixture(
    autouse=True,
    params=[HANDLERS[0], *(pytest.param(other, marks=pytest.mark.slow) for other in HANDLERS[1:])],
    ids=lambda handler: handler.name,
)
def handler(request, monkeypatch):
    for name, value in request.param.settings.items():
        monkeypatch.setitem(SETTINGS, name, value)
    return request.param


@pytest.fixture
def site(site, handler):
    return lambda *args, kind=handler.site, **kwargs: site(*args, kind=kind, **kwargs)


@pytest.fixture(autouse=True)
def _no_name_server(monkeypatch):
    """Says what a name server would of NO_SUCH_HOST, so that none is asked."""

    def knowing(look_up):
        def answer(host, *args, **kwargs):
            if host in (NO_SUCH_HOST, NO_SUCH_HOST.encode()):
                raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
            return look_up(host, *args, **kwargs)

        return answer

    for name in ("getaddrinfo", "gethostbyname"):
        monkeypatch.setattr(socket, name, knowing(getattr(socket, name)))


def needs_word_of_failed_connections(handler):
    if handler.name == "http2" and scrapy.version_info < (2, 20):
        pytest.skip("this handler reports no failed connection, so our deadline ends the fetch")


def coded(body, coding):
    return reply(200, body, {"Content-Encoding": coding})


def broken_off(handler):
    return handler.reset_stream() if isinstance(handler.server, Http2Site) else reset(handler)


def shut_down(handler):
    handler.close_connection = True
    if isinstance(handler.server, Http2Site):
        handler.go_away()


def drip(handler):
    handler.send_response(200)
    handler.end_headers()
    while not handler.server.closed.wait(0.05):
        handler.wfile.write(b"#")


def cut_short(status):
    def answer(handler):
        reply(status, "User-agent: *\n", {"Content-Length": 500})(handler)
        handler.close_connection = True

    return answer


def endless(handler):
    handler.send_response(200)
    handler.end_headers()
    handler.wfile.write(RULES.encode())
    for _ in range(2000):
        handler.wfile.write(b"# more\n" * 10_000)
    hang(handler)


async def visit(web, **settings):
    plan = [web.url("/open"), web.url("/private")]
    return await crawl(plan, RFC9309_HOLD_TIMEOUT=0, **settings)


@pytest.mark.parametrize(
    "answer",
    [
        reply(200, RULES),
        reply(203, RULES),
        reply(200, RULES.encode("utf-16")),
        reply(200, ZIPPED, GZIP),
        reply(200, ZIPPED + b"\n<!-- cached -->", GZIP),
        reply(200, gzip.compress(RULES[:9].encode()) + gzip.compress(RULES[9:].encode()), GZIP),
        reply(200, zlib.compress(RULES.encode()), {"Content-Encoding": "Deflate"}),
        coded(raw_deflate(RULES), "deflate"),
        coded(brotli.compress(RULES.encode()), "br"),
        coded(zstd.compress(RULES.encode()), "zstd"),
        coded(brotli.compress(ZIPPED), "gzip, br"),
        coded(RULES, "binary"),
        coded(ZIPPED, "UTF-8, gzip"),
        reply(200, as_browser_shows(RULES)),
        reply(200, as_browser_shows(PAST_LIMIT)),
        behind_cookie(RULES),
        in_turn(refresh("/robots.txt?plain=/robots.txt"), RULES),
        reply(200, PAST_LIMIT),
        reply(200, gzip.compress(PAST_LIMIT.encode() * 2, 0), GZIP),
        reply(
            200,
            f'<meta http-equiv="refresh" content="0;url=/x">\n{RULES}',
            {"Content-Type": "text/html"},
        ),
    ],
)
@ensureDeferred
async def test_a_2xx_is_obeyed_up_to_the_size_limit(site, answer):
    web = site(answer)
    spider = await visit(web, DOWNLOAD_MAXSIZE=10)
    assert web.pages == ["/open"]
    assert spider.errors == [RobotsDisallowed]


@pytest.mark.parametrize(
    ("coding", "compress"),
    [
        (None, None),
        ("gzip", gzip.compress),
        ("br", lambda data: brotli.compress(data, quality=1)),
        ("zstd", zstd.compress),
    ],
)
@ensureDeferred
async def test_an_endless_body_or_a_bomb_costs_little_memory(site, handler, coding, compress):
    if handler.name == "http2" and not coding and scrapy.version_info < (2, 18):
        pytest.skip("this handler cannot stop a download")
    web = site(coded(compress(RULES.encode() + bytes(5 * 10**7)), coding) if coding else endless)
    await visit(site(RULES))  # so that imports are not counted
    tracemalloc.start()
    await visit(web)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert web.pages == ["/open"]
    assert peak < 15 * 10**6


@pytest.mark.parametrize(
    "answer",
    [
        *(reply(status, "User-agent: *\nDisallow: /") for status in (400, 401, 403, 404, 410, 451)),
        reply(204),
        reply(403, "not gzip", GZIP),
        refresh("/robots.txt"),
        reply(302),
        redirect("/robots.txt"),
        redirect("ftp://127.0.0.1/robots.txt"),
        redirect("file:///robots.txt"),
        redirect("http://[broken/robots.txt"),
        redirect("http://127.0.0.1:port/"),
    ],
)
@ensureDeferred
async def test_a_missing_file_allows_everything(site, answer):
    web = site(answer)
    await visit(web)
    assert sorted(web.pages) == ["/open", "/private"]
    assert len(web.fetches) == 1


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        *((reply(status), status) for status in (407, 429, 430, 500, 502, 503, 599)),
        (reply(403, headers={"Retry-After": 60}), 403),
        (reply(200, "not gzip", GZIP), 200),
        (reply(200, ZIPPED[:-12], GZIP), 200),
        (coded("not brotli", "br"), 200),
        (coded(RULES, "compress"), 200),
        (broken_off, None),
    ],
)
@ensureDeferred
async def test_an_unreachable_file_stops_the_origin(site, answer, status):
    web = site(answer)
    spider = await visit(web)
    assert {hit.path for hit in web.hits} == {"/robots.txt"}
    assert spider.errors == [RobotsUnreachable] * 2
    decision = spider.decisions[0]
    assert (decision.basis, decision.outcome, decision.status) == ("stopped", "unreachable", status)
    assert "twisted.python.failure" not in str(decision.error)
    assert decision.verdict is None
    assert not decision.allowed


@pytest.mark.parametrize(
    ("answer", "trouble"),
    [
        (broken_off, "reset"),
        (shut_down, "reset"),
        (cut_short(200), "reset"),
        (hang, "timeout"),
        (drip, "timeout"),
    ],
)
@ensureDeferred
async def test_a_response_that_does_not_come_whole_is_named(site, answer, trouble):
    fetch, _ = await fetch_once(site(answer).url(), timeout=1 if trouble == "timeout" else None)
    assert (fetch.outcome, fetch.trouble) == ("unreachable", trouble)
    assert "AttributeError" not in fetch.error
    assert "twisted.python.failure" not in fetch.error


@ensureDeferred
async def test_the_fetches_of_a_crawl_that_is_short_of_connections_still_work(site):
    sites = [site(RULES) for _ in range(4)]
    await crawl([web.url() for web in sites], CONCURRENT_CONNECTIONS_PER_HANDLER=2)
    assert [web.pages for web in sites] == [["/page"]] * 4


@ensureDeferred
async def test_a_4xx_needs_no_whole_body(site, handler):
    if handler.site is Http2Site:
        pytest.skip("HTTP/2 libraries give no response at all")
    fetch, _ = await fetch_once(site(cut_short(404)).url())
    assert fetch.outcome == "missing"


def not_tls(port_taker):
    return port_taker.url().replace("http:", "https:")


@pytest.mark.parametrize("trouble", ["dns", "refused", "tls"])
@pytest.mark.parametrize("after_redirect", [False, True])
@ensureDeferred
async def test_a_failure_to_connect_is_named_with_its_server(
    site, handler, trouble, after_redirect
):
    needs_word_of_failed_connections(handler)
    url = {
        "dns": f"https://{NO_SUCH_HOST}/",
        "refused": f"https://127.0.0.1:{free_port()}/",
        "tls": not_tls(site(kind=Site)),
    }[trouble]
    fetch, _ = await fetch_once(site(redirect(url)).url() if after_redirect else url)
    assert (fetch.outcome, fetch.trouble) == ("unreachable", trouble), fetch.error
    assert fetch.redirected_to == (url if after_redirect else None)


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("fault", ["dns", "refused", "no tunnel"])
@ensureDeferred
async def test_a_proxys_failure_is_not_the_sites(site, handler, scheme, fault):
    if scheme == "https" and handler.name == "http2":
        pytest.skip("Scrapy's HTTP/2 handler takes no proxy")
    proxy = {
        "dns": f"http://{NO_SUCH_HOST}",
        "refused": f"http://127.0.0.1:{free_port()}",
        "no tunnel": site(502, page=502, kind=Site).origin,
    }[fault]
    fetch, _ = await fetch_once(Request(f"{scheme}://a.example/", meta={"proxy": proxy}))
    assert fetch.outcome == "unreachable"
    assert fetch.trouble == (None if fetch.status == 502 else "proxy"), fetch.error


@ensureDeferred
async def test_a_site_that_refused_the_connection_is_crawled_once_it_listens(site, handler):
    needs_word_of_failed_connections(handler)
    port, sites = free_port(), []
    scheme = site().origin.partition(":")[0]

    class Reviver(Recorder):
        async def start(self):
            yield Request(f"{scheme}://127.0.0.1:{port}/open")
            await until(lambda: self.stats.get("robotstxt/request_count"))
            sites.append(site(RULES, port=port))

    await crawl([], Reviver, RFC9309_RETRY_DELAY=0.2, RFC9309_HOLD_TIMEOUT=30)
    assert sites[0].pages == ["/open"]


@ensureDeferred
async def test_dns_tls_and_connection_failures_stop_the_origin(site):
    urls = [
        f"http://{NO_SUCH_HOST}/",
        not_tls(site(kind=Site)),
        f"http://127.0.0.1:{free_port()}/",
    ]
    spider = await crawl(urls, RFC9309_HOLD_TIMEOUT=0, RFC9309_FETCH_TIMEOUT=1)
    assert spider.errors == [RobotsUnreachable] * 3
    assert all(decision.error for decision in spider.decisions)
    assert sum(n for key, n in spider.stats.items() if "robotstxt/exception_count/" in key) == 3


@pytest.mark.parametrize(("hops", "pages"), [(5, ["/open"]), (6, ["/open", "/private"])])
@ensureDeferred
async def test_five_redirects_are_followed_to_any_host_and_no_more(site, hops, pages):
    chain = [site(RULES)]
    for status in (301, 302, 303, 307, 308, 301)[:hops]:
        chain.append(site(redirect(chain[-1].url("/robots.txt"), status)))
    await visit(chain[-1])
    assert sorted(chain[-1].pages) == pages
    assert len(chain[0].hits) == (hops == 5)


@ensureDeferred
async def test_a_redirected_result_belongs_to_the_first_origin_alone(site):
    other = site(404, {"/rules.txt": RULES})
    first = site(redirect(other.url("/rules.txt")))

    async def plan():
        yield first.url("/private")
        await until(lambda: other.hits)
        yield other.url("/private")

    await crawl(plan)
    assert first.pages == []
    assert [hit.path for hit in other.hits] == ["/rules.txt", "/robots.txt", "/private"]


@ensureDeferred
async def test_no_credentials_follow_a_redirect_to_another_origin(site):
    other = site(RULES)
    web = site(redirect(other.url("/robots.txt").replace("//", "//jo:secret@")))
    await visit(
        web,
        DEFAULT_REQUEST_HEADERS={"Authorization": "Bearer x", "Cookie": "a=b"},
        COOKIES_ENABLED=False,
    )
    assert web.fetches[0].headers["Authorization"] == "Bearer x"
    assert other.fetches[0].headers["Authorization"] is None
    assert other.fetches[0].headers["Cookie"] is None


@pytest.mark.parametrize("way", ["meta", "header"])
@ensureDeferred
async def test_a_pages_login_goes_with_the_fetch_to_its_origin_only(site, way):
    if way == "meta" and "meta" not in inspect.getsource(httpauth):
        pytest.skip("this Scrapy takes no login from meta")
    other = site(RULES)
    web = site(behind_login(redirect(other.url("/robots.txt"))))
    login = {
        "meta": {"meta": {"http_user": "jo", "http_pass": "secret"}},
        "header": {"headers": {"Authorization": "Basic am86c2VjcmV0"}},
    }[way]
    await crawl([Request(web.url(path), **login) for path in ("/private", "/open")])
    assert web.pages == ["/open"]
    assert other.fetches[0].headers["Authorization"] is None


@ensureDeferred
async def test_a_login_in_the_pages_url_goes_with_the_fetch(site):
    _, body = await fetch_once(site(behind_login(RULES)).url().replace("//", "//jo:s%65cret@"))
    assert body == RULES.encode()


@ensureDeferred
async def test_cookies_last_for_one_fetch_and_stay_on_their_host(site):
    other = site(host="127.0.0.2")
    web = site(behind_cookie(redirect(other.url("/robots.txt"))))
    other.robots = reply(302, headers={"Location": web.url("/rules"), "Set-Cookie": "other=1"})
    web.routes["/rules"] = RULES
    await visit(web)
    assert [(hit.path, hit.headers["Cookie"]) for hit in web.hits] == [
        ("/robots.txt", None),
        ("/robots.txt", "seen=1"),
        ("/rules", "seen=1"),
        ("/open", None),
    ]
    assert other.fetches[0].headers["Cookie"] is None


@ensureDeferred
async def test_a_new_cookie_at_every_hop_ends_like_any_other_chain(site):
    web = site(
        in_turn(
            *(reply(302, "", {"Location": "/robots.txt", "Set-Cookie": f"n={n}"}) for n in range(9))
        )
    )
    fetch, _ = await fetch_once(web.url())
    assert (fetch.outcome, len(web.fetches)) == ("missing", 6)


@ensureDeferred
async def test_the_url_that_really_goes_out_must_be_allowed_too(site, handler):
    web = site("User-agent: *\nDisallow: /a=b\nDisallow: /c%3Dd\n")
    spider = await crawl([web.url(path) for path in ("/a%3Db", "/c%3Dd")])
    assert web.pages == ([] if handler.name == "aiohttp" else ["/a%3Db"])
    if handler.name == "aiohttp":
        lines = {d.url: (d.allowed, d.verdict.rule.line) for d in spider.decisions}
        assert lines == {web.url("/a%3Db"): (False, 2), web.url("/c%3Dd"): (False, 3)}


@ensureDeferred
async def test_the_url_on_the_wire_is_known_beforehand(site):
    web = site()
    paths = ["/a%3Db", "/a%2Cb?c=%3A", "/a%2Fb", "/plain"]
    requests = [Request(web.url(path), meta={"dont_obey_robotstxt": True}) for path in paths]
    requests += [
        Request(web.url("/v%3D"), meta={"dont_obey_robotstxt": True, "verbatim_url": True})
    ]
    spider = await crawl(requests)
    spelling = WireSpelling(spider.settings)
    assert {web.url(path) for path in web.pages} == {spelling.of(r) or r.url for r in requests}


@ensureDeferred
async def test_the_fetch_uses_the_pages_proxy_and_its_credentials_also_after_a_redirect(site):
    proxy = site(RULES, {"http://a.example/page": redirect("http://b.example/page")}, kind=Site)
    meta = {"proxy": proxy.origin.replace("//", "//jo:secret@")}
    await crawl([Request("http://a.example/page", meta=meta)])
    assert [hit.path for hit in proxy.hits] == [
        f"http://{host}.example/{path}" for host in "ab" for path in ("robots.txt", "page")
    ]
    assert {hit.headers["Proxy-Authorization"] for hit in proxy.hits} == {"Basic am86c2VjcmV0"}


@ensureDeferred
async def test_a_refresh_does_not_queue_behind_pages(site):
    web = site(RULES)

    async def plan():
        for url in web.urls(6):
            yield url
        await until(lambda: len(web.pages) >= 2)
        yield web.url("/last")

    await crawl(plan, DOWNLOAD_DELAY=0.25, RFC9309_TTL=0.1)
    assert web.fetches[1].at < web.page_hits[4].at


@pytest.mark.parametrize("as_date", [False, True])
@ensureDeferred
async def test_retry_after_is_read_as_seconds_or_a_date(site, sqlite_url, as_date):
    value = formatdate(time.time() + 120, usegmt=True) if as_date else "120"
    web = site(reply(503, headers={"Retry-After": value}))
    await visit(web, RFC9309_STORE=sqlite_url)
    assert (
        60 < open_store(sqlite_url).record(web.origin, "quillbot").last_attempt.retry_after <= 120
    )


@pytest.mark.parametrize(
    ("answer", "max_age"),
    [
        # No Date is sent: it has whole seconds, so it can make a new answer seem a second old.
        (reply(200, RULES, {"Cache-Control": "public, s-maxage=5, Max-Age=900", "Date": []}), 900),
        (403, 600),
    ],
)
@ensureDeferred
async def test_max_age_or_a_ban_brings_the_next_fetch_forward(site, sqlite_url, answer, max_age):
    web = site(answer)
    seed(sqlite_url, web.origin, (90_000, RULES))
    await visit(web, RFC9309_STORE=sqlite_url)
    assert open_store(sqlite_url).record(web.origin, "quillbot").last_good.max_age == max_age
