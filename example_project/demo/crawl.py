"""`make demo`: a dry run, a real crawl, a purpose and a rate limit; `why` and the report."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

from demo.web import Site
from scrapy_rfc9309.origins.record import HOUR, Fetch, version_of
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import Batch, NewFetch

STORE_FILE = Path(".scrapy/demo.sqlite3")
STORE = f"sqlite:///{STORE_FILE}"
LOG_FILE = ".scrapy/demo.log"

SHOP_RULES = """\
# The shop's robots.txt
User-agent: *
Disallow: /

User-agent: quillbot
Disallow: /private/
Allow: /private/press-kit.html
Disallow: /*?sort=
"""
NEWS_RULES = "User-agent: *\nDisallow: /drafts/\n"
SLOW_RULES = "User-agent: *\nCrawl-delay: 1\n"
GALLERY_RULES = "User-agent: *\nContent-Usage: /art/ train-ai=n\n"


def remember_an_outage(origin):
    """Store what earlier crawls would have, as the demo cannot wait out the 12-hour stop."""
    now, body = time.time(), NEWS_RULES.encode()
    known = {"agent": "quillbot/1.0", "status": 200, "version": version_of(body), "size": len(body)}
    copy = Fetch("fetched", now - 40 * HOUR, **known)
    failure = Fetch("unreachable", now - 13 * HOUR, agent="quillbot/1.0", status=503)
    store = open_store(STORE)
    store.write(Batch(fetches=[NewFetch(origin, copy, body), NewFetch(origin, failure, b"")]), now)
    store.close()


def run(title, module, *arguments, statuses=(0,)):
    print(f"\n== {title}\n", flush=True)
    if subprocess.call([sys.executable, "-m", module, *arguments]) not in statuses:
        sys.exit(f"That failed. The crawl's log is example_project/{LOG_FILE}")


def explain(*arguments, status=0):
    arguments = (*arguments, "--store", STORE)
    title = f"In example_project/: scrapy-rfc9309 {' '.join(arguments)}"
    run(title, "scrapy_rfc9309.explain", *arguments, statuses=[status])


def crawl(title, spider, site, *options, **settings):
    settings = {"RFC9309_STORE": STORE, "AUTOTHROTTLE_ENABLED": False, **settings}
    for name, value in settings.items():
        options += ("-s", f"{name}={value}")
    run(
        title,
        "scrapy",
        "crawl",
        spider,
        "-a",
        f"url={site.origin}/",
        "--logfile",
        LOG_FILE,
        *options,
    )


def show_received(sites):
    print("\n== What the servers received, and when the last came\n")
    start = min(at for site in sites for at, _ in site.received)
    for site in sites:
        paths = " ".join(path for _, path in site.received)
        print(f"{site.origin}  {site.received[-1][0] - start:4.1f} s  {paths}")


def dry_run(shop, sites):
    crawl(
        "A dry run, as of a crawl that has ignored robots.txt so far",
        *("links", shop),
        ROBOTSTXT_OBEY=False,
        RFC9309_DRY_RUN=True,
    )
    log = Path(LOG_FILE).read_text()
    print(re.search(r"Dry run: .*(\n(?!\d{4}-).*)*", log)[0])
    for site in sites:
        site.received.clear()


def crawl_with_a_purpose():
    tags = {"/sketch": '<meta name="robots" content="noai">'}
    gallery = Site(GALLERY_RULES, ["/", "/about", "/sketch", "/art/sunrise"], tags)
    items = STORE_FILE.with_suffix(".jsonl")
    title = "Collecting for AI training, where robots.txt refuses /art/ and a tag refuses /sketch"
    crawl(title, "corpus", gallery, "-O", str(items))
    kept = sorted(json.loads(line)["url"] for line in items.read_text().splitlines())
    print(*(f"kept     {url}" for url in kept), sep="\n")


def crawl_a_rate_limited_site():
    busy = Site(404, [f"/{number}" for number in range(1, 60)], rate=10)
    crawl("A site of 60 pages that serves 10 a second, and answers 429 to any more", "links", busy)
    served = len(busy.received) - 1 - busy.refused
    seconds = busy.received[-1][0] - busy.received[0][0]
    print(f"It served {served} requests in {seconds:.1f} s, and refused {busy.refused}.")
    print(*re.findall(r"WARNING: .* too fast.*", Path(LOG_FILE).read_text()))


def main():
    blog = Site(404, ["/", "/private/anything-goes"])
    down = Site(503, ["/"])
    news = Site(503, ["/", "/today", "/drafts/scoop"])
    slow = Site(SLOW_RULES, ["/", "/a", "/b", "/c"])
    shop_links = ["/shoes", "/shoes?sort=price", "/private/orders", "/private/press-kit.html"]
    others = [f"{site.origin}/" for site in (blog, down, news, slow)]
    shop = Site(SHOP_RULES, shop_links + others)
    sites = {
        shop: "has rules, with a group for quillbot",
        blog: "answers 404, so everything is allowed",
        down: "answers 503, and there is no copy",
        news: "has answered 503 for 13 hours, and the store has its last good copy",
        slow: "asks for a Crawl-delay of 1 s, which slows no other site",
    }
    print("== The web, and its robots.txt files\n")
    for site, description in sites.items():
        print(f"{site.origin}  {description}")

    STORE_FILE.parent.mkdir(exist_ok=True)
    for old in STORE_FILE.parent.glob("demo.*"):
        old.unlink()
    remember_an_outage(news.origin)
    dry_run(shop, sites)
    title = "Switched on (a stopped origin's requests are held for 3 s here, and 5 min by default)"
    crawl(title, "links", shop, RFC9309_HOLD_TIMEOUT=3)
    show_received(sites)
    crawl_with_a_purpose()
    crawl_a_rate_limited_site()

    explain("why", f"{shop.origin}/private/orders", status=1)  # 1: it was skipped
    explain("report", "--html", "report.html")
    print(f"\nThe report is example_project/report.html, the log example_project/{LOG_FILE}")


if __name__ == "__main__":
    main()
