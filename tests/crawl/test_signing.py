"""Signed crawls. Cloudflare's own verifier judges what the sites received."""

import re
import time

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.http import Response

from scrapy_rfc9309.signatures import DIRECTORY_PATH, new_key_pem, sign_request
from tests.support.crawls import RULES, crawl, until
from tests.support.handlers import HANDLERS, TlsSite
from tests.support.signing import (
    AGENT,
    HEADERS,
    assert_all_verify,
    is_unsigned,
    signing_settings,
    warnings_of_signing,
    write_key,
)
from tests.support.web import in_turn, redirect, reply


@pytest.fixture
def signing(tmp_path):
    return signing_settings(tmp_path)


def time_of(hit, parameter):
    return int(re.search(rf";{parameter}=(\d+)", hit.headers["Signature-Input"])[1])


@pytest.mark.slow
@pytest.mark.parametrize("handler", HANDLERS, ids=lambda handler: handler.name)
@ensureDeferred
async def test_each_file_page_redirect_and_retry_is_signed_for_its_site(site, signing, handler):
    other = site(routes={"/there": in_turn(500, "page")}, kind=handler.site)
    routes = {"/page": redirect(other.url("/there")), "/rules": RULES}
    web = site(redirect("/rules"), routes, kind=handler.site)
    spider = await crawl([web.url()], **signing, **handler.settings)
    assert [hit.path for hit in web.hits] == ["/robots.txt", "/rules", "/page"]
    assert [hit.path for hit in other.hits] == ["/robots.txt", "/there", "/there"]
    assert_all_verify(signing, web, other)
    assert web.hits[0].headers["Signature-Agent"] == f'"{AGENT}"'
    assert not any(name in spider.responses[0].request.headers for name in HEADERS)


@ensureDeferred
async def test_media_exempt_requests_and_tdmrep_json_are_signed(site, signing, tmp_path):
    web = site(RULES)
    await crawl(
        [
            {"file_urls": [web.url("/a.pdf")]},
            Request(web.url("/private"), meta={"dont_obey_robotstxt": True}),
        ],
        **signing,
        ITEM_PIPELINES={"scrapy.pipelines.files.FilesPipeline": 1},
        FILES_STORE=str(tmp_path / "files"),
        RFC9309_PURPOSE="ai-train",
    )
    assert sorted(web.pages) == ["/.well-known/tdmrep.json", "/a.pdf", "/private"]
    assert_all_verify(signing, web)


@ensureDeferred
async def test_each_request_of_a_busy_crawl_has_a_fresh_signature_of_its_own(site, signing):
    busy, other = site(RULES), site(RULES)
    await crawl([*busy.urls(20), *other.urls(5)], **signing)
    hits = [*busy.hits, *other.hits]
    assert len({hit.headers["Signature"] for hit in hits}) == len(hits) == 27
    assert all(hit.at - time_of(hit, "created") < 10 for hit in hits)
    assert_all_verify(signing, busy, other)


@ensureDeferred
async def test_the_authority_is_the_one_that_the_server_sees(site, signing):
    proxy, web = site(), site(kind=TlsSite)
    urls = ["http://LocalHost:80/a", "http://jo:secret@localhost:8080/", "http://bücher.localhost"]
    plan = [Request(url, meta={"proxy": proxy.origin}) for url in urls]
    await crawl([*plan, Request(web.url(), headers={"Host": "Shop.example:443"})], **signing)
    assert (len(proxy.pages), web.page_hits[0].headers["Host"]) == (3, "Shop.example:443")
    assert_all_verify(signing, proxy, web)


@ensureDeferred
async def test_plain_http_is_signed_only_for_loopback(site, signing, caplog):
    proxy = site()
    hosts = ["shop.example", "192.0.2.1", "localhost.example", "127.0.0.1.example"]
    plan = [Request(f"http://{host}/", meta={"proxy": proxy.origin}) for host in hosts]
    await crawl(plan, **signing)
    assert len(proxy.hits) == 8
    assert is_unsigned(proxy)
    [warning] = warnings_of_signing(caplog)
    assert "plain http://" in warning


@ensureDeferred
async def test_a_signature_starts_after_every_delay_and_lasts_until_the_time_out(site, signing):
    web = site()
    plan = [Request(web.url(f"/{t}"), meta={"download_timeout": t}) for t in (20, 600)]
    began = time.time()
    await crawl([*plan, web.url("/default")], **signing, DOWNLOAD_SLOTS={"127.0.0.1": {"delay": 1}})
    assert time_of(web.hits[-1], "created") >= int(began + 1)
    lives = {hit.path: time_of(hit, "expires") - time_of(hit, "created") for hit in web.hits}
    assert lives == {"/robots.txt": 60, "/20": 60, "/600": 600, "/default": 180}


@ensureDeferred
async def test_a_copy_made_in_mid_download_is_signed_anew(site, signing):
    web, other = site(page=reply(200, "page", delay=0.3)), site()

    async def plan():
        yield (first := Request(web.url()))
        await until(lambda: web.pages)
        yield first.replace(url=other.url())

    await crawl(plan, **signing)
    assert other.pages == ["/page"]
    assert_all_verify(signing, web, other)


