import json
import random
import signal
import time
from contextlib import suppress

import pytest
import redis
from pytest_twisted import ensureDeferred
from scrapy import Request

from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.stores import open_store
from tests.support.crawls import RULES, Recorder, crawl, seed, until
from tests.support.web import hang, in_turn, reply, wait_until

pytestmark = pytest.mark.slow

SLOW = "User-agent: *\nCrawl-delay: 60"
FIFO = {"SCHEDULER_QUEUE_CLASS": "scrapy_redis.queue.FifoQueue"}


def test_three_workers_fetch_once_and_keep_the_delay_between_them(site, worker, fleet):
    def once_all_have_started(handler):
        wait_until(lambda: all("Spider opened" in run.log for run in workers))
        reply(200, "User-agent: *\nCrawl-delay: 1", delay=0.5)(handler)

    web, workers = site(once_all_have_started), []
    workers += [worker(web.urls(3, f"/{n}-"), **fleet) for n in range(3)]
    assert sum(len(run.finish().events("page")) for run in workers) == 9
    assert len(web.fetches) == 1
    assert len(web.pages) == len(set(web.pages)) == 9
    assert min(web.gaps) >= 1


def test_killing_the_lease_holder_stalls_nobody_for_good(site, worker, redis_server):
    web = site(in_turn(hang, RULES))
    holder = worker([web.url("/a")], RFC9309_STORE=redis_server.url)
    wait_until(lambda: web.fetches)
    other = worker([web.url("/b")], RFC9309_STORE=redis_server.url, LOGSTATS_INTERVAL=0.2)
    wait_until(lambda: "has not answered yet" in other.log)
    assert len(web.fetches) == 1
    holder.process.kill()
    other.finish()
    assert web.pages == ["/b"]


def queued(redis_server):
    """How many requests are in scrapy-redis's queue, and in ours."""
    client = redis_server.client
    ours = sum(map(client.zcard, client.keys("worker:requests:rfc9309:*")))
    is_list = client.type("worker:requests") == b"list"
    return (client.llen if is_list else client.zcard)("worker:requests"), ours


def test_the_healthy_origins_of_a_broad_crawl_finish_while_the_broken_ones_wait(
    site, worker, fleet, redis_server
):
    healthy = [site(RULES) for _ in range(160)]
    broken = [site(robots) for robots in [hang] * 8 + [503] * 6 + [SLOW] * 10]
    origins = [web.origin for web in healthy + broken]
    origins += [f"http://127.0.0.2:{web.server_address[1]}" for web in healthy[:16]]  # refusing
    urls = [f"{origin}/{n}" for origin in origins for n in range(5)]
    random.Random(1).shuffle(urls)
    patient = {"RFC9309_FETCH_TIMEOUT": 900, "RFC9309_HOLD_TIMEOUT": 900}
    run = worker(urls, CONCURRENT_REQUESTS=100, **patient, **fleet)

    def only_the_broken_wait():
        sent = sum(len(web.pages) for web in broken)
        return queued(redis_server) == (0, 200 - sent) and len(run.events("page")) == 800 + sent

    wait_until(only_the_broken_wait, 150)
    assert {len(web.pages) for web in healthy} == {5}
    assert queued(redis_server)[1] >= 170
    assert run.events("failure") == []


@pytest.mark.parametrize("settings", [{}, FIFO])
def test_an_outage_at_the_head_of_the_queue_keeps_no_healthy_page_waiting(
    site, worker, fleet, redis_server, settings
):
    down, healthy = site(503), site(RULES)
    run = worker([*down.urls(2000), *healthy.urls(200)], **fleet, **settings)
    wait_until(lambda: len(healthy.pages) == 200 and queued(redis_server) == (0, 2000))
    assert (down.pages, run.events("failure"), run.process.poll()) == ([], [], None)


@pytest.mark.parametrize(
    ("robots", "signals"),
    [
        pytest.param(SLOW, [signal.SIGKILL], id="kill -9 while paced"),
        pytest.param(503, [signal.SIGINT, signal.SIGTERM], id="two Ctrl-C while held"),
        pytest.param(503, [signal.SIGINT], id="one Ctrl-C while held"),
    ],
)
def test_a_worker_that_is_ended_loses_no_waiting_request(
    site, worker, fleet, redis_server, robots, signals
):
    web = site(robots)
    first = worker(web.urls(400), **fleet)
    wait_until(lambda: queued(redis_server) == (0, 400 - len(web.pages)))
    for number in signals:
        first.process.send_signal(number)
    first.process.wait(60)

    web.robots = RULES
    second = worker(RFC9309_OBEY_CRAWL_DELAY=False, **fleet).finish()
    assert sorted(map(web.url, web.pages)) == sorted(web.urls(400))
    assert {(page["priority"], page["filtered"]) for page in second.events("page")} == {(3, True)}
    assert redis_server.client.keys("worker:requests*") == []


def test_a_running_worker_takes_over_the_waiting_requests_of_a_killed_one(
    site, worker, fleet, redis_server
):
    down, slow = site(503), site(SLOW)
    survivor = worker(slow.urls(2), RFC9309_RETRY_DELAY=0.2, **fleet)
    wait_until(lambda: slow.pages)
    killed = worker(down.urls(50), RFC9309_RETRY_DELAY=0.2, **fleet)
    wait_until(lambda: queued(redis_server) == (0, 51))
    killed.process.kill()
    down.robots = RULES
    wait_until(lambda: len(survivor.events("page")) == 51)
    assert sorted(map(down.url, down.pages)) == sorted(down.urls(50))


