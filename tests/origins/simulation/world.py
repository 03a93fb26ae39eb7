"""What the workers share: a clock, a store, sites, and the user's rules for them."""

import heapq
from dataclasses import dataclass
from functools import cache
from itertools import count

from scrapy_rfc9309.origins.pause import Reply
from scrapy_rfc9309.origins.record import Fetch
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.usage.tdmrep import TdmRep

DELAYS = (0, 0, 0.3, 2, 20, 120)
TIMEOUT = 40.0  # of a download that hangs
TROUBLES = (
    *(Reply(status) for status in (200, None, 403, 429, 502, 503)),
    *(Reply(429, 3), Reply(429, 90), Reply(503, 5000), Reply(403, challenge="Cloudflare")),
)


class Clock:
    """A job is a generator. It yields seconds, or a function that is given the way to go on."""

    def __init__(self):
        self.now, self.due, self._order = 1.8e9, [], count()

    def at(self, time, worker, step):
        heapq.heappush(self.due, (max(time, self.now), next(self._order), worker, step))

    def run(self, worker, job):
        wait = next(job, None)
        if callable(wait):
            wait(lambda: self.run(worker, job))
        elif wait is not None:
            self.at(self.now + wait, worker, lambda: self.run(worker, job))


class Store:
    def __init__(self, clock):
        self._clock, self._leases = clock, {}
        self.records, self.refusals, self.pauses = {}, {}, {}

    def lease(self, lease):
        owner, left = self.lease_holder(lease.name) or (lease.owner, 0.0)
        if owner not in (lease.owner, lease.replaces):
            return left
        self._leases[lease.name] = lease.owner, self._clock.now + lease.seconds
        return 0.0

    def lease_holder(self, name):
        owner, until = self._leases.get(name, ("", 0.0))
        return (owner, until - self._clock.now) if until > self._clock.now else None


def version(rng):
    """The version of a file is its content: the prefix that it forbids, and the delay."""
    return f"{rng.choice(['/none', '/a/', '/b/', '/$'])} {rng.choice(DELAYS)}"


@dataclass
class Site:
    version: str
    broken: int  # what its pages under /broken/ answer
    file_trouble: list | None = None  # the replies between which it picks
    page_trouble: list | None = None
    home_trouble: list | None = None  # a maintenance page or a CDN answers unlike the other pages
    serves_since: float = 0.0

    def change(self, rng, now):
        what, trouble = rng.random(), rng.sample(TROUBLES, rng.choice([1, 1, 2, 3]))
        if what < 0.4:
            self.version = version(rng)
        elif what < 0.6:
            self.file_trouble = None if self.file_trouble else trouble
        else:
            self.page_trouble = None if self.page_trouble else trouble
            self.home_trouble = self.page_trouble and rng.choice([trouble, [rng.choice(TROUBLES)]])
            self.serves_since = float("inf") if self.page_trouble else now

    def answer(self, url, rng):
        """The reply, and how long it takes."""
        trouble = self.file_trouble if url.endswith((".txt", ".json")) else self.page_trouble
        trouble = self.home_trouble if url.endswith("/") else trouble
        reply = rng.choice(trouble) if trouble else Reply(self.broken if "/broken/" in url else 200)
        hangs = reply.status is None and rng.random() < 0.3
        return reply, TIMEOUT if hangs else rng.choice([0.02, 0.1, 0.1, 3]) * rng.random()

    def fetch_of(self, name, reply, now):
        status, challenge = reply.status, reply.challenge
        if status == 200:
            version = self.version
            if name == "tdmrep.json":
                version = "/b/ 0" if version.startswith("/a/") else "/a/ 0"
            return Fetch("fetched", now, "bot", status, version=version)
        is_missing = status == 403 and not (challenge and name == "tdmrep.json")
        outcome = "missing" if is_missing else "unreachable"
        return Fetch(outcome, now, "bot", status, challenge=challenge, trouble="refused")


def forbids(fetch, url):
    path = "/" + url.split("/", 3)[3] + "$"
    return bool(fetch and fetch.version and path.startswith(fetch.version.split()[0]))


@cache
def parsed(name, version):
    prefix, delay = (version or "/none 0").split()
    if name == "tdmrep.json":
        return TdmRep.parse(f'[{{"location": "{prefix}", "tdm-reservation": 1}}]'.encode())
    return RobotsTxt.parse(f"User-agent: *\nDisallow: {prefix}\nCrawl-delay: {delay}".encode())
