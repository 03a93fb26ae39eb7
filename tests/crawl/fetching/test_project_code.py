"""The file is what the site sent, and the project's own trouble is not the site's outage."""

import asyncio
import errno
import gzip
import json
import os
from base64 import b64encode
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler
from scrapy.exceptions import CloseSpider, IgnoreRequest, StopDownload
from scrapy.http import HtmlResponse, TextResponse

from scrapy_rfc9309 import RobotsDisallowed, RobotsUnreachable
from scrapy_rfc9309.stores import open_store
from tests.support.answers import challenge, only_if
from tests.support.crawls import RULES, TDMREP, fetch_once, messages, seed, short_crawl
from tests.support.web import reply, reset

STORE = "sqlite:///store"
MEND = 'if request.meta.get("is_robotstxt_request"): return'


def visit(*sites, middleware=None, on=None, **settings):
    plan = [web.url(path) for web in sites for path in ("/open", "/private")]
    middlewares = {middleware: 543} if middleware else {}
    return short_crawl(
        plan, on=on, DOWNLOADER_MIDDLEWARES=middlewares, RFC9309_STORE=STORE, **settings
    )


def stored(web):
    store = open_store(STORE)
    record = store.record(web.origin, "quillbot")
    store.close()
    return record


def token_url(request):
    return "/".join(request.url.split("/")[:3]) + "/token?next=/robots.txt&v=1"


class NeedsAKey:
    def process_request(self, request):
        request.headers["X-Shop"] = request.meta["shop"]


class Drops:
    def process_request(self, request):
        raise IgnoreRequest


class AsksForAToken:
    def process_request(self, request):
        return None if "/token" in request.url else Request(token_url(request))


class TurnsItIntoATokenRequest:
    def process_request(self, request):
        return None if "/token" in request.url else request.replace(url=token_url(request))


class ReplacesWithoutEnd:
    def process_request(self, request):
        return request.copy()


class NeverLetsGo:
    async def process_request(self, request):
        await asyncio.Event().wait()


class HidesAFault(NeedsAKey):
    def process_exception(self, request, exception):
        return TextResponse(request.url, body=b"failed") if type(exception) is KeyError else None


@pytest.mark.parametrize(
    "middleware",
    [
        NeedsAKey,
        Drops,
        AsksForAToken,
        TurnsItIntoATokenRequest,
        ReplacesWithoutEnd,
        NeverLetsGo,
        HidesAFault,
    ],
)
@ensureDeferred
async def test_a_middleware_that_keeps_the_file_from_us_is_named_once(site, caplog, middleware):
    sites = [site(RULES, page="secret") for _ in range(2)]
    timeout = 0.1 if middleware is NeverLetsGo else 30
    spider = await visit(*sites, middleware=middleware, RFC9309_FETCH_TIMEOUT=timeout)
    assert spider.errors == [RobotsUnreachable] * 4
    assert all(path.startswith("/token") for web in sites for path in web.pages)
    assert (spider.stops, [stored(web) for web in sites]) == ([], [None, None])
    [error] = [text for text in messages(caplog, "ERROR") if middleware.__name__ in text]
    assert f"process_request() with: {MEND}" in error


@ensureDeferred
async def test_the_line_in_the_error_mends_it(site):
    class Mended:
        def process_request(self, request):
            if request.meta.get("is_robotstxt_request"):
                return
            request.headers["X-Shop"] = request.meta["shop"]

    web = site(RULES)
    plan = [Request(web.url(path), meta={"shop": "1"}) for path in ("/open", "/private")]
    await short_crawl(plan, DOWNLOADER_MIDDLEWARES={Mended: 543})
    assert web.pages == ["/open"]


@ensureDeferred
async def test_a_middleware_may_get_a_token_and_then_return_to_our_request(site):
    class LogsIn:
        token = None

        def process_request(self, request):
            if "/token" in request.url:
                return None
            if self.token is None:
                return Request(token_url(request), meta={"waiting": request})
            request.headers["X-Token"] = self.token
            return None

        def process_response(self, request, response):
            if "waiting" not in request.meta:
                return response
            self.token = response.body
            return request.meta["waiting"]

    web = site(only_if(lambda headers: headers["X-Token"], RULES, 401), page="secret")
    spider = await visit(web, middleware=LogsIn)
    assert (web.pages[1:], spider.errors) == (["/open"], [RobotsDisallowed])


