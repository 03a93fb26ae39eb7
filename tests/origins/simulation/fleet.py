"""Workers, sites and a judge on one false clock."""

import heapq
from dataclasses import dataclass
from random import Random

from scrapy_rfc9309.origins.holding import HoldPolicy
from scrapy_rfc9309.origins.machine import Rules
from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.staying import Close
from scrapy_rfc9309.origins.throttle import Backoff

from .invariants import Judge, require
from .worker import Worker
from .world import Clock, Store

DEFAULT_RULES = Rules(Policy(), HoldPolicy(), Backoff(5, 600), longest_delay=600)


@dataclass(frozen=True)
class Crawl:
    """How the Scrapy project is set up. The defaults are Scrapy's."""

    slots: int = 16  # CONCURRENT_REQUESTS
    connections: int = 8  # CONCURRENT_REQUESTS_PER_DOMAIN
    is_lifo: bool = True
    can_keep: bool = False  # JOBDIR
    has_cache: bool = False
    spread: float = 0.0  # the seconds over which the requests turn up
    tokens: float = 0.0  # the share of requests for which a middleware downloads a token first
    slow_middlewares: float = 0.0  # the share that a middleware keeps for two seconds


class Fleet:
    def __init__(self, sites, rules=DEFAULT_RULES, crawl=None, seed=0):
        self.sites, self.rules, self.crawl = sites, rules, crawl or Crawl()
        self.rng, self.clock = Random(seed), Clock()
        self.began, self.store, self.judge = self.clock.now, Store(self.clock), Judge(self)
        self.workers, self.site_rules = [], {}
        self._may_resume = True  # once, after a site has lost the crawl

    def add_worker(self, requests):
        self.workers.append(Worker(self, requests))

    def kill(self, worker):
        if worker.is_running:
            self._stop(worker)
            self._resume(worker)

    def _stop(self, worker):
        worker.is_running = False
        self.judge.stopped(worker)

    def _resume(self, worker):
        for request in worker.unfinished:
            request.has_met_middlewares = False
        if worker.unfinished:
            self.add_worker(list(worker.unfinished))

    def _close(self, worker):
        worker.shut_down()
        self._stop(worker)
        if worker.close != Close():
            self._resume(worker)
        elif worker.unfinished and self._may_resume:
            self._may_resume = False
            self._resume(worker)
        else:
            for request in worker.unfinished:
                self.judge.ended(worker, request, "kept")

    def run(self):
        clock = self.clock
        while any(worker.is_running for worker in self.workers):
            require(clock.due, 4, "requests wait, and nothing is due")
            clock.now, _, worker, step = heapq.heappop(clock.due)
            self.judge.before_step()
            if worker is None:
                step()
            elif worker.is_running:
                step()
                self.judge.after_step(worker)
                if worker.is_done:
                    self._close(worker)
