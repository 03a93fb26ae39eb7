"""scrapy-splash, with a loopback stand-in for Splash."""

import warnings

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request

from tests.support.crawls import RULES, crawl
from tests.support.services import splash
from tests.support.signing import is_unsigned, signing_settings, warnings_of_signing
from tests.support.web import redirect, reply

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    pytest.importorskip("scrapy_splash", exc_type=ImportError)  # not on the newest Scrapy

pytestmark = pytest.mark.filterwarnings("ignore::scrapy.exceptions.ScrapyDeprecationWarning")


@pytest.fixture
def service(site):
    return site(503, page=splash)


async def render(service, urls, **settings):
    return await crawl(
        [Request(url, meta={"splash": {"endpoint": "render.html"}}) for url in urls],
        DOWNLOADER_MIDDLEWARES={"scrapy_splash.SplashMiddleware": 725},
        SPLASH_URL=service.origin,
        SPLASH_SLOT_POLICY="single_slot",
        **settings,
    )


@ensureDeferred
async def test_the_site_is_checked_and_splash_is_not(site, service):
    web = site(RULES)
    await render(service, [web.url("/open"), web.url("/private")])
    assert web.pages == ["/open"]
    assert [hit.path for hit in service.hits] == ["/render.html"]


@ensureDeferred
async def test_where_splash_is_redirected_is_not_checked(site, service):
    web = site(RULES, {"/open": redirect("/private")})
    spider = await render(service, [web.url("/open")])
    assert (web.pages, len(spider.responses)) == (["/open", "/private"], 1)


@ensureDeferred
async def test_one_slot_keeps_slow_renders_from_overlapping(site, service):
    web = site(RULES + "Crawl-delay: 0.1\n", page=reply(200, "page", delay=1))
    await render(
        service, web.urls(3), DOWNLOAD_SLOTS={"__splash__": {"concurrency": 1, "delay": 0.1}}
    )
    assert len(web.pages) == 3
    assert min(web.gaps) >= 1


@ensureDeferred
async def test_splash_gets_no_signature(site, service, tmp_path, caplog):
    await render(service, site(RULES).urls(2), **signing_settings(tmp_path))
    assert len(service.hits) == 2
    assert is_unsigned(service)
    [warning] = warnings_of_signing(caplog)
    assert "a fetch service" in warning
