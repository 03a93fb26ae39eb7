"""`check - --jsonl` on a million URLs of 20,000 origins, shuffled, with real robots.txt files.

A proxy on loopback plays the origins, and counts what it is asked.
"""

import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
from functools import partial
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

from benchmarks.corpus import real_files
from benchmarks.crawl_server import any_origin, serving
from benchmarks.measure import print_table


async def _counting(asked: Synchronized, files: list[bytes], url: bytes) -> tuple[int, bytes]:
    asked.value += 1
    return await any_origin(files, [], url)


def run(source: Path | None, size: float) -> None:
    urls, origins = int(1_000_000 * size), int(20_000 * size)
    asked, chance = multiprocessing.Value("l"), random.Random(1)
    with (
        serving([partial(_counting, asked, real_files(source))]) as [proxy],
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile("w+") as rows,
    ):
        for number in range(urls):
            url = f"http://site{chance.randrange(origins)}.example/news/{number}.html"
            print(f'{{"id": {number}, "url": "{url}"}}', file=rows)
        rows.seek(0)
        with subprocess.Popen(
            [sys.executable, "-m", "scrapy_rfc9309.explain", "check", "-", "--jsonl"],
            cwd=folder,
            env=os.environ | {"http_proxy": proxy, "no_proxy": "", "XDG_DATA_HOME": folder},
            stdin=rows,
            stdout=subprocess.PIPE,
        ) as check:
            answered = sum(b'"outcome": "fetched"' in line for line in check.stdout)
            used = os.wait4(check.pid, 0)[2]
    counts = (f"{count:,}" for count in (urls, answered, origins, asked.value))
    cost = f"{used.ru_maxrss * 1024 / 1e6:.0f} MB", f"{used.ru_utime + used.ru_stime:.0f} s"
    print_table(
        [("URLs", "By a file", "Origins", "Fetches", "Peak memory", "CPU"), (*counts, *cost)]
    )