@pytest.mark.parametrize(
    "ask",
    [
        lambda service, url: Request(f"{service}/?url={quote(url, safe='')}"),
        lambda service, url: Request(f"{service}/{b64encode(url.encode()).decode()}"),
        lambda service, url: Request(f"{service}/", method="POST", body=json.dumps({"url": url})),
        lambda service, url: Request(f"{service}/", headers={"X-Target": url}),
        lambda service, url: Request(f"{service}/mirror/robots.txt"),
    ],
    ids=["query", "base64", "body", "header", "mirror"],
)
@ensureDeferred
async def test_a_middleware_may_ask_a_service_and_unwrap_its_answer(site, ask):
    envelope = gzip.compress(json.dumps({"content": RULES}).encode())
    answer = reply(200, envelope, {"Content-Encoding": "gzip"})
    web, service = site(403), site(answer, page=answer)

    class Rewrites:
        def process_request(self, request):
            if request.url == web.url("/robots.txt"):
                return ask(service.origin, request.url)
            return None

        def process_response(self, request, response):
            return response.replace(body=json.loads(response.body)["content"].encode())

    fetch, body = await fetch_once(web.url(), DOWNLOADER_MIDDLEWARES={Rewrites: 543})
    assert (body.decode(), web.hits, fetch.redirected_to) == (RULES, [], None)


def by_service(service, **changes):
    class Rewrites:
        def process_request(self, request):
            if request.url.endswith("/robots.txt") and not request.url.startswith(service.origin):
                url = service.url(f"/?url={quote(request.url, safe='')}")
                return request.replace(url=url, **changes)
            return None

    return Rewrites


TOKEN = '{"token": "secret"}'
PAGE = reply(200, "<html><body>secret</body></html>", {"Content-Type": "text/html"})


@pytest.mark.parametrize(
    ("changes", "answer"),
    [
        ({}, TOKEN),
        *(({"meta": {}}, answer) for answer in (TOKEN, PAGE, "", 404)),
        ({"callback": print}, PAGE),
    ],
)
@ensureDeferred
async def test_a_login_that_mentions_our_url_is_no_file(site, caplog, changes, answer):
    web, login = site(RULES), site(404, page=answer)
    spider = await visit(web, middleware=by_service(login, **changes))
    assert (web.pages, spider.errors, stored(web)) == ([], [RobotsUnreachable] * 2, None)
    assert any("Rewrites" in text for text in messages(caplog, "ERROR"))
    assert "secret" not in "".join(messages(caplog, "ERROR"))


@pytest.mark.parametrize(
    ("answer", "is_sure"),
    [
        (404, True),
        ("Sitemap: http://shop.example/map.xml", True),
        ("# Welcome\r\n\r\n", True),
        (reply(200, "user-agent : *".encode("utf-16")), True),
        ("", False),
        (PAGE, False),
    ],
)
@ensureDeferred
async def test_a_site_without_rules_is_crawled_through_a_service(site, caplog, answer, is_sure):
    sites = [site(403), site(403)]
    await visit(*sites, middleware=by_service(site(404, page=answer)))
    assert [(len(web.pages), bool(stored(web))) for web in sites] == [(2, is_sure)] * 2
    assert sum("Rewrites" in text for text in messages(caplog, "WARNING")) == (not is_sure)


class AnswersWithNothing:
    def process_request(self, request):
        return HtmlResponse(request.url) if request.url.endswith("/robots.txt") else None


@ensureDeferred
async def test_an_empty_answer_of_a_middleware_is_told_and_ends_with_the_crawl(site, caplog):
    web = site(RULES)
    await visit(web, middleware=AnswersWithNothing)
    [warning] = [text for text in messages(caplog, "WARNING") if "AnswersWithNothing" in text]
    assert MEND in warning
    assert (await visit(web)).errors == [RobotsDisallowed]


@ensureDeferred
async def test_an_empty_answer_of_a_middleware_displaces_no_copy(site):
    web = site(RULES)
    seed(STORE, web.origin, (3600, RULES))
    await visit(web, middleware=AnswersWithNothing)
    assert web.pages == ["/open"]


