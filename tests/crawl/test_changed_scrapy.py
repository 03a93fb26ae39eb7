"""Scrapys that differ from the installed one."""

import time

import pytest

from tests.support.crawls import FILES, RULES, SHORT
from tests.support.trees import scrapy_with_renamed
from tests.support.web import in_turn, reply, respond, wait_until


@pytest.mark.parametrize("name", ["_slot", "nextcall", "lastseen", "_get_slot", "_get_handler"])
def test_without_a_private_part_the_crawl_obeys_paces_and_ends(site, worker, tmp_path, name):
    paced = site(RULES + "Crawl-delay: 0.2")
    back = site(in_turn(503, RULES), page=in_turn(reply(429, headers={"Retry-After": 1}), "page"))
    urls = [*paced.urls(4), paced.url("/private"), back.url()]
    tree = scrapy_with_renamed(name, tmp_path / "renamed")
    run = worker(urls, tree=tree, RFC9309_RETRY_DELAY=0.1, DOWNLOAD_DELAY=0.01).finish(SHORT)

    assert sorted(map(paced.url, paced.pages)) == paced.urls(4)
    assert min(paced.gaps) >= 0.2
    assert back.pages == ["/page"] * 2
    assert back.gaps[0] >= 1
    assert [failure["error"] for failure in run.events("failure")] == ["RobotsDisallowed"]
    assert run.stats["finish_reason"] == "finished"
    # A part that we do without needs no warning.
    about_scrapy = [text for text in run.warnings if "http://" not in text]
    assert len(about_scrapy) in ((1,) if name == "_slot" else (0, 1)), about_scrapy


# Not on `throttling`, whose engine stops for all sites once 16 direct downloads wait for one.
@pytest.mark.parametrize("preview", [None, "like-2.20"])
def test_files_that_wait_for_a_paced_site_slow_no_other_site(site, worker, request, preview):
    tree = preview and request.getfixturevalue("previews") / preview
    files = site(RULES + "Crawl-delay: 60", host="127.0.0.3")

    def with_file(handler):
        reply(200, "x" * 200_000, {"X-Files": files.url(handler.path)})(handler)

    def once_files_wait(handler):
        wait_until(lambda: files.pages)
        reply(headers={"X-Links": " ".join(healthy.urls(100))}, delay=1.5)(handler)

    shop = site(RULES, page=with_file)
    healthy = site(RULES, {"/": once_files_wait}, host="127.0.0.2")
    worker([healthy.url("/"), *shop.urls(200)], tree=tree, **FILES)
    wait_until(lambda: len(healthy.pages) == 101, SHORT)
    assert len(files.pages) == 1


@pytest.mark.parametrize("preview", ["like-2.20", "throttling"])
def test_a_refusing_site_is_spared_and_kept_for_a_resume(site, worker, previews, preview):
    web, settings = site(RULES, page=503), {"JOBDIR": "job", "tree": previews / preview}
    impatient = {"RFC9309_RETRY_DELAY": 0.02, "RFC9309_HOLD_TIMEOUT": 0.3}
    first = worker(web.urls(60), **settings, **impatient).finish(SHORT)
    assert (first.stats["finish_reason"], first.events("failure")) == ("site_refusing", [])
    assert len(web.pages) <= 50

    web.page = "page"
    assert len(worker(**settings, **impatient).finish(SHORT).events("page")) == 60


def test_scrapys_own_backing_off_does_not_double_a_pause(site, worker, previews):
    web = site(RULES, page=in_turn(reply(429, headers={"Retry-After": 3}), "page"))
    run = worker([web.url()], tree=previews / "throttling").finish(SHORT)
    assert len(run.events("page")) == 1
    assert 3 <= web.gaps[0] < 6


def test_robots_txt_goes_through_the_pages_named_handler(site, worker, previews):
    web = site(RULES)
    worker(
        [web.url(), web.url("/private")],
        tree=previews / "like-2.20",
        DOWNLOAD_HANDLERS_BY_NAME={"marking": "tests.support.marking_handler.MarkingHandler"},
        WORKER_META={"download_handler": "marking"},
    ).finish(SHORT)
    received = [(hit.path, hit.headers["X-Handler"]) for hit in web.hits]
    assert received == [("/robots.txt", "marking"), ("/page", "marking")]


def test_robots_txt_gets_the_pages_proxy_headers(site, worker, previews):
    proxy = site(RULES)
    meta = {"proxy": proxy.origin, "proxy_headers": {"X-Country": "no"}}
    worker(["http://shop.example/"], tree=previews / "like-2.20", WORKER_META=meta).finish(SHORT)
    assert [hit.headers["X-Country"] for hit in proxy.hits] == ["no", "no"]


def test_the_users_limit_on_connections_holds_for_robots_txt(site, worker, previews):
    running, at_once = [], []

    def robots(handler):
        running.append(handler)
        at_once.append(len(running))
        time.sleep(0.2)
        running.remove(handler)
        respond(handler, RULES)

    sites = [site(robots) for _ in range(8)]
    run = worker(
        [web.url() for web in sites],
        tree=previews / "like-2.20",
        DOWNLOAD_HANDLERS={"http": "scrapy.core.downloader.handlers._httpx.HttpxDownloadHandler"},
        CONCURRENT_CONNECTIONS_PER_HANDLER=2,
    ).finish(SHORT)
    assert (len(run.events("page")), max(at_once)) == (8, 2)
