"""A middleware that rewrites each URL to that of a fetch service."""

from urllib.parse import urlencode

import pytest
from pytest_twisted import ensureDeferred

from scrapy_rfc9309 import RobotsDisallowed, RobotsUnreachable
from tests.support.answers import only_if, refresh
from tests.support.crawls import RULES, crawl, fetch_once
from tests.support.services import VIA, url_in_query
from tests.support.web import free_port, hang


def through(service, **meta):
    class Rewriter:
        def process_request(self, request):
            if request.url.startswith(f"{service}/"):
                return None
            return request.replace(
                url=f"{service}/?{urlencode({'key': 'secret', 'url': request.url})}",
                headers={"Authorization": "Bearer secret"},
                meta={**request.meta, **meta},
            )

    return {"DOWNLOADER_MIDDLEWARES": {Rewriter: 543}, "RFC9309_HOLD_TIMEOUT": 0}


@pytest.fixture
def web(site):
    return site(only_if(lambda headers: headers[VIA], RULES, 403))


@ensureDeferred
async def test_the_site_is_checked_by_its_own_file_fetched_through_the_service(site, web):
    service = site(404, page=url_in_query)
    spider = await crawl([web.url("/open"), web.url("/private")], **through(service.origin))
    assert (web.pages, spider.errors) == (["/open"], [RobotsDisallowed])


@ensureDeferred
async def test_the_services_key_goes_with_every_hop_and_into_no_result(site, web):
    service = site(page=only_if(lambda headers: headers["Authorization"], url_in_query, 401))
    first = site(refresh(web.url("/robots.txt")))
    fetch, body = await fetch_once(first.url(), **through(service.origin))
    assert (body, fetch.redirected_to) == (RULES.encode(), web.url("/robots.txt"))
    assert "secret" not in repr(fetch)


@ensureDeferred
async def test_a_service_that_refuses_the_connection_is_not_the_sites_fault(web):
    fetch, _ = await fetch_once(web.url(), **through(f"http://127.0.0.1:{free_port()}"))
    assert fetch.trouble == "proxy"


@ensureDeferred
async def test_a_service_that_times_out_leaves_no_key_in_the_result(site, web):
    fetch, _ = await fetch_once(web.url(), timeout=0.3, **through(site(page=hang).origin))
    assert fetch.trouble == "timeout"
    assert "secret" not in repr(fetch)


@pytest.mark.parametrize("remedy", [None, "meta", "setting"])
@ensureDeferred
async def test_the_services_own_file_counts_unless_it_is_exempted(site, web, remedy):
    service = site(503, page=url_in_query)
    settings = through(service.origin, dont_obey_robotstxt=remedy == "meta")
    if remedy == "setting":
        settings["RFC9309_SITES"] = {service.origin: {"obey": False}}
    spider = await crawl([web.url("/open"), web.url("/private")], **settings)
    assert web.pages == (["/open"] if remedy else [])
    assert (RobotsUnreachable in spider.errors) == (not remedy)
