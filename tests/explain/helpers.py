"""Running the command as a user does, and filling stores for it."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from scrapy_rfc9309.origins.decision import Skip, decide
from scrapy_rfc9309.origins.record import Fetch, version_of
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.robots import RobotsTxt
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
        self.out, self.err = process.stdout.decode(), process.stderr.decode()

    @property
    def json(self):
        assert not self.err
        return json.loads(self.out)

    @property
    def complaint(self):
        """The one line of a command that could not do its job."""
        assert (self.status, self.out) == (2, "")
        [line] = self.err.splitlines()
        return line


def run(folder, *arguments, stdin=b"", **env):
    command = [*COMMAND, *map(str, arguments)]
    return Result(
        subprocess.run(
            command, cwd=folder, input=stdin, capture_output=True, env=environment(**env)
        )
    )


def make_project(folder, **settings):
    (folder / "scrapy.cfg").write_text("[settings]\ndefault = shop_settings\n")
    lines = (f"{name} = {value!r}\n" for name, value in settings.items())
    (folder / "shop_settings.py").write_text("".join(lines))


class Past:
    """Writes to a store what crawls would have, some seconds ago."""

    def __init__(self, url):
        self.url = url
        self.now = time.time()

    def write(self, **parts):
        with closing(open_store(self.url)) as store:
            store.write(Batch(**parts), self.now)

    def fetched(self, origin, answer, ago=0, requests=0):
        """`answer` is a file or a status."""
        at, body = self.now - ago, b""
        if isinstance(answer, int):
            fetch = Fetch("unreachable" if answer >= 500 else "missing", at, AGENT, answer)
        else:
            body = answer.encode()
            fetch = Fetch("fetched", at, AGENT, 200, version=version_of(body), size=len(body))
        self.write(
            fetches=[NewFetch(origin, fetch, body)],
            requests=Counter({(origin, fetch.crawler): requests}),
        )

    def skipped(self, *urls, ago=0, spider="shop", agent=AGENT):
        """Skip by the origin's latest fetch."""
        origin, skips = origin_of(urls[0]), []
        with closing(open_store(self.url)) as store:
            [record] = store.records(origin)
            version = record.last_attempt.version
            robots = version and RobotsTxt.parse(store.body(origin, version))
        basis, cause = ("fresh", "disallowed") if robots else ("stopped", "unreachable")
        for url in urls:
            decision = decide(
                url, agent, origin, record, basis, robots and robots.check(url, agent)
            )
            assert not decision.allowed
            skips.append(Skip(decision, cause, self.now - ago, spider, f"{origin}/index"))
        self.write(skips=skips)
