"""The CPU and memory of whole crawls, beside Scrapy's own middleware.

One loopback proxy answers for every origin, each with another real robots.txt, so no name is
looked up. Each crawl has a process and an empty SQLite store of its own, and the sides take
one core in short turns. CPU is the whole process's, and memory its peak resident size.

With many hosts queued, each has one page, which so bears the cost of one robots.txt too. Choosing
a host costs Scrapy less as the queue empties, so only the first tenth of the pages is measured.

A file of 500 KiB of wildcards makes matching most of a crawl's work, so a delay would multiply its
CPU if a request that waits were matched again. Both sides of that row are ours.
"""

import string
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.crawl_runs import (
    BUILT_IN,
    HEAD,
    OURS,
    against,
    crawl_in_turns,
    require,
    usable_files,
)
from benchmarks.crawl_server import proxy_for
from benchmarks.measure import print_table

ROUNDS = 5
# Pacing does all its work, but the benchmark does not sit through the sites' real delays.
OURS_BROAD = {**OURS, "RFC9309_MAX_CRAWL_DELAY": 1}


def crawl_all(
    proxy: str, sides: list[dict], origins: int, pages: int, spider: str = "steady"
) -> list[dict]:
    results = crawl_in_turns(sides, spider=spider, proxy=proxy, origins=origins, pages=pages)
    require(
        all((side["files"], side["pages"]) == (origins, origins * pages) for side in results),
        "A crawl did not download each file and each page once",
        results,
    )
    return results


def cpu_cells(ours: list[dict], theirs: list[dict], target: float) -> list[str]:
    """Each side has the figures of each round."""
    seconds = [f"{median(crawl['cpu'] for crawl in side):.1f} s" for side in (ours, theirs)]
    ratios = [our["cpu"] / their["cpu"] for our, their in zip(ours, theirs, strict=True)]
    return [*seconds, *against(target, *ratios)]


def run_one_origin(source: Path | None, size: float) -> None:
    pages = round(5000 * size)
    with proxy_for(usable_files(source)) as proxy:
        rounds = [crawl_all(proxy, [OURS, BUILT_IN], 1, pages) for _ in range(ROUNDS)]
    cells = cpu_cells(*zip(*rounds, strict=True), target=1)
    print_table([HEAD, [f"CPU, {pages:,} pages of one origin", *cells]])


def run_many_origins(source: Path | None, size: float) -> None:
    few, many, cache = (round(count * size) for count in (400, 4000, 300))
    sides = [OURS_BROAD, {**OURS_BROAD, "RFC9309_CACHE_SIZE": cache}, BUILT_IN]
    with proxy_for(usable_files(source)) as proxy:
        ours, *large = crawl_all(proxy, sides, many, 2)
        small = crawl_all(proxy, sides[1:], few, 2)
    growth = [b["memory"] - a["memory"] for a, b in zip(small, large, strict=True)]
    print_table(
        [
            HEAD,
            [f"CPU, {many:,} origins of 2 pages", *cpu_cells([ours], [large[1]], target=1)],
            [
                f"Memory growth from {few:,} to {many:,} origins, cache of {cache:,}",
                *(f"{megabytes:.0f} MB" for megabytes in growth),
                *against(0.25, growth[0] / growth[1]),
            ],
        ]
    )


def run_queued_hosts(source: Path | None, size: float) -> None:
    hosts = round(20_000 * size)
    with proxy_for(usable_files(source)) as proxy:
        job = {"spider": "hosts", "proxy": proxy, "hosts": hosts, "sample": hosts // 10}
        sides = crawl_in_turns([OURS, BUILT_IN], **job)
    require(all(side["files"] >= side["pages"] for side in sides), "Files are missing", sides)
    ours, theirs = (side["cpu_a_page"] for side in sides)
    times = [f"{seconds * 1000:.1f} ms" for seconds in (ours, theirs)]
    print_table(
        [HEAD, [f"CPU a page, {hosts:,} hosts queued", *times, *against(0.5, ours / theirs)]]
    )


def run_wildcards(source: Path | None, size: float) -> None:
    # Their pieces are too short to index, so each rule is tried for each URL.
    words = product(string.ascii_lowercase, repeat=3)
    rules = "".join(f"Disallow: /*{'*'.join(word)}*/*/*/*.js\n" for word in words)
    rules = rules[: rules.rindex("\n", 0, 500 * 1024 - 100)]
    pages = round(1000 * size)
    with proxy_for([f"User-agent: *\nCrawl-delay: 0.001\n{rules}".encode()]) as proxy:
        sides = crawl_all(proxy, [OURS, {**OURS, "RFC9309_OBEY_CRAWL_DELAY": False}], 1, pages)
    cells = cpu_cells(*([side] for side in sides), target=1.25)
    print_table(
        [
            ["Work", "With a delay", "Without", *HEAD[3:]],
            [f"CPU, {pages:,} pages under 500 KiB of wildcards", *cells],
        ]
    )


def run_large(source: Path | None, size: float) -> None:
    step = round(20_000 * size)
    with proxy_for(usable_files(source)) as proxy:
        [figures] = crawl_all(proxy, [OURS_BROAD], 5 * step, 2, "watched")
    rows, before = [["Origins", "CPU per origin", "Peak memory"]], 0.0
    for number, (cpu, memory) in enumerate(figures["marks"], 1):
        rows.append(
            [f"{number * step:,}", f"{(cpu - before) / step * 1000:.2f} ms", f"{memory:.0f} MB"]
        )
        before = cpu
    print_table(rows)
    print(f"Longest stall of the reactor: {figures['stall']:.2f} s")
    print(f"Longest garbage collection: {figures['collection']:.2f} s")
