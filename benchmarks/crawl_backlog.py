"""Getting past the requests that wait for one slow origin, under JOBDIR.

The origin has a Crawl-delay of 1 s, which Scrapy's side is given as the delay of its download slot.
Its requests pass the duplicate filter into Scrapy's disk queue, and 100 pages of a healthy origin
follow them. Both sides close when those have come, and must keep every request that they did not
send. CPU and memory are the whole process's, the close included. If the cost is linear, the ratio
is the same at each size.
"""

from pathlib import Path

from benchmarks.crawl_runs import BUILT_IN, HEAD, OURS, against, crawl_in_turns, require
from benchmarks.crawl_server import proxy_for
from benchmarks.measure import print_table

COUNTS = (21_000, 100_000, 500_000)
HEALTHY = 100
SIDES = [
    {**OURS, "JOBDIR": "job"},
    {**BUILT_IN, "JOBDIR": "job", "DOWNLOAD_SLOTS": {"site0.example": {"delay": 1}}},
]


def run(source: Path | None, size: float) -> None:
    rows, counts, our_cpu = [HEAD], [round(count * size) for count in COUNTS], []
    with proxy_for([b"User-agent: *\nCrawl-delay: 1", b""]) as proxy:
        for count in counts:
            job = {"spider": "backlog", "proxy": proxy, "count": count, "healthy": HEALTHY}
            ours, theirs = sides = crawl_in_turns(SIDES, **job)
            is_whole = all(side["pages"] + side["kept"] == count + HEALTHY for side in sides)
            require(is_whole, "A crawl lost requests", sides)
            our_cpu.append(ours["cpu"])
            rows.append(
                [
                    f"CPU to get past {count:,} paced requests under JOBDIR",
                    *(f"{side['cpu']:.1f} s" for side in sides),
                    *against(2, ours["cpu"] / theirs["cpu"]),
                ]
            )
    rows.append(
        [
            f"Memory with {counts[-1]:,} of them",
            *(f"{side['memory']:.0f} MB" for side in sides),
            *against(1.1, ours["memory"] / theirs["memory"]),
        ]
    )
    print_table(rows)
    for step in (1, 2):
        each = (our_cpu[step] - our_cpu[step - 1]) / (counts[step] - counts[step - 1])
        print(f"Our CPU a request, {counts[step - 1]:,} to {counts[step]:,}: {each * 1000:.2f} ms")
    print()