def test_a_crawl_lost_to_an_outage_closes_after_other_work_and_keeps_its_requests(
    site, worker, fleet, redis_server
):
    down, healthy = site(503), site(RULES)
    seed(fleet["RFC9309_STORE"], down.origin, (2 * DAY, RULES))
    limits = {"RFC9309_MAX_HELD": 5, "RFC9309_HOLD_TIMEOUT": 1}
    run = worker(down.urls(60) + healthy.urls(10), **limits, **FIFO, **fleet).finish()
    assert (len(healthy.pages), run.events("failure")) == (10, [])
    assert run.stats["finish_reason"] == "robotstxt_unreachable"
    assert queued(redis_server) == (0, 60)


def test_a_queue_that_does_not_persist_is_emptied_with_a_record(site, worker, fleet, redis_server):
    run = worker(site(503).urls(30), **{**fleet, "SCHEDULER_PERSIST": False})
    wait_until(lambda: queued(redis_server) == (0, 30))
    run.process.send_signal(signal.SIGINT)
    assert run.finish().stats["robotstxt/skipped_at_close"] == 30
    assert redis_server.client.keys("worker:requests*") == []


def test_flush_on_start_empties_the_waiting_queues_too(site, worker, fleet, redis_server):
    web = site(503)
    first = worker(web.urls(30), **fleet)
    wait_until(lambda: queued(redis_server) == (0, 30))
    first.process.kill()
    web.robots = RULES
    worker([web.url("/new")], SCHEDULER_FLUSH_ON_START=True, **fleet).finish()
    assert web.pages == ["/new"]


def test_waiting_requests_outlast_redis_being_down(site, worker, fleet, redis_server):
    web = site("User-agent: *\nCrawl-delay: 1")
    run = worker(web.urls(6), **fleet)
    wait_until(lambda: web.pages and queued(redis_server) == (0, 6 - len(web.pages)))
    with suppress(redis.ConnectionError):
        redis_server.client.shutdown(save=True)
    wait_until(lambda: "The queues of waiting requests failed" in run.log)
    redis_server.start()
    run.process.wait(120)
    assert sorted(map(web.url, web.pages)) == web.urls(6)


@pytest.mark.parametrize("robots", [503, hang, SLOW], ids=["held", "loading", "paced"])
def test_a_redis_spider_takes_start_urls_while_an_origin_waits(
    site, worker, fleet, redis_server, robots
):
    waiting, healthy = site(robots), site(RULES)

    def feed(urls):
        redis_server.client.rpush("worker:start_urls", *(json.dumps({"url": u}) for u in urls))

    feed(waiting.urls(40))
    run = worker(spider="redis_spider.py", RFC9309_FETCH_TIMEOUT=300, **fleet)
    wait_until(lambda: queued(redis_server) == (0, 40 - len(waiting.pages)))
    feed(healthy.urls(100))
    wait_until(lambda: len(healthy.pages) == 100)
    assert queued(redis_server)[1] >= 39
    assert run.log.count("Nothing left to do") <= 1  # before it took the first URLs


def test_a_429_pauses_the_whole_fleet(site, worker, store_url):
    web = site(RULES, {"/first": in_turn(reply(429, headers={"Retry-After": 300}))})
    other = site(RULES)
    first = worker([web.url("/first")], RFC9309_STORE=store_url)
    wait_until(lambda: "pause for 300 s" in first.log and open_store(store_url).pause(web.origin))
    second = worker([*web.urls(3), other.url()], RFC9309_STORE=store_url, LOGSTATS_INTERVAL=0.2)
    wait_until(lambda: other.pages and f"3  {web.origin} is paused (HTTP 429)" in second.log)
    assert web.pages == ["/first"]


@pytest.mark.filterwarnings("ignore::scrapy.exceptions.ScrapyDeprecationWarning")  # scrapy-redis
@ensureDeferred
async def test_many_waiting_origins_do_not_keep_a_worker_busy(
    site, fleet, redis_server, monkeypatch
):
    monkeypatch.setattr("scrapy_rfc9309.crawl.queues.redis_queues._LONGEST_SLEEP", 0.01)
    proxy, rates = site(503), []

    def scripts_run():
        return redis_server.client.info("commandstats")["cmdstat_evalsha"]["calls"]

    class Waiting(Recorder):
        async def start(self):
            for n in range(100):
                yield Request(f"http://site{n}.example/", meta={"proxy": proxy.origin})
            await until(lambda: self.crawler.stats.get_value("robotstxt/held") == 100)
            before, since = scripts_run(), time.monotonic()
            await until(lambda: scripts_run() > before + 350)
            rates.append((scripts_run() - before) / (time.monotonic() - since))
            self.close_crawl()

    await crawl([], Waiting, RFC9309_RETRY_DELAY=300, **{**fleet, "RFC9309_STORE": "memory://"})
    assert rates[0] < 150


def test_a_fleet_without_a_shared_store_is_warned(site, worker, fleet, tmp_path):
    (tmp_path / "scrapy.cfg").touch()
    run = worker([site().url()], **{**fleet, "RFC9309_STORE": None}).finish()
    assert "WARNING: RFC9309_STORE is not set" in run.log
