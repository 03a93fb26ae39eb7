"""Reading a response's headers, codings and markup. No handler changes these."""

import gzip
from email.utils import formatdate

import brotli
import pytest
from pytest_twisted import ensureDeferred
from scrapy.http import Headers

from scrapy_rfc9309.crawl.fetching.codings import decode, zstd
from scrapy_rfc9309.crawl.fetching.headers import freshness, retry_after
from scrapy_rfc9309.robots import SIZE_LIMIT
from tests.support.answers import as_browser_shows, raw_deflate, refresh
from tests.support.crawls import RULES, fetch_once
from tests.support.web import reply

NOW = 1_800_000_000


def date(seconds):
    return formatdate(NOW + seconds, usegmt=True)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, None),
        ({"Cache-Control": "public, s-maxage=5", "Age": "70"}, None),
        ({"Cache-Control": "no-store"}, 0),
        ({"Cache-Control": "max-age=900, No-Cache"}, 0),
        ({"Cache-Control": 'no-cache="Set-Cookie, no-store", max-age="900"'}, 900),
        ({"Cache-Control": ["max-age=900", "max-age=5"]}, 900),
        ({"Cache-Control": "max-age=soon"}, 0),
        ({"Cache-Control": "max-age=-1"}, 0),
        ({"Cache-Control": "max-age=" + "9" * 5000}, 2**31),
        ({"Cache-Control": "max-age=3600", "Age": "600"}, 3000),
        ({"Cache-Control": "max-age=3600", "Age": "9000"}, 0),
        ({"Cache-Control": "max-age=3600", "Age": "old", "Date": date(-100)}, 3500),
        ({"Cache-Control": "max-age=3600", "Expires": date(-5)}, 3600),
        ({"Expires": date(7200)}, 7200),
        ({"Expires": date(7200), "Date": date(3600)}, 3600),  # the server's clock is ahead
        ({"Expires": date(-5)}, 0),
        ({"Expires": "0"}, 0),
        ({"Expires": "-1"}, 0),
    ],
)
def test_freshness_is_read_as_rfc_9111_does(headers, seconds):
    assert freshness(Headers(headers), NOW) == seconds


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "120"}, 120),
        ({"Retry-After": "5, 120"}, 120),
        ({"Retry-After": date(90)}, 90),
        ({"Retry-After": str(NOW + 90)}, 90),
        ({"Retry-After": str(NOW + 90), "Date": date(60)}, 30),
        ({"Retry-After": str(NOW - 90)}, 0),
        ({"Retry-After": "soon"}, None),
    ],
)
def test_retry_after_is_seconds_a_date_or_a_unix_time(headers, seconds):
    assert retry_after(Headers(headers), NOW) == seconds


@pytest.mark.parametrize(
    ("coding", "compress"),
    [
        ("gzip", gzip.compress),
        ("deflate", lambda data: raw_deflate(data.decode())),
        ("br", brotli.compress),
        ("zstd", zstd.compress),
    ],
)
def test_a_coding_gives_all_or_the_limit_and_never_a_part(coding, compress):
    text = "".join(f"Disallow: /{n}\n" for n in range(40)).encode()
    packed = compress(text)
    assert decode(packed, coding, 10**6) == text
    assert decode(packed, coding, 100) == text[:100]
    assert decode(b"", coding, 100) == b""
    for length in range(1, len(packed)):
        with pytest.raises(ValueError, match="cut short"):
            decode(packed[:length], coding, 10**6)


def test_too_many_layers_are_refused():
    with pytest.raises(ValueError, match="more than 4 times"):
        decode(b"x", "gzip," * 5, 100)


ODD = "User-agent: *\nDisallow: /a?b&copy=<1>\nDisallow: /café\n"


@pytest.mark.parametrize(
    ("page", "text"),
    [
        (as_browser_shows(ODD), ODD),
        (f"\ufeff<!DOCTYPE html>\n<title>robots</title>\n<BODY>\n<PRE>{RULES}</PRE>\n", RULES),
        (f"<pre>{RULES}</pre><div></div><script>track()</script>", RULES),
        (f"<pre>{RULES.replace(chr(10), '<br>')}</pre>", RULES),
        (f"<h1>How to write one</h1><pre>{RULES}</pre>", None),
        (f"<pre>{RULES}</pre><pre>more</pre>", None),
        (f"{RULES}# <pre>x</pre>\n", None),
    ],
)
@ensureDeferred
async def test_only_a_page_that_is_one_pre_is_unwrapped(site, page, text):
    _, body = await fetch_once(site(reply(200, page, {"Content-Type": "text/html"})).url())
    assert body.decode() == (text or page)


@ensureDeferred
async def test_a_wrapped_file_that_is_cut_ends_with_a_whole_line(site):
    line = "Allow: /a&b&c&d&e&f&g\n"
    _, body = await fetch_once(site(as_browser_shows(RULES + line * SIZE_LIMIT)).url())
    assert body.startswith(RULES.encode())
    assert body.endswith(line.encode())


@pytest.mark.parametrize(
    ("answer", "followed"),
    [
        (refresh("/rules"), True),
        (refresh("'rules'", delay=5), True),
        (refresh("/rules", delay=300), False),
        (refresh("javascript:go()"), False),
        (refresh("http://[broken"), False),
        (reply(404, '<meta http-equiv="refresh" content="0;url=/rules">'), False),
        ('<noscript><meta http-equiv="refresh" content="0;url=/rules"></noscript>', False),
    ],
)
@ensureDeferred
async def test_a_meta_refresh_is_a_redirect_if_a_browser_would_soon_follow_it(
    site, answer, followed
):
    web = site(answer, {"/rules": RULES})
    fetch, body = await fetch_once(web.url())
    assert fetch.good
    assert (body == RULES.encode()) == followed
    assert fetch.redirected_to == (web.url("/rules") if followed else None)
