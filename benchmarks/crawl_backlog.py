"""500,000 requests that wait for one slow origin, under JOBDIR.

The origin has a Crawl-delay of 1 s, which Scrapy's side is given as DOWNLOAD_DELAY. All requests
pass the duplicate filter into Scrapy's disk queue. Our side then moves each to its own queue on
disk, where so many stay at the close. Both close at the first page after that, and must keep every
request that they did not send. Memory is the process's peak resident size, the close included.
Times are on the clock, and the sides run one after the other.
"""

from pathlib import Path

from benchmarks.crawl_runs import BUILT_IN, HEAD, OURS, against, crawl_alone, require
from benchmarks.crawl_server import proxy_for
from benchmarks.measure import print_table

# A close waits for the requests in the downloader, which would be one second for each.
SHARED = {"JOBDIR": "job", "CONCURRENT_REQUESTS": 1}


def run(source: Path | None, size: float) -> None:
    count = round(500_000 * size)
    with proxy_for([b"User-agent: *\nCrawl-delay: 1"]) as proxy:
        job = {"spider": "backlog", "proxy": proxy, "count": count}
        ours = crawl_alone({**OURS, **SHARED}, sets_aside=True, **job)
        theirs = crawl_alone({**BUILT_IN, **SHARED, "DOWNLOAD_DELAY": 1}, sets_aside=False, **job)
    for side in (ours, theirs):
        require(side["pages"] + side["kept"] == count, "A crawl lost requests", side)

    def both(figure: str, unit: str) -> list[str]:
        return [f"{side[figure]:.0f} {unit}" for side in (ours, theirs)]

    print_table(
        [
            HEAD,
            [
                f"Memory, {count:,} waiting requests under JOBDIR",
                *both("memory", "MB"),
                *against(1.1, ours["memory"] / theirs["memory"]),
            ],
            ["Time to queue them, and to set them aside", *both("queueing", "s"), "", ""],
            ["Time to close", *both("closing", "s"), "", ""],
        ]
    )
