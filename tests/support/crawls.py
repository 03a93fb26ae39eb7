"""Real crawls, in this process and in others."""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

import scrapy_rfc9309
from scrapy_rfc9309.crawl.fetching.fetcher import Fetcher
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.origins.record import Fetch, version_of
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import Batch, NewFetch

ROOT = Path(__file__).parents[2]
RULES = "User-agent: *\nDisallow: /private\n"
LOST = re.compile(r"Spider closed \((robotstxt_unreachable|site_refusing)\)")
SHORT = 60  # seconds
TDMREP = "/.well-known/tdmrep.json"
FILES = {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}, "FILES_STORE": "files"}
ONE_AT_A_TIME = {"CONCURRENT_REQUESTS_PER_DOMAIN": 1}
# The store is the default one, which the `user_data` fixture moves to the test's own folder.
SETTINGS = {
    "ROBOTSTXT_OBEY": True,
    "ADDONS": {"scrapy_rfc9309.Addon": 100},
    "USER_AGENT": "quillbot/1.0",
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}


class Recorder(Spider):
    """Requests what it is given (URLs, requests, or an async generator of them) and keeps count."""

    name = "recorder"

    def __init__(self, plan=(), **kwargs):
        super().__init__(**kwargs)
        self.plan = plan
        self.responses, self.failures, self.skips = [], [], []
        self.stops, self.resumes = [], []

    @classmethod
    def from_crawler(cls, crawler, **kwargs):
        spider = super().from_crawler(crawler, **kwargs)
        crawler.signals.connect(spider._skipped, scrapy_rfc9309.request_skipped)
        crawler.signals.connect(spider._stopped, scrapy_rfc9309.origin_stopped)
        crawler.signals.connect(spider._resumed, scrapy_rfc9309.origin_resumed)
        return spider

    async def start(self):
        if callable(self.plan):
            async for step in self.plan():
                yield self.prepared(step)
        else:
            for step in self.plan:
                yield self.prepared(step)

    def prepared(self, step):
        if isinstance(step, dict):  # Scrapy 2.14 does not stay open for an item from `start`
            return Request("data:,", lambda response: step, dont_filter=True)
        request = Request(step) if isinstance(step, str) else step
        request.errback = self.failed
        return request

    def parse(self, response, **kwargs):
        self.responses.append(response)

    def failed(self, failure):
        self.failures.append(failure)

    def close_crawl(self):
        deferred_from_coro(self.crawler.engine.close_spider_async(reason="enough"))

    def _skipped(self, decision, cause):
        self.skips.append((cause, decision))

    def _stopped(self, origin, status, message):
        self.stops.append((origin, status, message))

    def _resumed(self, origin):
        self.resumes.append(origin)

    @property
    def stats(self):
        return self.crawler.stats.get_stats()

    @property
    def errors(self):
        return [type(failure.value) for failure in self.failures]

    @property
    def decisions(self):
        return [failure.value.decision for failure in self.failures]


async def crawl(plan, spider=Recorder, on=None, **settings):
    """Run a crawl to its end and return its spider. `on` maps signal names to handlers."""
    crawler = Crawler(spider, {**SETTINGS, **settings})
    for name, handler in (on or {}).items():
        crawler.signals.connect(handler, getattr(signals, name))
    await crawler.crawl(plan=plan)
    return crawler.spider


async def short_crawl(plan, spider=Recorder, on=None, **settings):
    """`crawl`, which fails after a minute, even if the crawl is too stuck to close."""
    from twisted.internet import reactor

    spiders, ended = [], Deferred()

    def opened(spider):
        spiders.append(spider)

    def give_up():
        ended.errback(AssertionError(f"the crawl did not end: {spiders[0].stats}"))
        spiders[0].close_crawl()

    def end(result):
        if timer.active():
            timer.cancel()
            ended.callback(result)

    timer = reactor.callLater(SHORT, give_up)
    handlers = {"spider_opened": opened, **(on or {})}
    Deferred.fromCoroutine(crawl(plan, spider, handlers, **settings)).addBoth(end)
    return await ended


