"""Sites: their files, their rate limiters, and their spells of trouble."""

import math
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from scrapy_rfc9309.origins.record import Fetch
from scrapy_rfc9309.origins.reply import Reply
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.usage.tdmrep import TdmRep

TIMEOUT = 40.0  # of a download that hangs
FILES = ("robots.txt", "tdmrep.json")


@dataclass
class TokenBucket:
    """As nginx's `limit_req` with `nodelay`: a refused request takes no token."""

    rate: float
    burst: int = 0
    _full_at: float = 0.0

    def wait(self, now):
        """The seconds until a request would be admitted. If 0, this one is."""
        early_by = self._full_at - self.burst / self.rate - now
        if early_by > 0:
            return early_by
        self._full_at = max(self._full_at, now) + 1 / self.rate
        return 0.0


@dataclass
class FixedWindow:
    most: int
    seconds: float
    _ends: float = 0.0
    _admitted: int = 0

    def wait(self, now):
        if now >= self._ends:
            self._ends, self._admitted = now + self.seconds, 0
        if self._admitted == self.most:
            return self._ends - now
        self._admitted += 1
        return 0.0


@dataclass(eq=False)
class Spell:
    """A time in which every page fails."""

    replies: list
    begins: float
    ends: float
    spares_home: bool = False  # as a CDN does


class Answer(NamedTuple):
    reply: Reply
    seconds: float
    cause: Spell | str | None = None  # of a failure. Only the judge is told.


@dataclass
class Site:
    version: str = "/none 0"  # of robots.txt: the prefix that it forbids, and its Crawl-delay
    latencies: tuple = (0.05,)
    broken: int = 429  # what its pages under /broken/ always answer
    limiter: TokenBucket | FixedWindow | None = None
    limits_robots_txt: bool = True
    too_fast: int = 429  # what the limiter answers
    sends_retry_after: bool = False
    error_rate: float = 0.0  # of 503s at random
    file_trouble: list | None = None  # the replies between which its files pick
    spells: list = field(default_factory=list)

    def answer(self, url, now, rng):
        reply, cause = self._reply(url, now, rng)
        hangs = reply.status is None and rng.random() < 0.3
        seconds = TIMEOUT if hangs else rng.choice(self.latencies) * rng.uniform(0.5, 1.5)
        return Answer(reply, seconds, cause)

    def _reply(self, url, now, rng):
        is_limited = self.limits_robots_txt or not url.endswith("robots.txt")
        if self.limiter and is_limited and (wait := self.limiter.wait(now)):
            retry_after = math.ceil(wait) if self.sends_retry_after else None
            return Reply(self.too_fast, retry_after), "limiter"
        if url.endswith(FILES):
            return rng.choice(self.file_trouble or [Reply(200)]), None
        for spell in self.spells:
            if spell.begins <= now < spell.ends and not (spell.spares_home and url.endswith("/")):
                return rng.choice(spell.replies), spell
        if "/broken/" in url:
            return Reply(self.broken), "page"
        if rng.random() < self.error_rate:
            return Reply(503), "chance"
        return Reply(200), None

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
