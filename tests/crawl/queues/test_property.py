"""Seeded crawls of moody sites, closed and resumed at random, on each kind of queue.

The sites flap, hang, change their rules, ask for delays and answer 429. After every run each
request must have ended once or still be queued, and the sites' own logs show what was sent.
"""

import asyncio
import pickle
import random
import shutil
import time
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.core.scheduler import BaseScheduler, Scheduler
from scrapy.crawler import Crawler
from scrapy.spidermiddlewares.httperror import HttpError
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.request import request_from_dict
from twisted.internet.defer import Deferred, gatherResults

from scrapy_rfc9309 import RobotsDisallowed, RobotsUnreachable
from tests.support.crawls import Recorder, crawl
from tests.support.web import hang, redirect, reply, reset, respond

SITES = 12
RUNS = 3  # before the last one, in which every site works
REQUESTS_A_RUN = 80
FOLDERS = ("/a", "/b", "/c")
LONGEST_PAUSE = 0.2
# A copy that has just expired still serves those who waited for it, for 0.1 s.
SLACK = 0.15
SETTINGS = {
    "RFC9309_TTL": 0.5,
    "RFC9309_RETRY_DELAY": 0.1,
    "RFC9309_FETCH_TIMEOUT": 0.5,
    "RFC9309_HOLD_TIMEOUT": 0.6,
    "RFC9309_MAX_BACKOFF": LONGEST_PAUSE,
}


class MoodySite:
    """Answers at random, and notes what each answer allowed or asked for."""

    def __init__(self, make_site, chance, number):
        self.random = random.Random(chance.random())
        self.health = (1, 0, 0.9, 0.3, 1, 0.6)[number % 6]
        self.delay = chance.choice([0.02, 0.06]) if number % 4 in (0, 1) else 0
        self.impatience = chance.choice([0, 0.15, 0.3])
        self.files = []  # (when, the folders that it allowed)
        self.pages = []  # (when, path, whether it was served, the pause that was asked for)
        self.redirects = {}
        self.web = make_site(self._robots, page=self._page)

    def _robots(self, handler):
        if self.random.random() >= self.health:
            answer, allowed = self.random.choice([500, 503, 429, hang, reset]), ()
        elif not self.delay and self.random.random() < 0.2:
            answer, allowed = 404, FOLDERS
        else:
            forbidden, *allowed = self.random.sample(FOLDERS, 3)
            answer = f"User-agent: *\nCrawl-delay: {self.delay}\nDisallow: {forbidden}"
        self.files.append((time.time(), allowed))
        respond(handler, answer)

    def _page(self, handler):
        target = self.redirects.get(handler.path)
        is_served = self.random.random() >= self.impatience
        answer, pause = redirect(target) if target else "page", 0
        if not is_served:
            answer, pause = self.random.choice(
                [
                    (429, 0),
                    (reply(429, headers={"Retry-After": 1}), LONGEST_PAUSE),
                    (reply(503, headers={"Retry-After": 1}), LONGEST_PAUSE),
                    (500, 0),
                ]
            )
        self.pages.append((time.time(), handler.path, is_served, pause))
        respond(handler, answer)

    def allowed_between(self, since, until):
        """What any answer that was the latest at some time in the span allowed."""
        earlier = [allowed for at, allowed in self.files if at <= since][-1:]
        within = [allowed for at, allowed in self.files if since < at <= until]
        return {folder for allowed in earlier + within for folder in allowed}


class Accountant(Recorder):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.skipped, self.left_in_memory = [], []

    async def start(self):
        self.plan, plan = (), self.plan
        async for _ in super().start():
            yield
        await plan(self)

    def _skipped(self, request, cause):
        self.skipped.append((request.meta["number"], cause))

    def closed(self, reason):
        if queue := getattr(self.crawler.engine._slot.scheduler, "mqs", None):
            self.left_in_memory = [request.meta["number"] for request in iter(queue.pop, None)]


