"""Jobs under a real scrapyd with its default set-up, where a project has no folder of its own."""

import json
import os
import subprocess
import sys
import zipfile
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.crawls import RULES
from tests.support.web import free_port, wait_until

pytest.importorskip("scrapyd")

PROJECT = {
    "EGG-INFO/PKG-INFO": "Metadata-Version: 2.1\nName: project\nVersion: 1.0\n",
    "EGG-INFO/entry_points.txt": "[scrapy]\nsettings = shop.settings\n",
    "shop/__init__.py": "",
    "shop/settings.py": """
SPIDER_MODULES = ["shop.spider"]
ROBOTSTXT_OBEY = True
ADDONS = {"scrapy_rfc9309.Addon": 100}
TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False
""",
    "shop/spider.py": """
import scrapy

class Shop(scrapy.Spider):
    name = "shop"

    async def start(self):
        for path in ("/open", "/private"):
            yield scrapy.Request(self.origin + path, lambda response: None)
""",
}


@pytest.fixture
def scrapyd(tmp_path):
    """Calls the API of a scrapyd that has the project."""
    port, eggs = free_port(), tmp_path / "eggs/shop"
    eggs.mkdir(parents=True)
    with zipfile.ZipFile(eggs / "1.egg", "w") as egg:
        for name, text in PROJECT.items():
            egg.writestr(name, text)
    (tmp_path / "scrapyd.conf").write_text(f"[scrapyd]\nhttp_port = {port}\npoll_interval = 0.1\n")
    log = tmp_path / "scrapyd.log"
    home = {"HOME": str(tmp_path / "home"), "XDG_DATA_HOME": str(tmp_path / "home/data")}
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "scrapyd"], env=os.environ | home, stdout=output, stderr=output
        )

    def call(name, **form):
        url, data = f"http://127.0.0.1:{port}/{name}.json", urlencode(form).encode() or None
        with build_opener(ProxyHandler({})).open(url, data) as response:
            return json.load(response)

    try:
        wait_until(lambda: "Site starting" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield call
    finally:
        process.terminate()
        process.wait()


@pytest.mark.slow
def test_jobs_share_a_store_in_the_users_data_folder(site, scrapyd, tmp_path):
    web = site(RULES)
    for jobs in (1, 2):
        answer = scrapyd("schedule", project="shop", spider="shop", origin=web.origin)
        assert answer["status"] == "ok", answer
        wait_until(lambda jobs=jobs: scrapyd("daemonstatus")["finished"] == jobs)
    assert [hit.path for hit in web.hits] == ["/robots.txt", "/open", "/open"]
    [store] = (tmp_path / "home").rglob("rfc9309.sqlite3")
    assert all(str(store) in log.read_text() for log in tmp_path.glob("logs/shop/shop/*.log"))