async def fetch_once(page, timeout=None, **settings):
    """Fetch robots.txt for a page (a URL or a request), and return the result and the body."""
    page = Request(page) if isinstance(page, str) else page

    class Fetching(Recorder):
        async def start(self):
            fetcher = Fetcher(Engine(self.crawler), Config.from_settings(self.settings))
            fetcher.client.open()
            self.result = await fetcher.fetch(origin_of(page.url), None, page, "", timeout)
            return
            yield

    return (await crawl([], Fetching, ROBOTSTXT_OBEY=False, **settings)).result


async def until(condition, seconds=60):
    """For plans, which run as asyncio tasks."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.02)


async def meanwhile(condition):
    """`until`, for the body of a test."""
    await deferred_from_coro(until(condition))


def seed(store_url, origin, *results):
    """Store what earlier crawls would have: (seconds ago, a file's text or a status), in order."""
    store, now = open_store(store_url), time.time()
    for ago, result in results:
        if isinstance(result, str):
            body = result.encode()
            fetch = Fetch(
                "fetched", now - ago, "quillbot/1.0", status=200, version=version_of(body)
            )
        else:
            outcome = "missing" if result < 500 else "unreachable"
            fetch, body = Fetch(outcome, now - ago, "quillbot/1.0", status=result), b""
        store.write(Batch(fetches=[NewFetch(origin, fetch, body)]), now)
    store.close()


def messages(caplog, level):
    """Without the verdict on the run, which follows whatever else went wrong."""
    ours = [record for record in caplog.records if record.name == "scrapy_rfc9309"]
    texts = [record.getMessage() for record in ours if record.levelname == level]
    return [text for text in texts if not text.startswith("This run is incomplete")]


def output_of(*arguments):
    """What `scrapy-rfc9309` prints, on one line, for the default store."""
    run = [sys.executable, "-m", "scrapy_rfc9309.explain", *arguments]
    done = subprocess.run(run, capture_output=True, text=True, env={**os.environ, "COLUMNS": "200"})
    assert "Traceback" not in done.stderr, done.stderr
    return " ".join(done.stdout.split())


def scrapy_command(*arguments, **settings):
    command = [sys.executable, "-m", "scrapy", *map(str, arguments)]
    for name, value in {**SETTINGS, **settings}.items():
        if value is not None:
            command += ["-s", f"{name}={json.dumps(value) if isinstance(value, dict) else value}"]
    return command


class Worker:
    """A crawl in a process of its own. `tree` is a folder with another Scrapy or release."""

    def __init__(
        self,
        folder,
        name,
        urls=(),
        env=None,
        open_files=None,
        spider="worker_spider.py",
        tree=None,
        **settings,
    ):
        self._events, self._log = folder / f"{name}.jsonl", folder / f"{name}.log"
        self._events.touch()
        command = scrapy_command(
            *("runspider", Path(__file__).with_name(spider)),
            *("-a", f"urls={' '.join(urls)}", "-a", f"events={self._events}"),
            **settings,
        )
        if open_files:
            command = ["sh", "-c", f'ulimit -n {open_files} && exec "$@"', "sh", *command]
        entries = tree, ROOT, os.environ.get("PYTHONPATH")
        path = os.pathsep.join(str(entry) for entry in entries if entry)
        env = {**os.environ, "PYTHONPATH": path, **(env or {})}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, stderr=log, env=env)

    def finish(self, seconds=120):
        # From Scrapy 2.20 on, a crawl that was lost to a site exits with 1.
        code = self.process.wait(seconds)
        assert code == 0 or (code == 1 and LOST.search(self.log)), self.log
        assert "Traceback" not in self.log, self.log
        return self

    @property
    def log(self):
        return self._log.read_text()

    @property
    def warnings(self):
        return re.findall(r"\[scrapy_rfc9309\] WARNING: (.*)", self.log)

    def events(self, kind):
        lines = self._events.read_text().split("\n")[:-1]  # the last may be half written
        return [event for event in map(json.loads, lines) if event["kind"] == kind]

    @property
    def stats(self):
        [closed] = self.events("closed")
        return {**closed["stats"], "finish_reason": closed["reason"]}
