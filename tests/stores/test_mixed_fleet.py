"""A worker of the release that wrote format 2, on a store that has format 3."""

import subprocess
from contextlib import closing

import pytest

from scrapy_rfc9309.stores import open_store
from tests.explain.helpers import run
from tests.support.crawls import ROOT, RULES, Worker

RELEASE = "77027b1"


@pytest.fixture(scope="module")
def old_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    command = ["git", "archive", RELEASE, "scrapy_rfc9309"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the project's history")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return {"PYTHONPATH": str(folder)}


def test_old_and_new_workers_share_a_store(old_release, store_url, site, tmp_path):
    web = site(RULES + "Crawl-delay: 0.2\n")

    def worker(name, env=None):
        urls = [*web.urls(4, f"/{name}"), web.url("/private/all"), web.url(f"/private/{name}")]
        return Worker(tmp_path, name, urls, env, RFC9309_STORE=store_url)

    worker("first", old_release).finish()
    assert run(tmp_path, "site", "block", "gone.example", "--store", store_url).status == 0
    for one in [worker("old", old_release), worker("new")]:
        assert "store failed" not in one.finish().log

    assert (len(web.fetches), len(web.pages)) == (1, 12)
    assert min(web.gaps) > 0.15
    with closing(open_store(store_url)) as store:
        assert len(list(store.skips())) == 4
        assert len(store.site_orders(0)) == 1
    for env in (old_release, {}):
        why = run(tmp_path, "why", web.url("/private/new"), "--store", store_url, **env)
        assert "Skipped: Forbidden by robots.txt" in why.out