class OwnScheduler(BaseScheduler):
    """What a user might write: a list and a duplicate filter, saved to a file at the close."""

    file = Path("own-queue.pickle")

    def open(self, spider):
        self.spider = spider
        self.queue, self.seen = self.saved()

    @classmethod
    def saved(cls):
        return pickle.loads(cls.file.read_bytes()) if cls.file.exists() else ([], set())

    def close(self, reason):
        self.file.write_bytes(pickle.dumps((self.queue, self.seen)))

    def has_pending_requests(self):
        return bool(self.queue)

    def enqueue_request(self, request):
        if request.url in self.seen and not request.dont_filter:
            return False
        self.seen.add(request.url)
        self.queue.append(request.to_dict(spider=self.spider))
        return True

    def next_request(self):
        return request_from_dict(self.queue.pop(0), spider=self.spider) if self.queue else None


class InMemory:
    workers = 1
    settings = {}

    def queued(self):
        return []


class OwnQueue(InMemory):
    settings = {"SCHEDULER": OwnScheduler}

    def queued(self):
        return [request["meta"]["number"] for request in OwnScheduler.saved()[0]]


class Jobdir(InMemory):
    settings = {"JOBDIR": "job"}

    def queued(self):
        """What Scrapy's scheduler would resume without us."""
        shutil.rmtree("copy", ignore_errors=True)
        crawler = Crawler(Accountant, {"JOBDIR": shutil.copytree("job", "copy")})
        crawler.spider = Accountant.from_crawler(crawler)
        crawler._apply_settings()
        crawler.engine = crawler._create_engine()
        scheduler = Scheduler.from_crawler(crawler)
        scheduler.open(crawler.spider)
        numbers = [request.meta["number"] for request in iter(scheduler.next_request, None)]
        scheduler.close("finished")
        crawler.engine.downloader.close()
        return numbers


class Redis:
    def __init__(self, server, workers):
        self.client, self.workers = server.client, workers
        self.settings = {
            "RFC9309_STORE": server.url,
            "REDIS_URL": server.url,
            "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
            "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
            "SCHEDULER_PERSIST": True,
        }

    def queued(self):
        keys = ["recorder:requests", *self.client.keys("recorder:requests:rfc9309:*")]
        members = [member for key in keys for member in self.client.zrange(key, 0, -1)]
        # A waiting request has a stamp, in ASCII, before its pickle.
        pickles = [member[member.index(pickle.PROTO) :] for member in members]
        return [pickle.loads(data)["meta"]["number"] for data in pickles]


@pytest.fixture(params=["memory", "jobdir", "own", "redis", "fleet"])
def queue(request):
    if workers := {"redis": 1, "fleet": 2}.get(request.param):
        return Redis(request.getfixturevalue("redis_server"), workers)
    return {"memory": InMemory, "jobdir": Jobdir, "own": OwnQueue}[request.param]()


