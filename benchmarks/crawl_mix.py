"""A broad crawl with its share of broken and slow sites, on Scrapy's scheduler and scrapy-redis.

1,000 origins of 5 URLs, in a seeded order, are queued at the start and crawled with 100 concurrent
requests: 80% are healthy, 8% refuse connections, 4% never answer, 3% answer 503 to everything, and
5% have a Crawl-delay of 10 s. Each has its own address in 127.0.0.0/8 and its own port, with no
proxy. An answer takes 0.1 s. One more site, of 100 URLs, serves its robots.txt and refuses each
page with a 503, and counts the requests that it receives.

Scrapy has a DOWNLOAD_TIMEOUT of 60 s, and we have our defaults beside it. So that a run is short,
all these times and the Crawl-delay are multiplied by TIME_SCALE. Setting RFC9309_HOLD_TIMEOUT for
that makes us hold the dead origins as long as the others, which counts against us. The work
of the CPU does not shrink with the scale.

Times are on the clock, from the first request queued, so run this on a quiet machine. A shared
machine's speed drifts by more than the difference that is sought, so each side's mix and its crawl
of the healthy origins alone run at the same time, on a core each. Under scrapy-redis our store is
in the same Redis, and otherwise in SQLite.
"""

import asyncio
import multiprocessing
import random
import resource
import socket
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

from benchmarks.crawl_runs import BUILT_IN, HEAD, OURS, against, crawl_alone, require, usable_files
from benchmarks.crawl_server import SMALL_PAGE, Site, serving
from benchmarks.measure import print_table

TIME_SCALE = 0.2
LATENCY = 0.1
PAGES = 5
REFUSED_PAGES = 100
PER_THOUSAND = {"healthy": 800, "dead": 80, "hanging": 40, "failing": 30, "delaying": 50}
SHARED = {
    "CONCURRENT_REQUESTS": 100,
    "DOWNLOAD_TIMEOUT": 60 * TIME_SCALE,
    "LOG_LEVEL": "CRITICAL",
    "RFC9309_FETCH_TIMEOUT": 30 * TIME_SCALE,
    "RFC9309_HOLD_TIMEOUT": 300 * TIME_SCALE,
    "RFC9309_RETRY_DELAY": 5 * TIME_SCALE,
}


async def working(robots: bytes, path: bytes) -> tuple[int, bytes]:
    await asyncio.sleep(LATENCY)
    return 200, robots if path == b"/robots.txt" else SMALL_PAGE


async def failing(path: bytes) -> tuple[int, bytes]:
    await asyncio.sleep(LATENCY)
    return 503, b""


async def refusing(received: Synchronized, path: bytes) -> tuple[int, bytes]:
    received.value += 1
    return await (working(b"", path) if path == b"/robots.txt" else failing(path))


async def hanging(path: bytes) -> tuple[int, bytes]:
    await asyncio.sleep(24 * 3600)
    return 504, b""


def site_of(kind: str, robots: bytes) -> Site | None:
    return {
        "healthy": partial(working, robots),
        "dead": None,
        "hanging": hanging,
        "failing": failing,
        "delaying": partial(working, b"User-agent: *\nCrawl-delay: %g" % (10 * TIME_SCALE)),
    }[kind]


@contextmanager
def on_scrapy_redis() -> Iterator[dict]:
    """Yields the settings for a new, empty redis-server."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = host, port = probe.getsockname()
    command = ["redis-server", "--bind", host, "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            while not _is_listening(address):
                require(server.poll() is None, "redis-server did not start", command)
                time.sleep(0.05)
            yield {
                "REDIS_URL": f"redis://{host}:{port}/0",
                "RFC9309_STORE": f"redis://{host}:{port}/0",
                "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
                "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
                "SCHEDULER_PERSIST": True,
            }
        finally:
            server.terminate()


def _is_listening(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def run(source: Path | None, size: float, *, redis: bool) -> None:
    # Each origin takes a socket or two, and the usual soft limit is 1,024.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    kinds = [kind for kind, count in PER_THOUSAND.items() for _ in range(round(count * size))]
    random.Random(0).shuffle(kinds)
    robots = usable_files(source)[0]
    received = multiprocessing.Value("i")

    sites = [*(site_of(kind, robots) for kind in kinds), partial(refusing, received)]
    with serving(sites) as [*origins, refuser]:
        pages = [
            (kind, f"{origin}/articles/{page}")
            for kind, origin in zip(kinds, origins, strict=True)
            for page in range(PAGES)
        ]
        refused = [f"{refuser}/articles/{page}" for page in range(REFUSED_PAGES)]
        everything = [url for _, url in pages] + refused
        healthy = [url for kind, url in pages if kind == "healthy"]

        def crawl(side: dict, urls: list[str]) -> dict:
            with on_scrapy_redis() if redis else nullcontext({}) as scheduler:
                settings = {**side, **SHARED, **scheduler}
                figures = crawl_alone(settings, spider="mix", urls=urls, healthy=healthy)
            require(not figures["missing"], "A crawl lost healthy pages", figures)
            return figures

        with ThreadPoolExecutor(2) as pool:
            ours_alone, ours = pool.map(partial(crawl, OURS), (healthy, everything))
            from_us = received.value
            theirs_alone, theirs = pool.map(partial(crawl, BUILT_IN), (healthy, everything))
    require(ours["pages"] == theirs["pages"], "The sides got other pages", [ours, theirs])

    alone = [side["healthy_seconds"] for side in (ours_alone, theirs_alone)]
    mixed = [side["healthy_seconds"] for side in (ours, theirs)]
    ends = [side["seconds"] for side in (ours, theirs)]
    sent = [from_us, received.value - from_us]
    scheduler = "scrapy-redis" if redis else "Scrapy's scheduler"
    print_table(
        [
            [f"{len(kinds):,} mixed origins on {scheduler}", *HEAD[1:]],
            ["The healthy origins, crawled alone", *_cells(alone), "", ""],
            [
                "The healthy pages in the mix (ratio to ours alone)",
                *_cells(mixed),
                *against(1.25, mixed[0] / alone[0]),
            ],
            ["Until the crawl ends", *_cells(ends), *against(1.1, ends[0] / ends[1])],
            [
                f"Requests to a site that refuses all its {REFUSED_PAGES} pages",
                *map(str, sent),
                f"{sent[0] / sent[1]:.3f}",
                "",
            ],
        ]
    )


def _cells(times: list[float]) -> list[str]:
    return [f"{seconds:.1f} s" for seconds in times]
