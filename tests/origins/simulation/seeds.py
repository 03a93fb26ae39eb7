"""Makes a fleet, its settings, its sites and its mishaps from a seed."""

import math
from functools import partial
from random import Random

from scrapy_rfc9309.origins.holding import HoldPolicy
from scrapy_rfc9309.origins.machine import Rules
from scrapy_rfc9309.origins.messages import SiteChanged
from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.origins.reply import Reply
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.throttle import Backoff

from .fleet import Crawl, Fleet
from .invariants import Broken
from .sites import FixedWindow, Site, Spell, TokenBucket
from .worker import Request

DELAYS = (0, 0, 0, 0, 0.3, 2, 20, 120)
FAILURES = (
    *(Reply(status) for status in (None, 429, 430, 500, 503, 530)),
    *(Reply(429, 3), Reply(403, 90), Reply(503, 5000), Reply(403, challenge="Cloudflare")),
)


def simulate(seed):
    """Returns how often each kind of action and end was seen."""
    fleet, unasked = fleet_of(seed), fleet_of(seed)
    unasked.judge.is_asking = False
    try:
        fleet.run()
        unasked.run()
        if fleet.judge.history != unasked.judge.history:
            raise Broken("asking for a status has changed a decision")
    except Exception as error:
        again = f"make simulate SEEDS={seed}-{seed} ARGS=--history"
        raise Broken(f"seed {seed}: {error}. Repeat it with: {again}") from error
    return fleet.judge.seen


def fleet_of(seed):
    rng = Random(seed)
    crawl = _crawl(rng)
    sites = {f"http://s{number}.test": _site(rng) for number in range(rng.choice([1, 1, 2]))}
    fleet = Fleet(sites, _rules(rng, crawl), crawl, seed)
    for site in sites.values():
        # robots.txt is not paced. If it expired before each page, it would take each page's token.
        site.limits_robots_txt = fleet.rules.policy.ttl == DAY
    broken_share = rng.choice([0, 0, 0.1, 0.8])
    for worker in range(rng.choice([1, 1, 2, 3])):
        numbers = range(100 * worker, 100 * worker + rng.choice([2, 8, 16, 30]))
        fleet.add_worker([_request(rng, fleet, number, broken_share) for number in numbers])

    span = rng.choice([3, 30, 300])
    mishaps = [_change_robots_txt, _toggle_file_trouble, _begin_spell, _change_rule, _stop_worker]
    for mishap in rng.choices(mishaps, [2, 1, 3, 2, 1], k=rng.randint(0, 8)):
        at = fleet.began + (span * rng.random() if rng.random() < 0.9 else 0.0)
        fleet.clock.at(at, None, partial(mishap, rng, fleet, rng.choice(list(sites))))
    return fleet


def _crawl(rng):
    return Crawl(
        slots=rng.choice([1, 4, 16]),
        connections=rng.choice([1, 8]),
        is_lifo=rng.random() < 0.5,
        can_keep=rng.random() < 0.5,
        has_cache=rng.random() < 0.2,
        spread=rng.choice([0, 0, 5, 100]),
        tokens=rng.choice([0, 0, 0, 0.3, 1]),
        slow_middlewares=rng.choice([0, 0, 0.2]),
    )


def _rules(rng, crawl):
    return Rules(
        Policy(ttl=rng.choice([1, 15, 200, DAY, DAY]), outage_stop=rng.choice([100, DAY])),
        rng.choice([HoldPolicy(), HoldPolicy(), HoldPolicy(40, 10), HoldPolicy(0, 0)]),
        Backoff(5, rng.choice([0, 30, 600, 600, 600])),
        longest_delay=rng.choice([0, 60, 600, 600]),
        purposes=("ai-train",) if rng.random() < 0.3 else (),
        is_dry_run=rng.random() < 0.05,
        is_replay=crawl.has_cache and rng.random() < 0.2,
    )


def _site(rng):
    bucket = TokenBucket(rng.choice([0.5, 2, 10]), burst=rng.choice([0, 5]))
    window = FixedWindow(rng.choice([5, 20]), seconds=rng.choice([1, 10, 60]))
    return Site(
        version=_version(rng),
        latencies=rng.choice([(0.05,), (0.02, 0.1, 0.1, 2)]),
        broken=rng.choice([429, 500, 503]),
        limiter=rng.choice([None, None, bucket, window]),
        too_fast=rng.choice([429, 429, 503]),
        sends_retry_after=rng.random() < 0.5,
        error_rate=rng.choice([0, 0, 0, 0.05, 0.4]),
    )


def _version(rng):
    return f"{rng.choice(['/none', '/a/', '/b/', '/$'])} {rng.choice(DELAYS)}"


def _request(rng, fleet, number, broken_share):
    name = rng.choice(list(fleet.sites))
    folder = "broken" if rng.random() < broken_share else rng.choice("abc")
    return Request(
        name,
        f"{name}/{folder}/{number}",
        kind="direct" if rng.random() < 0.15 else "page",
        method="POST" if rng.random() < 0.05 else "GET",
        is_cached=fleet.rules.is_replay or (fleet.crawl.has_cache and rng.random() < 0.4),
    )


def _change_robots_txt(rng, fleet, name):
    fleet.sites[name].version = _version(rng)


def _toggle_file_trouble(rng, fleet, name):
    site, replies = fleet.sites[name], [Reply(200), Reply(403), *FAILURES]
    site.file_trouble = None if site.file_trouble else rng.sample(replies, rng.choice([1, 1, 3]))


def _begin_spell(rng, fleet, name):
    now, replies = fleet.clock.now, rng.sample(FAILURES, rng.choice([1, 1, 3]))
    seconds = rng.choice([1, 10, 30, 200, math.inf])
    fleet.sites[name].spells.append(Spell(replies, now, now + seconds, rng.random() < 0.3))


def _change_rule(rng, fleet, name):
    def tell(worker):
        worker.receive(worker.origins[name], SiteChanged(fleet.site_rules[name]))

    delay, hold = rng.choice([*DELAYS, 500]), fleet.clock.now + 60 * rng.random()
    changes = [{"delay": delay}] * 3 + [{"min_delay": delay}, {"hold_until": hold}]
    change = rng.choice([*changes, {"block": True}, {"obey": False}, None])
    fleet.site_rules[name] = change and SiteRule(name, **change)
    for worker in fleet.workers:
        worker.after(rng.random(), partial(tell, worker))


def _stop_worker(rng, fleet, _name):
    worker = rng.choice(fleet.workers)
    if rng.random() < 0.5:
        fleet.kill(worker)
    else:
        worker.after(0, worker.interrupt)
