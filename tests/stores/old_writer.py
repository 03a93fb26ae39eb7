"""Fills a store through release 77027b1 or 90be290, and prints what that release reads back.

    python old_writer.py URL NOW

`contents` also runs under the present release, so the two accounts can be compared.
"""

import json
import sys
from collections import Counter
from dataclasses import asdict, replace

from scrapy_rfc9309 import RobotsTxt
from scrapy_rfc9309.origins.decision import Skip, decide
from scrapy_rfc9309.origins.record import DAY, Fetch, record_after, version_of
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import Batch, DryRunPace, NewFetch

SHOP = "http://shop.example"
BODY = b"User-agent: *\r\nDisallow: /p # caf\xe9\r\n"
PAUSED, OVER, ENDED = (f"http://{name}.example" for name in ("paused", "over", "ended"))


def skip_of(path, at, agent="owlbot/1", cause="disallowed", **details):
    verdict = RobotsTxt.parse(BODY).check(path, agent)
    decision = decide(SHOP + path, agent, SHOP, None, "fresh", verdict)
    return Skip(decision, cause, at, "shöp", f"{SHOP}/", **details)


def fill(store, now):
    for ago, agent, body in ((3, "owlbot/1", b"old"), (2, "owlbot/1", BODY), (1, "", BODY)):
        fetch = Fetch("fetched", now - ago * DAY, agent, 200, version=version_of(body))
        store.write(Batch([NewFetch(SHOP, fetch, body)]), fetch.at)
    skips = [
        *(skip_of(f"/p{number}", now) for number in range(3)),
        skip_of("/p0", now, cause="dry_run"),
        skip_of("/p-login", now, cause="discarded", requested_url="http://other.example/a"),
        skip_of("/p-browser", now, agent="Mozilla/5.0"),
    ]
    pace = DryRunPace(SHOP, "shöp", "run", now, now, 5, 2.0)
    requests = Counter({(SHOP, "owlbot"): 9})
    store.write(Batch(skips=skips, requests=requests, dry_run_paces=[pace]), now)
    store.write(Batch(skips=[skip_of("/p-kept", now)], keep_days=365), now)
    store.write(Batch(pauses={PAUSED: now + 300, ENDED: now - 5}), now)
    if hasattr(store, "runs"):
        fill_format3(store, now, fetch)


def fill_format3(store, now, fetch):
    from scrapy_rfc9309.origins.refusal import Refusal

    from scrapy_rfc9309.origins.site_orders import SiteOrder, SiteSettings
    from scrapy_rfc9309.origins.sites import SiteRule
    from scrapy_rfc9309.runs import WorkerRun

    paused = Refusal(PAUSED, "paused", "HTTP 503", now - 9, now, now + 300, 2, "/api?key=hunter2")
    over = replace(paused, origin=OVER, state="over", answer="HTTP 502", until=0.0)
    ended = replace(paused, origin=ENDED, until=now - 5)
    run = WorkerRun(id="1", spider="shöp", crawler="owlbot", host="h", pid=1, started=now, at=now)
    batch = Batch(
        pauses={OVER: now + 100},
        refusals={one.origin: one for one in (paused, over, ended)},
        tdmreps=[(record_after(SHOP, None, fetch), b"[]")],
        runs=[run],
        site_orders=[SiteOrder("gone.example", "block", now, "ann")],
        site_settings=[SiteSettings("shöp", now, now, (SiteRule("a.example", delay=2.0),))],
    )
    store.write(batch, now)


def contents(store, has_format3):
    crawlers = [record.crawler for record in store.records(SHOP)]
    versions = [fetch for name in crawlers for fetch in store.versions(SHOP, name)]
    found = {
        "usage": sorted(store.usage(), key=lambda used: used.crawler),
        "timelines": [kept for name in crawlers for kept in store.timeline(SHOP, name)],
        "bodies": [store.body(SHOP, fetch.version).hex() for fetch in versions],
        "skips": sorted(store.skips(), key=lambda skip: (skip.decision.url, skip.cause)),
        "redirected": store.skips_of("http://other.example/a"),
        "one page": sorted(store.skips_of(f"{SHOP}/p0"), key=lambda skip: skip.cause),
        "paces": store.dry_run_paces(),
    }
    if has_format3:
        record, body = store.tdmrep(SHOP, "")
        found["tdmrep"] = [record, body.hex()]
        found["runs"] = store.runs()
        found["sites"] = [*store.site_orders(0), *store.site_settings(0)]
    return json.loads(json.dumps(found, default=asdict))


if __name__ == "__main__":
    opened = open_store(sys.argv[1])
    fill(opened, float(sys.argv[2]))
    print(json.dumps(contents(opened, hasattr(opened, "runs"))))
    opened.close()
