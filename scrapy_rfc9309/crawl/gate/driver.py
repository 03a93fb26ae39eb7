"""Feeds the origins' state machines and carries out their actions. It holds no rules."""

import logging
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from scrapy import Request
from scrapy.utils.asyncio import CallLaterResult, call_later

from scrapy_rfc9309.crawl.concurrency import own_faults, spawn
from scrapy_rfc9309.crawl.fetching.loader import Loader
from scrapy_rfc9309.crawl.gate.agents import Agents
from scrapy_rfc9309.crawl.gate.http_cache import HttpCache
from scrapy_rfc9309.crawl.gate.under_way import UnderWay
from scrapy_rfc9309.crawl.plugins.aiohttp import WireSpelling
from scrapy_rfc9309.crawl.scrapy_private.components import asks_for_sitemap
from scrapy_rfc9309.crawl.scrapy_private.downloads import Abandoned
from scrapy_rfc9309.crawl.scrapy_private.engine import FETCH_KEY, Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.files import GetFile
from scrapy_rfc9309.origins.holding import Activity
from scrapy_rfc9309.origins.machine import Origin, Rules
from scrapy_rfc9309.origins.messages import Ask, Go, Status, Wait
from scrapy_rfc9309.origins.pause import Backoff, Pause
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.robots import product_token

logger = logging.getLogger("scrapy_rfc9309")