@ensureDeferred
async def test_no_signature_or_key_is_kept_anywhere(site, signing, tmp_path, caplog):
    web = site(RULES, {"/page": redirect("/next"), "/next": in_turn(500, "page")})
    settings = {
        "JOBDIR": str(tmp_path / "job"),
        "HTTPCACHE_ENABLED": True,
        "HTTPCACHE_DIR": str(tmp_path / "cache"),
        "HTTPCACHE_IGNORE_HTTP_CODES": [500],
        "RFC9309_STORE": f"sqlite:///{tmp_path}/store.sqlite3",
        "RFC9309_FETCHED_FILE": "fetched.jsonl",
        "RFC9309_SKIPPED_FILE": "skipped.jsonl",
    }
    queued = []

    def scheduled(request):
        queued.append(repr(request.headers))

    caplog.set_level("DEBUG")
    for _ in range(2):  # the second is answered by the cache
        plan = [Request(web.url(), dont_filter=True), web.url("/private")]
        spider = await crawl(plan, on={"request_scheduled": scheduled}, **signing, **settings)
        assert not [key for key in spider.responses[0].meta if key.startswith("_rfc9309")]
    assert web.pages == ["/page", "/next", "/next"]
    assert_all_verify(signing, web)
    assert warnings_of_signing(caplog) == []
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "key.pem"]
    assert any(path.name == "request_headers" for path in files)
    kept = repr([queued, caplog.text, spider.stats, *(path.read_bytes() for path in files)])
    assert "web-bot-auth" not in kept
    assert (tmp_path / "key.pem").read_text().splitlines()[1] not in kept


@ensureDeferred
async def test_one_setting_chooses_the_drafts_form(site, signing):
    await crawl([(web := site()).url()], **signing, RFC9309_SIGNATURE_FORM="Draft")
    for hit in web.hits:
        assert hit.headers["Signature-Agent"] == f'sig1="{AGENT}{DIRECTORY_PATH}"'
        assert '("@authority" "signature-agent";key="sig1")' in hit.headers["Signature-Input"]
    assert len(web.hits) == 2


@ensureDeferred
async def test_without_the_settings_nothing_is_signed(site):
    await crawl([(web := site()).url()])
    assert web.pages
    assert is_unsigned(web)


@ensureDeferred
async def test_a_request_keeps_a_signature_of_its_own(site, signing, caplog):
    web = site()
    await crawl([Request(url, headers={"Signature": "mine"}) for url in web.urls(2)], **signing)
    assert [[hit.headers[name] for name in HEADERS] for hit in web.page_hits] == [
        [None, None, "mine"]
    ] * 2
    [warning] = warnings_of_signing(caplog)
    assert "of their own" in warning


@pytest.mark.slow
@ensureDeferred
async def test_a_request_keeps_its_own_web_bot_auth_signature(site, signing, tmp_path):
    web, now = site(page=in_turn(500, "page")), int(time.time())
    key = write_key(tmp_path / "shop.pem")
    own = sign_request(
        key, web.origin, "https://shop.example", "cloudflare", created=now, expires=now, nonce=b"1"
    )
    await crawl([Request(web.url(), headers=own)], **signing)
    sent = [{name: hit.headers[name.decode()].encode() for name in own} for hit in web.page_hits]
    assert sent == [own, own]


@ensureDeferred
async def test_a_middleware_that_fetches_by_itself_brings_one_warning(site, signing, caplog):
    class Browser:
        def process_request(self, request):
            return Response(request.url) if "/page" in request.url else None

    spider = await crawl(site().urls(2), **signing, DOWNLOADER_MIDDLEWARES={Browser: 800})
    assert (spider.stats["robotstxt/signed"], spider.stats["robotstxt/unsigned"]) == (1, 2)
    [warning] = warnings_of_signing(caplog)
    assert "a middleware answered" in warning


def pem(key, password=None):
    encryption = password and serialization.BestAvailableEncryption(password)
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        encryption or serialization.NoEncryption(),
    )


SECRET = new_key_pem()


@pytest.mark.parametrize(
    ("settings", "file", "message"),
    [
        ({"RFC9309_SIGNING_KEY": "missing.pem"}, None, "SIGNING_KEY .* No such file"),
        ({"RFC9309_SIGNING_KEY": "."}, None, "SIGNING_KEY .* cannot be read"),
        ({"RFC9309_SIGNING_KEY": SECRET.decode()}, None, "SIGNING_KEY must be the path"),
        ({"RFC9309_SIGNING_KEY": SECRET}, None, "SIGNING_KEY must be the path"),
        ({}, SECRET.replace(b"PRIVATE", b"PUBLIC"), "SIGNING_KEY .* no private key"),
        ({}, pem(ec.generate_private_key(ec.SECP256R1())), "SIGNING_KEY .* another kind"),
        ({}, pem(ed25519.Ed25519PrivateKey.generate(), b"word"), "SIGNING_KEY .* password"),
        ({"RFC9309_SIGNING_KEY": ""}, None, "SIGNING_KEY .* both"),
        ({"RFC9309_SIGNATURE_AGENT": None}, None, "SIGNATURE_AGENT must both"),
        ({"RFC9309_SIGNATURE_AGENT": "http://kitebot.example"}, None, "SIGNATURE_AGENT .* https"),
        ({"RFC9309_SIGNATURE_FORM": "new"}, None, "SIGNATURE_FORM must be 'cloudflare' or"),
    ],
    ids=range(11),  # the keys differ between pytest's workers
)
@ensureDeferred
async def test_a_bad_setting_stops_the_crawl(site, signing, tmp_path, settings, file, message):
    web = site()
    if file:
        (tmp_path / "key.pem").write_bytes(file)
    with pytest.raises(ValueError, match=f"RFC9309_{message}") as raised:
        await crawl([web.url()], **signing | settings)
    assert SECRET.decode().splitlines()[1] not in str(raised.value)
    assert raised.value.__suppress_context__ or not raised.value.__context__
    assert web.hits == []
