import gzip
import time
import tracemalloc
import zlib
from email.utils import formatdate

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request

from scrapy_rfc9309 import RobotsDisallowed, RobotsUnreachable
from scrapy_rfc9309.stores import open_store
from tests.support.crawls import RULES, crawl, seed, until
from tests.support.web import free_port, hang, redirect, reply, reset

ZIPPED = gzip.compress(RULES.encode())
GZIP = {"Content-Encoding": "gzip"}
PAST_LIMIT = RULES + "#" * 512_000 + "\nDisallow: /open\n"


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


@pytest.mark.parametrize("bomb", [False, True])
@ensureDeferred
async def test_an_endless_body_or_a_gzip_bomb_costs_little_memory(site, bomb):
    web = site(reply(200, gzip.compress(RULES.encode() + bytes(10**8)), GZIP) if bomb else endless)
    await crawl([])  # so that imports are not counted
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
        cut_short(404),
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
        *((reply(status), status) for status in (407, 429, 500, 502, 503, 599)),
        (cut_short(200), 200),
        (reply(200, "not gzip", GZIP), 200),
        (reply(200, ZIPPED[:-12], GZIP), 200),
        (reply(200, "?", {"Content-Encoding": "br"}), 200),
        (reset, None),
        (hang, None),
    ],
)
@ensureDeferred
async def test_an_unreachable_file_stops_the_origin(site, answer, status):
    web = site(answer)
    spider = await visit(web, RFC9309_FETCH_TIMEOUT=0.5)
    assert [hit.path for hit in web.hits] == ["/robots.txt"]
    assert spider.errors == [RobotsUnreachable] * 2
    decision = spider.decisions[0]
    assert (decision.basis, decision.outcome, decision.status) == ("stopped", "unreachable", status)
    assert "twisted.python.failure" not in str(decision.error)
    assert decision.verdict is None
    assert not decision.allowed


@ensureDeferred
async def test_dns_tls_and_connection_failures_stop_the_origin(site):
    urls = [
        f"http://{('a' * 60 + '.') * 5}invalid/",  # too long for any resolver to send
        site().url().replace("http:", "https:"),
        f"http://127.0.0.1:{free_port()}/",
    ]
    spider = await crawl(urls, RFC9309_HOLD_TIMEOUT=0, RFC9309_FETCH_TIMEOUT=2)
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
    assert not {"Authorization", "Cookie"} & set(other.fetches[0].headers)


@ensureDeferred
async def test_the_fetch_uses_the_pages_proxy_and_its_credentials_also_after_a_redirect(site):
    proxy = site(RULES, {"http://a.example/page": redirect("http://b.example/page")})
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

    await crawl(plan, DOWNLOAD_DELAY=0.5, RFC9309_TTL=0.2)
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
    [(reply(200, RULES, {"Cache-Control": "public, s-maxage=5, Max-Age=900"}), 900), (403, 600)],
)
@ensureDeferred
async def test_max_age_or_a_ban_brings_the_next_fetch_forward(site, sqlite_url, answer, max_age):
    web = site(answer)
    seed(sqlite_url, web.origin, (90_000, RULES))
    await visit(web, RFC9309_STORE=sqlite_url)
    assert open_store(sqlite_url).record(web.origin, "quillbot").last_good.max_age == max_age
