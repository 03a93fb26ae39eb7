"""Writes the fixtures beside it. Run it in this folder with release 1e00578 on PYTHONPATH:

    python write.py redis://127.0.0.1:PORT/0

The database must be empty. `first` is a store before the upgrade, and `later` what a worker that
was still running adds to it afterwards.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import redis

from scrapy_rfc9309 import RobotsTxt
from scrapy_rfc9309.origins.decision import Skip, decide
from scrapy_rfc9309.origins.record import DAY, HOUR, Fetch, version_of
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import FORMAT, Batch, NewFetch

NOW = 1_800_000_000.0
OLD, NEW = b"User-agent: *\nDisallow: /old\n", b"User-agent: *\r\nDisallow: /p # caf\xe9\r\n"
SHOP, MIXED, DOWN, QUIET = (f"http://{name}.example" for name in ("shop", "mixed", "down", "quiet"))


def fetched(store, origin, agent, ago, answer, requests=0):
    if isinstance(answer, int):
        outcome = "unreachable" if answer >= 500 else "missing"
        fetch, body = Fetch(outcome, NOW - ago, agent, answer), b""
    else:
        known = {"version": version_of(answer), "size": len(answer), "max_age": 7200.0}
        fetch, body = Fetch("fetched", NOW - ago, agent, 200, **known), answer
    batch = Batch([NewFetch(origin, fetch, body)], requests=Counter({origin: requests}))
    store.write(batch, NOW - ago)


def skipped(store, origin, path, agent, ago):
    record = store.record(origin)
    verdict = record and RobotsTxt.parse(NEW).check(path, agent)
    basis, cause = ("fresh", "disallowed") if record else ("stopped", "closed")
    decision = decide(origin + path, agent, origin, record, basis, verdict)
    skip = Skip(decision, cause, NOW - ago, "shöp", f"{origin}/")
    store.write(Batch(skips=[skip], requests=Counter([origin])), NOW - ago)


def first(store):
    fetched(store, SHOP, "owlbot/1", 9 * DAY, OLD)
    fetched(store, SHOP, "owlbot/1", 5 * DAY, NEW)
    fetched(store, SHOP, "owlbot/2", HOUR, NEW, requests=10)
    skipped(store, SHOP, "/p1", "owlbot/2", 50)
    skipped(store, SHOP, "/p1", "owlbot/2", 40)
    skipped(store, SHOP, "/p2", "owlbot/2", 30)

    fetched(store, MIXED, "owlbot/1", 5 * HOUR, NEW)
    skipped(store, MIXED, "/p1", "owlbot/1", 5 * HOUR)
    fetched(store, MIXED, "badbot/1", 4 * HOUR, 403)
    fetched(store, MIXED, "Mozilla/5.0", 3 * HOUR, 503, requests=4)

    fetched(store, DOWN, "owlbot/1", 25 * DAY, OLD)
    fetched(store, DOWN, "owlbot/1", 21 * DAY, OLD)
    for days in (20, 14, 8, 2):
        fetched(store, DOWN, "owlbot/1", days * DAY, 503)

    skipped(store, QUIET, "/a", "owlbot/1", 20)


def later(store):
    fetched(store, SHOP, "owlbot/2", -HOUR, b"User-agent: *\nDisallow: /\n", requests=5)
    skipped(store, SHOP, "/p1", "owlbot/2", -HOUR)
    skipped(store, SHOP, "/p2", "owlbot/2", -HOUR)
    store.write(Batch(requests=Counter({DOWN: 2})), NOW + HOUR)


def dump(client):
    """Each key as the command that makes it again, with bytes as Latin-1."""
    for key in sorted(client.keys()):
        match client.type(key):
            case b"string":
                command = [b"SET", key, client.get(key)]
            case b"set":
                command = [b"SADD", key, *client.smembers(key)]
            case b"hash":
                command = [b"HSET", key, *sum(client.hgetall(key).items(), ())]
            case b"zset":
                pairs = client.zrange(key, 0, -1, withscores=True, score_cast_func=bytes)
                command = [b"ZADD", key, *(word for pair in pairs for word in pair[::-1])]
        yield json.dumps([word.decode("latin-1") for word in command]) + "\n"
        client.delete(key)


if __name__ == "__main__":
    assert FORMAT == 1
    client = redis.Redis.from_url(sys.argv[1])
    assert not client.keys()
    for fill in (first, later):
        Path(f"{fill.__name__}.db").unlink(missing_ok=True)
        for url in (f"sqlite:///{fill.__name__}.db", sys.argv[1]):
            store = open_store(url)
            fill(store)
            store.close()
        Path(f"{fill.__name__}.redis.jsonl").write_text("".join(dump(client)))
