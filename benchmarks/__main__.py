"""`make bench`: one file, hostile files, then whole crawls. Each module states its method."""

import argparse
import sys
from functools import partial
from pathlib import Path

from benchmarks import (
    check_corpus,
    crawl,
    crawl_backlog,
    crawl_mix,
    crawl_options,
    distant_redis,
    hostile,
    matcher,
    rate_limits,
)

BENCHMARKS = {
    "matcher": lambda source, size: matcher.run(source),
    "hostile": lambda source, size: hostile.run(source),
    "one-origin": crawl.run_one_origin,
    "many-origins": crawl.run_many_origins,
    "queued-hosts": crawl.run_queued_hosts,
    "wildcards": crawl.run_wildcards,
    "mix": partial(crawl_mix.run, redis=False),
    "mix-redis": partial(crawl_mix.run, redis=True),
    "distant-redis": distant_redis.run,
    "rate-limits": rate_limits.run,
    "backlog": crawl_backlog.run,
    "fetched-file": crawl_options.run_fetched_file,
    "purpose": crawl_options.run_purpose,
    "signing": crawl_options.run_signing,
}
ONLY_BY_NAME = {
    "large": crawl.run_large,
    "check-corpus": check_corpus.run,
    "rate-limits-long": rate_limits.run_long,
}


def main() -> None:
    known = BENCHMARKS | ONLY_BY_NAME
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("source", nargs="?", type=Path, help="a folder or tar of robots.txt files")
    parser.add_argument(
        "--only", action="append", choices=known, help="run just this one; can be repeated"
    )
    parser.add_argument(
        "--size", type=float, default=1, help="the crawls' size: 0.1 is a tenth, for a quick look"
    )
    options = parser.parse_args()
    if not options.size >= 0.01:
        parser.error("--size must be 0.01 or more")
    for name in options.only or BENCHMARKS:
        try:
            known[name](options.source, options.size)
        except FileNotFoundError as error:
            parser.error(str(error))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
