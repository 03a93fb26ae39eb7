"""A store in a Redis that is 20 ms away, beside the same server without that distance.

Both sides reach a new redis-server through a TCP proxy on loopback, which for one of them delays
each round trip. Scrapy's own scheduler queues the requests. Times are by the clock.

The first row crawls one page of each of many new origins, under real robots.txt files. In the
second, one more origin has as many pages among theirs, and is blocked once it has served ten. The
time runs from the block's arrival in Redis to that origin's last request.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from benchmarks.crawl_mix import on_scrapy_redis
from benchmarks.crawl_runs import OURS, against, crawl_alone, require, usable_files
from benchmarks.crawl_server import proxy_for
from benchmarks.measure import print_table
from scrapy_rfc9309.origins.site_orders import SiteOrder
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import Batch
from tests.support.tcp_proxy import TcpProxy
from tests.support.web import Site, wait_until

ROUND_TRIP = 0.02
ROUNDS = 3
BUSY = "http://busy.example"


@contextmanager
def redis_at(round_trip: float) -> Iterator[tuple[dict, str]]:
    """Yields a crawl's settings, and the server's own URL."""
    with on_scrapy_redis() as fleet:
        url = fleet["REDIS_URL"]
        with closing(TcpProxy(urlsplit(url).port, round_trip)) as proxy:
            yield {**OURS, "RFC9309_STORE": f"redis://127.0.0.1:{proxy.port}/0"}, url


def first_pages(origins: int) -> list[str]:
    return [f"http://site{number}.example/articles/0" for number in range(origins)]


def seconds_to_crawl(web: str, origins: int, round_trip: float) -> float:
    urls = first_pages(origins)
    with redis_at(round_trip) as (settings, _):
        figures = crawl_alone(settings, spider="mix", proxy=web, urls=urls, healthy=urls)
    require(not figures["missing"], "Pages are missing", figures)
    return figures["healthy_seconds"]


def seconds_to_block(origins: int, round_trip: float) -> float:
    others = first_pages(origins)
    urls = [url for number, other in enumerate(others) for url in (other, f"{BUSY}/{number}")]
    with (
        closing(Site()) as web,
        redis_at(round_trip) as (settings, server),
        ThreadPoolExecutor(1) as thread,
    ):

        def busy_pages() -> list[float]:
            return [hit.at for hit in web.page_hits if hit.path.startswith(BUSY)]

        job = {"spider": "mix", "proxy": web.origin, "urls": urls, "healthy": others}
        crawl = thread.submit(crawl_alone, settings, **job)
        wait_until(lambda: len(busy_pages()) >= 10)
        with closing(open_store(server)) as store:
            store.write(Batch(site_orders=[SiteOrder(BUSY, "block", time.time(), "")]), time.time())
        blocked_at = time.time()
        require(not crawl.result()["missing"], "Pages are missing", crawl.result())
        return max(busy_pages()[-1] - blocked_at, 0.0)


def run(source: Path | None, size: float) -> None:
    origins = max(round(300 * size), 30)
    with proxy_for(usable_files(source)) as web:
        rounds = [
            [seconds_to_crawl(web, origins, round_trip) for round_trip in (ROUND_TRIP, 0.0)]
            for _ in range(ROUNDS)
        ]
    crawls = [f"{median(side):.1f} s" for side in zip(*rounds, strict=True)]
    ratios = [distant / local for distant, local in rounds]
    distant, local = (seconds_to_block(origins, round_trip) for round_trip in (ROUND_TRIP, 0.0))
    outcome = "met" if distant <= 2 else "MISSED"
    print_table(
        [
            ["Work", "20 ms away", "Local", "Ratio", "Target"],
            [f"{origins:,} new origins", *crawls, *against(2, *ratios)],
            ["A block takes hold", f"{distant:.1f} s", f"{local:.1f} s", "", f"2 s: {outcome}"],
        ]
    )