async def download_by_itself(request):
    def download():
        opener = build_opener(ProxyHandler({}))
        opener.addheaders = [("X-Route", "other")]
        with opener.open(request.url) as answer:
            return TextResponse(request.url, body=answer.read())

    return await asyncio.to_thread(download)


class DownloadsAll:
    async def process_request(self, request):
        return await download_by_itself(request)


class DownloadsWhatFails:
    async def process_response(self, request, response):
        return response if response.status == 200 else await download_by_itself(request)

    async def process_exception(self, request, exception):
        return None if isinstance(exception, IgnoreRequest) else await download_by_itself(request)


@pytest.mark.parametrize(
    ("middleware", "ban"),
    [(DownloadsAll, 403), *((DownloadsWhatFails, ban) for ban in (403, challenge(503), reset))],
)
@ensureDeferred
async def test_a_middleware_may_download_the_file_itself(site, middleware, ban):
    web = site(only_if(lambda headers: headers["X-Route"], RULES, ban))
    spider = await visit(web, middleware=middleware)
    assert (web.pages, spider.errors) == (["/open"], [RobotsDisallowed])


def close_spider(request):
    raise CloseSpider("a challenge")


def drop(request):
    raise IgnoreRequest


@pytest.mark.parametrize(
    "treat",
    [
        close_spider,
        drop,
        lambda request: None,
        lambda request: Request(token_url(request)),
        lambda request: TextResponse(request.url, body=b"something else"),
    ],
)
@pytest.mark.parametrize(("answer", "status"), [(RULES, 200), (403, 403), (503, 503)])
@ensureDeferred
async def test_the_sites_answer_counts_whatever_a_middleware_does_next(site, treat, answer, status):
    class Treats:
        def process_response(self, request, response):
            return response if "/token" in request.url else treat(request)

    fetch, body = await fetch_once(site(answer).url(), DOWNLOADER_MIDDLEWARES={Treats: 543})
    assert (fetch.status, fetch.trouble) == (status, None)
    assert body.decode() == (RULES if status == 200 else "")


@ensureDeferred
async def test_a_response_made_up_for_an_exception_is_no_file(site):
    class AnswersExceptions:
        def process_exception(self, request, exception):
            return TextResponse(request.url, body=b"failed")

    fetch, _ = await fetch_once(site(reset).url(), DOWNLOADER_MIDDLEWARES={AnswersExceptions: 543})
    assert (fetch.outcome, fetch.trouble) == ("unreachable", "reset")


@pytest.mark.parametrize("fail", [False, True])
@pytest.mark.parametrize("signal", ["bytes_received", "headers_received"])
@ensureDeferred
async def test_a_signal_handler_cannot_stop_the_download_of_the_file(site, signal, fail):
    def stop_early(request):
        raise StopDownload(fail=fail)

    def in_chunks(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for chunk in (*RULES.encode().splitlines(keepends=True), b""):
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    web = site(in_chunks)
    spider = await visit(web, on={signal: stop_early})
    assert web.pages == ["/open"]
    assert set(spider.errors) == ({RobotsDisallowed, StopDownload} if fail else {RobotsDisallowed})


@ensureDeferred
async def test_a_passing_shortage_of_open_files_is_no_outage(site, caplog):
    shortages = [OSError(errno.EMFILE, os.strerror(errno.EMFILE))] * 2

    class ShortOfFiles(HTTP11DownloadHandler):
        async def download_request(self, request):
            if shortages:
                raise shortages.pop()
            return await super().download_request(request)

    web = site(RULES)
    spider = await visit(web, DOWNLOAD_HANDLERS={"http": ShortOfFiles}, RFC9309_HOLD_TIMEOUT=0)
    assert (web.pages, spider.errors, spider.stops) == (["/open"], [RobotsDisallowed], [])
    assert "open files" not in caplog.text


@ensureDeferred
async def test_a_wait_for_the_sites_pace_does_not_count_towards_the_deadline(site):
    web = site(RULES + "Crawl-delay: 1.6", {TDMREP: reply(302, headers={"Location": "/tdm"})})
    web.routes["/tdm"] = json.dumps([{"location": "/", "tdm-reservation": 1}])
    await short_crawl([web.url()], RFC9309_PURPOSE="ai-train", RFC9309_FETCH_TIMEOUT=0.2)
    assert web.pages == [TDMREP, "/tdm"]
