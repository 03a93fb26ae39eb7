"""Lets a request through, refuses it, or has it wait; and moves those that wait."""

import logging
import time

from scrapy import Request

from scrapy_rfc9309.crawl.agents import Agents
from scrapy_rfc9309.crawl.cache import OriginCache, OriginState
from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.engine import Engine
from scrapy_rfc9309.crawl.exceptions import RobotsDisallowed, RobotsUnreachable
from scrapy_rfc9309.crawl.holding import Holding
from scrapy_rfc9309.crawl.http_cache import HttpCache
from scrapy_rfc9309.crawl.line import Line, Waiter
from scrapy_rfc9309.crawl.pacing import Pacer
from scrapy_rfc9309.crawl.reporter import Reporter
from scrapy_rfc9309.crawl.room import WaitingRoom
from scrapy_rfc9309.crawl.store_link import StoreLink
from scrapy_rfc9309.crawl.ticket import Ticket
from scrapy_rfc9309.crawl.updater import Updater
from scrapy_rfc9309.origins.decision import Decision, decide
from scrapy_rfc9309.origins.policy import Basis
from scrapy_rfc9309.robots import CrawlDelay, Verdict, product_token

logger = logging.getLogger("scrapy_rfc9309")


class Gate:
    def __init__(
        self,
        engine: Engine,
        config: Config,
        store: StoreLink,
        reporter: Reporter,
        can_requeue: bool,
    ) -> None:
        self._engine = engine
        self._config = config
        self._store = store
        self._reporter = reporter
        self._agents = Agents(engine.crawler)
        self._cache = OriginCache(config.cache_size)
        self._http_cache = HttpCache(engine.crawler)
        self.room = WaitingRoom(engine, config.max_held, self._attend)
        self.updater = Updater(engine, config, store, self._agents, self._needs, self._updated)
        self.pacer = Pacer(engine, config, store, self._attend_soon)
        self.holding = Holding(engine, config, self.room, self.updater, can_requeue)

    async def admit(
        self, request: Request, origin: str, ticket: Ticket | None, *, downloaded: bool = False
    ) -> bool:
        """Return True if the request may go and False if it is set aside, or raise a refusal.

        `downloaded` is for a page that has come already, and is only checked.
        """
        agent = self._agents.of(request)
        state = self._cache.get(origin)
        while True:
            called = ticket is not None and ticket.called
            if called and (line := self.room.lines.get(origin)) is not None:
                line.next_call = 0.0  # if it does not take its turn, the next one may
                self.room.attend_in(0, line)
            if self._http_cache.is_replay and await self._replayed(request, state, agent):
                return True
            if not state.is_current() and not self._engine.closing:
                await self.updater.wait_briefly(state, request)

            if not state.is_current():
                pass
            elif state.basis != "stopped":
                self._obey(request, state, agent, state.basis)
                delay = None if downloaded else self.pacer.asked_delay(state, agent)
                if delay is None or await self._has_turn(request, state, delay, called):
                    self._store.count_request(origin, product_token(agent))
                    return True
            elif self.holding.refuses(state, ticket):
                decision = decide(request.url, agent, origin, state.record, "stopped", None)
                self._reporter.skip(request, state, decision, "unreachable")
                raise RobotsUnreachable(decision)

            ticket = ticket or Ticket()
            ticket.direct |= downloaded
            if not await self.room.wait(request, state, ticket):
                return False

    def _obey(self, request: Request, state: OriginState, agent: str, basis: Basis) -> None:
        verdict = self._verdict(request, state, agent)
        if not verdict.allowed:
            decision = decide(request.url, agent, state.origin, state.record, basis, verdict)
            self._reporter.skip(request, state, decision, "disallowed")
            raise RobotsDisallowed(decision)

    def _verdict(self, request: Request, state: OriginState, agent: str) -> Verdict:
        return state.robots.check(request.url, agent, fallback_agents=self._config.fallback_agents)

    async def _replayed(self, request: Request, state: OriginState, agent: str) -> bool:
        """What never reaches the site needs no fetch: a copy of any age decides, if any."""
        if state.is_current() and state.basis != "stopped":
            return False
        if not self._http_cache.will_answer_or_drop(request):
            return False
        if state.record is None:
            await self.updater.load(state, request)
        if state.record:
            fresh = self._config.policy.basis(state.record, time.time()) == "fresh"
            self._obey(request, state, agent, "fresh" if fresh else "last_good")
        return True

    async def _has_turn(
        self, request: Request, state: OriginState, delay: CrawlDelay, called: bool
    ) -> bool:
        if self._http_cache.will_answer_or_drop(request):
            return True
        line = self.room.lines.get(state.origin)
        # A queue that ignores priority delivers others before the one that was called.
        is_next = called or line is None or line.next_call > 0
        if is_next and await self.pacer.take_turn(state.origin, request, delay):
            return True
        self.pacer.announce(state, delay)
        return False

    def _attend(self, line: Line) -> None:
        state = line.state
        if not state.is_current():
            self.updater.start(state, line.cause_of_fetch())
        elif state.basis == "stopped":
            self.room.set_gap(line, None)
            self._count(line, "robotstxt/held")
            self.holding.attend(line)
        else:
            line.held_since = None
            if self.room.release_while(line, lambda waiter: not self._delay(line, waiter)):
                self._call_next(line)

    def _call_next(self, line: Line) -> None:
        delay, now = self._delay(line, line.head), time.monotonic()
        assert delay
        gap = self.pacer.gap(delay)
        self.room.set_gap(line, gap)
        self._count(line, "robotstxt/paced")
        wait = max(self.pacer.time_to_turn(line.state.origin), line.next_call - now)
        if wait <= 0:
            # It may never come round to this worker, so the next is called after one gap anyway.
            line.head.ticket.called, line.next_call, wait = True, now + gap, gap
            self.room.release(line)
        self.room.attend_in(wait, line)

    def _delay(self, line: Line, waiter: Waiter) -> CrawlDelay | None:
        return self.pacer.asked_delay(line.state, self._agents.of(waiter.request))

    def _count(self, line: Line, stat: str) -> None:
        self._engine.stats.inc_value(stat, line.uncounted)
        line.uncounted = 0

    def _attend_soon(self, origin: str) -> None:
        if (line := self.room.lines.get(origin)) is not None:
            self.room.attend_in(0, line)

    def _updated(self, state: OriginState) -> None:
        self._reporter.basis(state)
        self._attend_soon(state.origin)

    def _needs(self, origin: str) -> bool:
        line = self.room.lines.get(origin)
        return not self._engine.closing or (line is not None and self.room.may_release(line))

    def close(self, *, requeue: bool) -> None:
        """Hand what still waits to a scheduler that will keep it, or record it as skipped."""
        self._store.lift_bound()  # RFC9309_MAX_HELD bounds these skips
        for line in list(self.room.lines.values()):
            for waiter in self.room.empty(line):
                try:
                    if requeue and self._requeue(waiter):
                        continue
                except Exception as error:
                    logger.error("Cannot hand waiting requests back to the queue: %r", error)
                    requeue = False
                decision = self._last_decision(waiter.request, line.state)
                self._reporter.skip(waiter.request, line.state, decision, "closed")

    def _requeue(self, waiter: Waiter) -> bool:
        stats = self._engine.stats
        not_on_disk = stats.get_value("scheduler/unserializable")
        self.room.schedule(waiter.request, Ticket(waiter.ticket.since))
        if stats.get_value("scheduler/unserializable") != not_on_disk:
            return False
        stats.inc_value("robotstxt/requeued")
        return True

    def _last_decision(self, request: Request, state: OriginState) -> Decision:
        agent = self._agents.of(request)
        verdict = None if state.basis == "stopped" else self._verdict(request, state, agent)
        return decide(request.url, agent, state.origin, state.record, state.basis, verdict)
