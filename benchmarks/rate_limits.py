"""Crawls of a real nginx whose `limit_req` allows 4 requests a second.

Each crawl has a server and a limit of its own. Pages, refusals and the time from the first request
to the last come from nginx's log, so the witnesses that we ask for count as refusals if refused,
and never as pages. Three workers share an SQLite store, and each has a third of the pages.
"By hand" is Scrapy with the best DOWNLOAD_DELAY: 4% above the limit's, and without jitter.
The crawls of one row run at the same time, as they spend it waiting.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks.crawl_runs import BUILT_IN, OURS, crawl_alone, require
from benchmarks.measure import print_table
from tests.support.web import free_port, wait_until

RATE, PAGES, MANY_PAGES = 4, 200, 2000
CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {}
http {
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
  scgi_temp_path .;
  log_format answers '$msec $status $request_uri';
  limit_req_zone $server_port zone=site:1m rate=%(rate)dr/s;
  server {
    listen 127.0.0.1:%(port)d;
    access_log answers.log answers;
    root .;
    location = /robots.txt { access_log off; return 200 "User-agent: *\\nDisallow: /private\\n"; }
    location / { limit_req zone=site %(burst)s; limit_req_status %(status)d; try_files /page =404; }
  }
}
"""


class Limit(NamedTuple):
    status: int
    burst: int
    workers: int

    def __str__(self) -> str:
        burst = f"a burst of {self.burst}" if self.burst > 1 else "no burst"
        return f"{self.status}, {burst}, {self.workers} worker{'s' * (self.workers > 1)}"


def sides(workers: int) -> dict[str, dict]:
    by_hand = {"DOWNLOAD_DELAY": 1.04 * workers / RATE, "DOWNLOAD_DELAY_JITTER": 0}
    return {
        "Ours": OURS,
        "Scrapy": BUILT_IN,
        "With AutoThrottle": {**BUILT_IN, "AUTOTHROTTLE_ENABLED": True},
        "By hand": {**BUILT_IN, **by_hand},
    }


@contextmanager
def nginx(limit: Limit) -> Iterator[tuple[str, Path]]:
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    if not program:
        raise FileNotFoundError("this benchmark needs nginx")
    port = free_port()
    burst = f"burst={limit.burst - 1} nodelay" if limit.burst > 1 else ""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "page").write_text("page")
        values = {"rate": RATE, "port": port, "burst": burst, "status": limit.status}
        (folder / "nginx.conf").write_text(CONFIG % values)
        with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf"]) as server:
            try:
                wait_until((folder / "nginx.pid").exists)
                yield f"http://127.0.0.1:{port}", folder
            finally:
                server.terminate()


def crawl(limit: Limit, settings: dict, pages: int) -> str:
    """The cell of the table."""
    with nginx(limit) as (origin, folder), ThreadPoolExecutor(limit.workers) as pool:
        settings = {**settings, "RFC9309_STORE": f"sqlite:///{folder}/store"}
        settings["LOG_LEVEL"] = "CRITICAL"  # Scrapy logs each page that it loses
        urls = [f"{origin}/{number}" for number in range(pages)]
        workers = [
            pool.submit(crawl_alone, settings, spider="listed", urls=urls[first :: limit.workers])
            for first in range(limit.workers)
        ]
        received = sum(worker.result()["pages"] for worker in workers)
        answers = [line.split() for line in (folder / "answers.log").read_text().splitlines()]
    served = {path for _, status, path in answers if status == "200" and path != "/"}
    require(len(served) == received, "The spiders did not get what was served", received)
    refusals = sum(status != "200" for _, status, _ in answers)
    seconds = float(answers[-1][0]) - float(answers[0][0])
    return f"{received:,} pages, {refusals} refusals, {seconds:.0f} s"


def run(source: Path | None, size: float) -> None:
    pages = round(PAGES * size)
    rows = [[f"{pages} pages, at best {pages / RATE:.0f} s", *sides(1)]]
    for workers, status, burst in product((1, 3), (429, 503), (5, 1)):
        limit = Limit(status, burst, workers)
        with ThreadPoolExecutor(len(sides(workers))) as pool:
            cells = [pool.submit(crawl, limit, side, pages) for side in sides(workers).values()]
        rows.append([str(limit), *(cell.result() for cell in cells)])
    print_table(rows)


def run_long(source: Path | None, size: float) -> None:
    pages = round(MANY_PAGES * size)
    limits = [Limit(429, 5, 1), Limit(503, 1, 1), Limit(429, 5, 3), Limit(503, 1, 3)]
    with ThreadPoolExecutor(len(limits)) as pool:
        cells = [pool.submit(crawl, limit, OURS, pages) for limit in limits]
    rows = [[str(limit), cell.result()] for limit, cell in zip(limits, cells, strict=True)]
    print_table([[f"{pages:,} pages, at best {pages / RATE:.0f} s", "Ours"], *rows])
