"""scrapy-impersonate, with the real curl."""

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request

from tests.support.answers import only_if
from tests.support.crawls import RULES, crawl, fetch_once
from tests.support.web import hang, redirect

pytest.importorskip("scrapy_impersonate")

CURL = {
    "DOWNLOAD_HANDLERS": {"http": "scrapy_impersonate.ImpersonateDownloadHandler"},
    "USER_AGENT": None,
}


def for_browsers(answer):
    return only_if(lambda headers: "Chrome" in headers.get("User-Agent", ""), answer, 403)


@pytest.mark.parametrize(
    ("settings", "pages"), [({}, ["/open"]), ({"RFC9309_FETCH_META": []}, ["/open", "/private"])]
)
@ensureDeferred
async def test_the_fetch_looks_like_the_same_browser(site, settings, pages):
    web = site(for_browsers(RULES))
    meta = {"impersonate": "chrome"}
    await crawl([Request(web.url(p), meta=meta) for p in ("/open", "/private")], **CURL, **settings)
    assert sorted(web.pages) == pages


@ensureDeferred
async def test_a_pages_arguments_and_login_stay_where_they_belong(site):
    other = site(for_browsers(RULES))
    web = site(redirect(other.url("/robots.txt")))
    args = {"params": {"q": "shoes"}, "auth": ("jo", "secret"), "allow_redirects": True}
    page = Request(web.url(), meta={"impersonate": "chrome", "impersonate_args": args})
    _, body = await fetch_once(page, **CURL)
    assert body == RULES.encode()
    assert [(hit.path, hit.headers["Authorization"]) for hit in web.hits + other.hits] == [
        ("/robots.txt", "Basic am86c2VjcmV0"),
        ("/robots.txt", None),
    ]
    assert page.meta["impersonate_args"] == args


@ensureDeferred
async def test_the_timeout_holds(site):
    page = Request(site(hang).url(), meta={"impersonate": "chrome"})
    fetch, _ = await fetch_once(page, timeout=0.5, **CURL)
    assert fetch.trouble == "timeout"
    assert "after 30" not in fetch.error
