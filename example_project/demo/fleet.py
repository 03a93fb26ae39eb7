"""`make fleet`: two workers on one Redis crawl a site with a Crawl-delay, beside a fast one."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import redis

from demo.web import Site

RULES = "User-agent: *\nCrawl-delay: 1\nDisallow: /private/\n"


def start_redis(folder):
    if not shutil.which("redis-server"):
        sys.exit("This needs redis-server: apt-get install redis-server, or brew install redis")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", folder]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    url = f"redis://127.0.0.1:{port}/0"
    while server.poll() is None:
        try:
            redis.Redis.from_url(url).ping()
            return server, url
        except redis.ConnectionError:
            time.sleep(0.05)
    sys.exit("redis-server did not start")


def crawl(site, redis_url, folder):
    command = [sys.executable, "-m", "scrapy", "crawl", "fleet", "-a", f"url={site.origin}/"]
    command += ["-s", "AUTOTHROTTLE_ENABLED=False", "-s", "LOG_LEVEL=ERROR"]
    outputs = [Path(folder, f"{number}.jsonl") for number in (1, 2)]
    env = {**os.environ, "REDIS_URL": redis_url}
    workers = [subprocess.Popen([*command, "-o", output], env=env) for output in outputs]
    statuses = [worker.wait() for worker in workers]
    if any(statuses):
        sys.exit("A worker failed")
    return [len(output.read_text().splitlines()) for output in outputs]


def main():
    fast = Site(404, [f"/page{number}" for number in range(30)])
    site = Site(
        RULES, [*(f"/page{number}" for number in range(8)), "/private/a", fast.origin + "/"]
    )
    print(f"Two workers crawl {fast.origin}, which has no rules, and {site.origin}:")
    print(f"\n{RULES}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        server, redis_url = start_redis(folder)
        try:
            first, second = crawl(site, redis_url, folder)
        finally:
            server.terminate()
            server.wait()
    print(f"\nOne worker got {first} page(s), the other {second}. The slow site received:\n")
    for at, path in site.received:
        print(f"{at - site.received[0][0]:6.2f} s  {path}")
    last = fast.received[-1][0] - site.received[0][0]
    print(f"\nThe fast site had all its {len(fast.received)} requests after {last:.2f} s.")


if __name__ == "__main__":
    main()
