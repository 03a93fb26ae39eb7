"""Scrapys that differ from the installed one."""

import pytest

from tests.support.crawls import FILES, RULES, SHORT
from tests.support.trees import scrapy_with_renamed
from tests.support.web import in_turn, reply, wait_until


@pytest.mark.slow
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


@pytest.mark.slow
def test_files_that_wait_for_a_paced_site_slow_no_other_site(site, worker):
    files = site(RULES + "Crawl-delay: 60", host="127.0.0.3")

    def with_file(handler):
        reply(200, "x" * 200_000, {"X-Files": files.url(handler.path)})(handler)

    def once_files_wait(handler):
        wait_until(lambda: files.pages)
        reply(headers={"X-Links": " ".join(healthy.urls(100))}, delay=1.5)(handler)

    shop = site(RULES, page=with_file)
    healthy = site(RULES, {"/": once_files_wait}, host="127.0.0.2")
    worker([healthy.url("/"), *shop.urls(200)], **FILES)
    wait_until(lambda: len(healthy.pages) == 101, SHORT)
    assert len(files.pages) == 1
