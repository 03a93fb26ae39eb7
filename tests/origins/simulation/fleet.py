"""Makes a fleet, its settings and its mishaps from a seed, and runs it to the end."""

import heapq
from functools import partial
from random import Random

from scrapy_rfc9309.origins.holding import HoldPolicy
from scrapy_rfc9309.origins.machine import Rules
from scrapy_rfc9309.origins.messages import SiteChanged
from scrapy_rfc9309.origins.pause import Backoff
from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.origins.sites import SiteRule

from .invariants import Broken, Judge, require
from .worker import Request, Worker
from .world import DELAYS, Clock, Site, Store, version


class Fleet:
    def __init__(self, seed, is_asking=True):
        self.rng = rng = Random(seed)
        self.is_asking = is_asking  # whether the judge calls `status` too
        self.has_cache, self.can_keep = rng.random() < 0.2, rng.random() < 0.5
        self.rules = Rules(
            Policy(ttl=rng.choice([1, 15, 200, DAY, DAY]), outage_stop=rng.choice([100, DAY])),
            rng.choice([HoldPolicy(), HoldPolicy(40, 10), HoldPolicy(40, 10), HoldPolicy(0, 0)]),
            Backoff(5, rng.choice([0, 30, 30, 600])),
            longest_delay=rng.choice([0, 60, 600, 600]),
            purposes=("ai-train",) if rng.random() < 0.4 else (),
            is_dry_run=rng.random() < 0.1,
            is_replay=self.has_cache and rng.random() < 0.2,
        )
        self.slots, self.spread = rng.choice([1, 4, 16]), rng.choice([0, 0, 5, 100])
        self.tokens, self.slow_middlewares = rng.choice([0, 0, 0.3, 1]), rng.choice([0, 0, 0.2])
        self.clock, self.workers, self.site_rules = Clock(), [], {}
        self.store, self.judge = Store(self.clock), Judge(self)
        self.sites = {
            f"http://s{n}.test": Site(version(rng), 503 if seed % 3 else 429)
            for n in rng.choice([[0], [1], [0, 1]])
        }
        for site in [*self.sites.values()] * rng.randint(0, 1):
            site.change(rng, 0.0)
        self.requests = []
        for _ in range(rng.randint(1, 3)):
            requests = [self._request() for _ in range(rng.choice([2, 8, 16, 30]))]
            self.workers.append(Worker(self, requests))
        span = rng.choice([3, 30, 300])
        for _ in range(rng.randint(0, 10)):
            mishap = rng.choices([self._change_site, self._change_rule, self._kill], [6, 3, 1])[0]
            self.clock.at(self.clock.now + span * rng.random(), None, mishap)

    def _request(self):
        rng, name = self.rng, self.rng.choice(list(self.sites))
        section = rng.choice(["a", "b", "c"] if name < "http://s1" else ["broken"] * 5 + ["c"])
        url = f"{name}/{section}/{len(self.requests)}"
        request = Request(name, url, "direct" if rng.random() < 0.15 else "page")
        request.is_cached = self.rules.is_replay or (self.has_cache and rng.random() < 0.4)
        self.requests.append(request)
        return request

    def _change_site(self):
        self.rng.choice(list(self.sites.values())).change(self.rng, self.clock.now)

    def _change_rule(self):
        def tell(worker):
            worker.receive(worker.origins[name], SiteChanged(self.site_rules[name]))

        rng, name = self.rng, self.rng.choice(list(self.sites))
        delay, hold = rng.choice([*DELAYS, 500]), self.clock.now + 60 * rng.random()
        changes = [{"delay": delay}] * 3 + [{"min_delay": delay}, {"hold_until": hold}]
        change = rng.choice([*changes, {"block": True}, {"obey": False}, None])
        self.site_rules[name] = change and SiteRule(name, **change)
        for worker in self.workers:
            worker.after(rng.random(), partial(tell, worker))

    def _kill(self):
        if (worker := self.rng.choice(self.workers)).is_running:
            worker.is_running = False
            self.judge.killed(worker)
            self.judge.after_step(worker)
            self._resume(worker)

    def _resume(self, worker):
        for request in worker.unfinished:
            request.is_unseen, request.had_turn = True, False
        self.workers.append(Worker(self, list(worker.unfinished)))

    def run(self):
        clock, judge, resumes = self.clock, self.judge, 1
        while any(worker.is_running for worker in self.workers):
            require(clock.due, 4, "requests wait, and nothing is due")
            clock.now, _, worker, step = heapq.heappop(clock.due)
            judge.before_step()
            if worker is None:
                step()
            elif worker.is_running:
                step()
                if worker.is_idle:
                    worker.close()
                    if worker.unfinished and resumes:
                        resumes -= 1
                        self._resume(worker)
                    else:
                        for request in worker.unfinished:
                            judge.ended(worker, request, "kept")
                judge.after_step(worker)
        require(set(judge.ends) == set(self.requests), 3, "a request has vanished")


def simulate(seed):
    """Returns how often each kind of action and end was seen."""
    fleet, unasked = Fleet(seed), Fleet(seed, is_asking=False)
    try:
        fleet.run()
        unasked.run()
        if fleet.judge.history != unasked.judge.history:
            raise Broken("asking for a status has changed a decision")
    except Exception as error:
        again = f"make simulate SEEDS={seed}-{seed} ARGS=--history"
        raise Broken(f"seed {seed}: {error}. Repeat it with: {again}") from error
    return fleet.judge.seen
