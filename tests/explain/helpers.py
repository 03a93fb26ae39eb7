"""Running the command as a user does, and filling stores for it."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from scrapy_rfc9309.origins.decision import Skip, decide
from scrapy_rfc9309.origins.record import Fetch, version_of
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.robots import RobotsTxt, product_token
from scrapy_rfc9309.runs import WorkerRun
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import Batch, NewFetch

COMMAND = [sys.executable, "-m", "scrapy_rfc9309.explain"]
AGENT = "owlbot/2.0"
RULES = """\
# The shop
User-agent: *
Disallow: /cart

User-agent: owlbot
Allow: /private/press
Disallow: /private/
Disallow: /tmp
"""
FLAWED = RULES + "Disalow: /a\nnonsense\n# عربي\nDisallow: /مقالات\nNoindex: /b\n"
HOSTILE = (
    "User-agent: *\n"
    "Disallow: /a # \x1b]0;title\x07 [bold red]markup[/] <script>alert(1)</script> \u202e\n"
    "<img src=x onerror=alert(1)>\n"
    "Sitemap: javascript:alert(1)\n"
    'Sitemap: https://site.example/"onmouseover="alert(1)\n'
)


def small_cases():
    path = Path(__file__).parents[1] / "robots" / "small-cases.jsonl"
    return [json.loads(line) for line in path.read_bytes().splitlines()]


async def overflows(page):
    """Whether the page, or a card on it, is wider than its room."""
    boxes = "[document.documentElement, ...document.querySelectorAll('.card:not(.editor)')]"
    return await page.evaluate(f"{boxes}.some((box) => box.scrollWidth > box.clientWidth)")


def environment(**more):
    unwanted = ("SCRAPY_", "FORCE_COLOR", "NO_COLOR")
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(unwanted) and not name.lower().endswith("_proxy")
    }
    return kept | {"TZ": "UTC", "PYTHONUTF8": "1"} | more


class Result:
    def __init__(self, process):
        self.status = process.returncode
        self.bytes = process.stdout
        self.out, self.err = process.stdout.decode(errors="replace"), process.stderr.decode()

    @property
    def json(self):
        assert not self.err, self.err
        return json.loads(self.out)

    @property
    def complaint(self):
        """The one line of a command that could not do its job."""
        assert (self.status, self.out) == (2, "")
        [line] = self.err.splitlines()
        return line


def run(folder, *arguments, stdin=b"", **env):
    command = [*COMMAND, *map(str, arguments)]
    env = {"XDG_DATA_HOME": str(folder / "user-data")} | env
    return Result(
        subprocess.run(
            command, cwd=folder, input=stdin, capture_output=True, env=environment(**env)
        )
    )


def make_project(folder, **settings):
    (folder / "scrapy.cfg").write_text("[settings]\ndefault = shop_settings\n")
    lines = (f"{name} = {value!r}\n" for name, value in settings.items())
    (folder / "shop_settings.py").write_text("".join(lines))


def crawl(folder, url, **settings):
    """Make a project, and follow all links from the URL as its spider `shop`."""
    usual = {"ROBOTSTXT_OBEY": True, "ADDONS": {"scrapy_rfc9309.Addon": 100}, "USER_AGENT": AGENT}
    make_project(folder, **usual, TELNETCONSOLE_ENABLED=False, EXTENSIONS_BASE={}, **settings)
    (folder / "spider.py").write_text(f"""
import scrapy

class Shop(scrapy.Spider):
    name = "shop"
    start_urls = ["{url}"]

    def parse(self, response):
        yield from response.follow_all(css="a")
""")
    command = [sys.executable, "-m", "scrapy", "runspider", "spider.py", "-L", "WARNING"]
    subprocess.run(command, cwd=folder, env=environment(), check=True)


class Past:
    """Writes to a store what crawls would have, some seconds ago."""

    def __init__(self, url):
        self.url = url
        self.now = time.time()

    def write(self, **parts):
        with closing(open_store(self.url)) as store:
            store.write(Batch(**parts), self.now)

    def fetched(self, origin, answer, ago=0, requests=0, agent=AGENT, **more):
        """`answer` is a file or a status."""
        at, body = self.now - ago, b""
        if isinstance(answer, int):
            fetch = Fetch("unreachable" if answer >= 500 else "missing", at, agent, answer, **more)
        else:
            body = answer.encode() if isinstance(answer, str) else answer
            fetch = Fetch(
                "fetched", at, agent, 200, version=version_of(body), size=len(body), **more
            )
        counts = Counter({(origin, fetch.crawler): requests})
        self.write(fetches=[NewFetch(origin, fetch, body)], requests=counts)

    def decision(self, url, agent=AGENT):
        """By the latest fetch of the agent's crawler, or else of the only one."""
        origin = origin_of(url)
        with closing(open_store(self.url)) as store:
            record = store.record(origin, product_token(agent)) or store.records(origin)[0]
            version = record.last_attempt.version
            robots = version and RobotsTxt.parse(store.body(origin, version))
        basis = "fresh" if robots else "stopped"
        return decide(url, agent, origin, record, basis, robots and robots.check(url, agent))

    def skipped(
        self, *urls, ago=0, spider="shop", agent=AGENT, cause=None, requested=None, run="", **more
    ):
        """`more` changes the decision."""
        skips = []
        for url in urls:
            decision = replace(self.decision(url, agent), **more)
            assert cause == "dry_run" or not decision.allowed
            usual = "unreachable" if decision.verdict is None else "disallowed"
            found_on = f"{origin_of(url)}/index"
            skips.append(
                Skip(decision, cause or usual, self.now - ago, spider, found_on, requested, run=run)
            )
        self.write(skips=skips)

    def ran(self, name, began, ago=0, reason="finished", spider="shop", crawler="owlbot", **more):
        """A worker on another machine, last heard of `ago`."""
        times = {"started": self.now - began, "at": self.now - ago, "close_reason": reason}
        run = WorkerRun(id=name, spider=spider, crawler=crawler, host=name, pid=1, **times, **more)
        self.write(runs=[run])

    def blocked(self, url, note):
        origin = origin_of(url)
        site = SiteRule(origin.partition("//")[2], block=True, note=note)
        decision = replace(decide(url, AGENT, origin, None, "site_rule", None), site=site)
        self.write(skips=[Skip(decision, "blocked", self.now, "shop")])
