"""The commands on a very large store: `python -m benchmarks.large_store [FOLDER]`."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import cycle
from pathlib import Path

from scrapy_rfc9309.origins.decision import Skip, decide
from scrapy_rfc9309.origins.record import Fetch, record_after, version_of
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import Batch, NewFetch

from .corpus import real_files
from .measure import main, print_table

ORIGINS = 100_000
# The busiest origins get nearly all skips. That is the hard case, as the report opens them.
BUSY_ORIGINS = 20
SKIPS_EACH = 45_001
AGENT = "owlbot"
OUR_GROUP = b"User-agent: owlbot\nDisallow: /private/\n\n"
ROUNDS = 3

URL = "https://site0.example/private/0"
COMMANDS = [
    ["why", URL],
    ["history", "site0.example"],
    ["report"],
    ["report", "--html", "report.html"],
    ["skipped"],
    ["skipped", "--urls"],
]


def fill(path: Path, files: list[bytes], skips_by_origin: list[int]) -> None:
    now, batch = time.time(), Batch()
    verdict = RobotsTxt.parse(OUR_GROUP).check(URL, AGENT)
    with closing(open_store(f"sqlite:///{path}")) as store:
        for number, (skips, file) in enumerate(zip(skips_by_origin, cycle(files))):
            origin, body = f"https://site{number}.example", OUR_GROUP + file
            fetch = Fetch("fetched", now, AGENT, 200, version=version_of(body), size=len(body))
            record = record_after(origin, None, fetch)
            batch.fetches.append(NewFetch(origin, fetch, body))
            batch.requests[origin, AGENT] = 2 * skips
            for page in range(skips):
                url = f"{origin}/private/{page}"
                decision = decide(url, AGENT, origin, record, "fresh", verdict)
                batch.skips.append(Skip(decision, "disallowed", now, "shop", f"{origin}/"))
            if len(batch.skips) >= 500:
                store.write(batch, now)
                batch = Batch()
        store.write(batch, now)


def seconds(command: list[str], store: Path) -> float:
    """From the process's start to its end."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "scrapy_rfc9309.explain", *command, "--store", store],
        cwd=store.parent,
        stdout=subprocess.DEVNULL,
    )
    if done.returncode not in (0, 1):
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start


def run(source: Path | None) -> None:
    files = real_files(source)
    skips = [SKIPS_EACH] * BUSY_ORIGINS + [1] * (ORIGINS - BUSY_ORIGINS)
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.sqlite3"), Path(folder, "large.sqlite3")
        fill(small, files, [1])
        fill(large, files, skips)
        rows = [["Command", "One origin, one skip", "Large store", "Ratio"]]
        for command in COMMANDS:
            turns = [(seconds(command, small), seconds(command, large)) for _ in range(ROUNDS)]
            base, taken = map(min, zip(*turns, strict=True))
            name = " ".join([command[0], *(word for word in command if word.startswith("--"))])
            rows.append([name, f"{base:.2f} s", f"{taken:.2f} s", f"{taken / base:.1f}"])
        store_size, page_size = (
            f.stat().st_size / 1e6 for f in (large, Path(folder, "report.html"))
        )
    print(f"{ORIGINS:,} origins and {sum(skips):,} skips in {store_size:.0f} MB of SQLite.")
    print(f"Best of {ROUNDS} on {os.cpu_count()} cores. The report file has {page_size:.1f} MB.\n")
    print_table(rows)


if __name__ == "__main__":
    main(run)