class Driver:
    def __init__(
        self,
        engine: Engine,
        config: Config,
        store: StoreLink,
        rule_for: Callable[[str], SiteRule | None],
        tell: Callable[[str, m.News], None],
    ) -> None:
        crawler = engine.crawler
        self.activity = Activity()
        self.loader = Loader(engine, config, store)
        self.under_way = UnderWay(engine, self.receive)
        self._engine, self._store, self._rule_for, self._tell = engine, store, rule_for, tell
        self._agents, self._spelling = Agents(crawler), WireSpelling(crawler.settings)
        self._http_cache = HttpCache(crawler)
        self._rules = Rules(
            config.policy,
            config.holding,
            Backoff(config.policy.retry_delay, config.max_backoff),
            config.max_crawl_delay if config.obey_crawl_delay else 0.0,
            config.fallback_agents,
            config.purpose,
            config.dry_run,
            self._http_cache.is_replay,
        )
        self._cache_size = config.cache_size
        # Every origin in memory. It stays while it is recent or in use, or while a request waits.
        self._origins: WeakValueDictionary[str, Origin] = WeakValueDictionary()
        self._recent: OrderedDict[str, Origin] = OrderedDict()
        self._in_use: set[Origin] = set()
        self.refusals: dict[str, Pause] = {}  # that are not over, whoever met them
        self._sleepers: dict[Origin, dict[Callable[[], None], None]] = {}
        self.may_keep_slot = False  # only if something keeps a lazy `start()` from seeing room
        self._timers: dict[Origin, tuple[float, CallLaterResult]] = {}

    def origin(self, name: str) -> Origin:
        if (origin := self._recent.get(name)) is not None:
            self._recent.move_to_end(name)
            return origin
        if (origin := self._origins.get(name)) is None:
            origin = Origin(name, self._rules, self.activity, self._rule_for(name))
            self._origins[name] = origin
            if name in self.refusals:
                self.receive(origin, m.PauseShared(self.refusals[name]))
        self._recent[name] = origin
        if len(self._recent) > self._cache_size:
            self._keep_if_in_use(self._recent.popitem(last=False)[1])
        return origin

    def _keep_if_in_use(self, origin: Origin) -> None:
        if origin.name not in self._recent and origin.is_in_use(time.time()):
            self._in_use.add(origin)

    def ask_of(self, request: Request, agent: str | None = None, **stage: Any) -> Ask | None:
        """None for a request that is not ours to check. Raises ValueError for a hopeless URL."""
        meta, name = request.meta, None
        is_exempt, is_own = bool(meta.get("dont_obey_robotstxt")), FETCH_KEY in meta
        outer = self.under_way.waits_for(request)
        if outer is not None and FETCH_KEY in outer.meta:
            # Our fetch waits for it, so it must not wait for our fetch.
            is_exempt, is_own = is_exempt or outer.meta["dont_obey_robotstxt"], True
        if is_exempt:
            with suppress(ValueError):
                name = origin_of(request.url)
            if name is None or self._rule_for(name) is None:
                return None
        elif (name := origin_of(request.url)) is None:
            return None
        agent = self._agents.of(request) if agent is None else agent
        cache = self._http_cache
        return Ask(
            *(self.origin(name), request, request.url, agent, product_token(agent)),
            *(self._spelling.of(request), meta.get("proxy"), is_exempt, is_own),
            is_sitemap=bool(self._rules.purposes) and asks_for_sitemap(request),
            is_awaited=outer is not None,
            is_cached=partial(cache.will_answer_or_drop, request) if cache.is_on else None,
            **stage,
        )

    def known(self, origin: str) -> Origin | None:
        return self._recent.get(origin) or self._origins.get(origin)

    def is_open(self, origin: str, crawler: str) -> bool:
        """Whether a request need not be asked about before it reaches the middleware."""
        known = self.known(origin)
        return known is None or known.is_open(crawler, time.time())

    def status(self, ask: Ask) -> Status:
        """For a request that is next in line. If it may go and is not queued, it has the turn."""
        # One moment for all three, or it could come to wait for what nothing has started.
        origin, now = ask.origin, time.time()
        status = origin.status(ask, now)
        if isinstance(status, Wait) or self._rules.is_dry_run:
            self.receive(origin, m.NextInLine(ask), now)
            status = origin.status(ask, now)
        if isinstance(status, Go) and status.takes_turn and not ask.is_queued:
            self.under_way.take_turn(ask)
        return status

    def receive(self, origin: Origin, event: m.Event, now: float | None = None) -> None:
        for action in origin.receive(event, now or time.time()):
            with own_faults():  # the actions after it may be the end of a wait
                self._carry_out(origin, action)
        self._keep_if_in_use(origin)

    def _carry_out(self, origin: Origin, action: m.Action) -> None:
        match action:
            case m.Wake():
                if origin in self._sleepers:
                    self._set_timer(origin, 0.0)
            case GetFile():
                self.loader.start(origin, action, partial(self.receive, origin))
            case m.GetHome(cause):
                spawn(self._get_home(origin, cause.request))
            case m.ClaimTurn(gap):
                if self._store.is_shared:
                    spawn(self._claim(origin, gap))
                else:
                    self.under_way.turn_claimed(origin, True, 0.0)
            case m.ReleaseTurn(after, gap):
                self._store.release_turn(origin.name, gap, after)
            case m.SharePause(refusal):
                if not self._rules.is_dry_run:
                    self._remember(refusal)
                    self._store.add_pause(refusal)
            case _:
                self._tell(origin.name, action)

    async def _get_home(self, origin: Origin, cause: Request) -> None:
        reply = None
        with own_faults(), suppress(Abandoned):
            reply = await self.loader.fetcher.ask_page(f"{origin.name}/", cause)
        self.receive(origin, m.HomeAnswered(reply))

    async def _claim(self, origin: Origin, gap: float) -> None:
        is_granted, seconds, refusal = await self._store.claim_turn(origin.name, gap)
        if refusal:  # the turn's last holder may just have been refused
            self.take_over([refusal])
        self.under_way.turn_claimed(origin, is_granted, seconds)
        if origin in self._timers:  # at once, or the engine takes it from those who go first
            self._wake(origin)

    def take_over(self, refusals: list[Pause]) -> None:
        """What the store says of refusing origins."""
        for refusal in refusals:
            if self._remember(refusal) and (origin := self._origins.get(refusal.origin)):
                self.receive(origin, m.PauseShared(refusal))

    def _remember(self, refusal: Pause) -> bool:
        known = self.refusals.get(refusal.origin)
        if known and known.at >= refusal.at:
            return False
        self.refusals[refusal.origin] = refusal
        if refusal.state == "over":
            del self.refusals[refusal.origin]
        return True

    @property
    def keeps_last_slot(self) -> bool:
        """While origins wait, or sites that hang could take every slot before they are due."""
        return bool(self._sleepers) and self.may_keep_slot and self._engine.is_at_last_slot

    def sleep(self, origin: Origin, until: float, wake: Callable[[], None]) -> None:
        """Call `wake` once: at that time, or when the origin changes, or a little too early."""
        self._sleepers.setdefault(origin, {})[wake] = None
        self._set_timer(origin, until)

    def _set_timer(self, origin: Origin, until: float) -> None:
        if timer := self._timers.get(origin):
            if timer[0] <= until:
                return
            timer[1].cancel()
        self._timers[origin] = until, call_later(max(until - time.time(), 0), self._wake, origin)

    def _wake(self, origin: Origin) -> None:
        self._timers.pop(origin)[1].cancel()
        for wake in self._sleepers.pop(origin):
            with own_faults():
                wake()

    def sites_changed(self) -> None:
        for origin in list(self._origins.values()):
            if (site := self._rule_for(origin.name)) != origin.site:
                self.receive(origin, m.SiteChanged(site))

    def forget_unused(self) -> None:
        self._in_use = {origin for origin in self._in_use if origin.is_in_use(time.time())}

    def close(self) -> None:
        for origin in list(self._origins.values()):
            self.receive(origin, m.Closing())
        for origin in list(self._timers):  # a `spider_closed` handler may wait for a download
            self._set_timer(origin, 0.0)