class Job:
    """The runs of one crawl, and what has become of each of its requests."""

    def __init__(self, chance, sites, queue, settings):
        self.chance, self.sites, self.queue, self.settings = chance, sites, queue, settings
        self.asked = 0
        self.endings = []  # (the request's number, how it ended)
        self.received = []  # the URLs of the pages that the spider got
        self.let_through = defaultdict(list)
        self.witnesses = Counter()  # the URLs that were asked for again, unseen by the spider
        self.stats = Counter()

    async def run(self, requests, close_after, **settings):
        """Without `close_after`, a run goes on until it ends by itself."""

        def start_worker():
            seconds = close_after and self.chance.uniform(*close_after)
            return crawl(
                lambda spider: self._feed(spider, requests // self.queue.workers, seconds),
                Accountant,
                on={"request_reached_downloader": self._reached},
                **{**self.settings, **self.queue.settings, **settings},
            )

        workers = [Deferred.fromCoroutine(start_worker()) for _ in range(self.queue.workers)]
        for spider in await gatherResults(workers):
            self._account_for(spider)
        numbers = [number for number, _ in self.endings] + self.queue.queued()
        assert sorted(numbers) == list(range(self.asked))

    async def _feed(self, spider, count, close_after):
        engine = spider.crawler.engine
        for _ in range(count):
            engine.crawl(spider.prepared(self._new_request()))
            if self.chance.random() < 0.1:
                await asyncio.sleep(0.02)
        if close_after:
            await asyncio.sleep(close_after)
            deferred_from_coro(engine.close_spider_async(reason="shutdown"))

    def _new_request(self):
        chance, number = self.chance, self.asked
        self.asked += 1
        site, path = chance.choice(self.sites), f"{chance.choice(FOLDERS)}/{number}"
        if chance.random() < 0.1:
            target = f"{chance.choice(FOLDERS)}/{number}-moved"
            site.redirects[path] = chance.choice(self.sites).web.url(target)
        return Request(site.web.url(path), priority=chance.randint(-1, 1), meta={"number": number})

    def _reached(self, request):
        self.let_through[request.url].append(time.time())
        self.witnesses[request.url] += "number" not in request.meta

    def _account_for(self, spider):
        causes = {RobotsDisallowed: "disallowed", RobotsUnreachable: "unreachable"}
        causes[HttpError] = "http error"
        failed = [(f.request.meta["number"], causes[f.type]) for f in spider.failures]
        refused = [ending for ending in failed if ending[1] != "http error"]
        closed = [ending for ending in spider.skipped if ending[1] == "closed"]
        assert sorted(spider.skipped) == sorted(refused + closed)
        # What a scheduler of the user's takes back is recorded too, as it might forget that.
        self.endings += failed + (closed if type(self.queue) is not OwnQueue else [])
        self.endings += [(response.meta["number"], "fetched") for response in spider.responses]
        self.endings += [(number, "in Scrapy's memory") for number in spider.left_in_memory]
        self.received += [response.url for response in spider.responses]
        self.stats.update({k: v for k, v in spider.stats.items() if isinstance(v, int)})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::scrapy.exceptions.ScrapyDeprecationWarning:scrapy_redis")
@pytest.mark.parametrize(
    ("seed", "limits"),
    [
        (1, {}),
        (2, {"RFC9309_MAX_HELD": 25, "RFC9309_CACHE_SIZE": 3, "CONCURRENT_REQUESTS": 4}),
    ],
)
@ensureDeferred
async def test_nothing_forbidden_is_sent_and_each_request_ends_once(
    site, sqlite_url, queue, seed, limits
):
    chance = random.Random(seed)
    sites = [MoodySite(site, chance, number) for number in range(SITES)]
    job = Job(chance, sites, queue, {**SETTINGS, "RFC9309_STORE": sqlite_url, **limits})

    for close_after in chance.sample([(0.01, 0.1), (0.1, 0.8), None], RUNS):
        await job.run(REQUESTS_A_RUN, close_after)
    for moody in sites:
        moody.health, moody.impatience = 1, 0
    await job.run(0, None, RFC9309_FETCH_TIMEOUT=30)

    assert queue.queued() == []
    endings = Counter(how for _, how in job.endings)
    assert endings["fetched"]
    assert endings["disallowed"]
    assert job.stats["robotstxt/held"]
    assert job.stats["robotstxt/paced"]
    if type(queue) is not InMemory:
        assert endings["closed"] == endings["in Scrapy's memory"] == 0

    served = []
    for moody in sites:
        for at, path, is_served, _ in moody.pages:
            # A page that had left the gate may be overtaken on the wire by the next fetch.
            left_gate = max(time for time in job.let_through[moody.web.url(path)] if time <= at)
            story = [(round(when - left_gate, 3), allowed) for when, allowed in moody.files]
            allowed = moody.allowed_between(left_gate - SLACK, at)
            assert path[:2] in allowed or (path == "/" and allowed), f"{path} {story}"
            if is_served and path not in moody.redirects:
                served.append(moody.web.url(path))
        if moody.delay:  # then one page goes at a time, and none is under way as a pause begins
            for (at, path, _, pause), (next_at, *_) in pairwise(moody.pages):
                assert next_at - at >= max(moody.delay, pause), moody.web.url(path)
    assert Counter(job.received) <= Counter(served) <= Counter(job.received) + job.witnesses
