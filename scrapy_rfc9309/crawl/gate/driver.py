"""Feeds the origins' state machines and carries out their actions. It holds no rules."""

import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary

from scrapy.utils.asyncio import CallLaterResult, call_later

from scrapy_rfc9309.crawl.concurrency import own_faults, spawn
from scrapy_rfc9309.crawl.fetching.loader import Loader
from scrapy_rfc9309.crawl.gate.http_cache import HttpCache
from scrapy_rfc9309.crawl.scrapy_private.downloads import Abandoned
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.files import GetFile
from scrapy_rfc9309.origins.holding import Activity
from scrapy_rfc9309.origins.machine import Origin, Rules
from scrapy_rfc9309.origins.messages import Go, Status, Wait
from scrapy_rfc9309.origins.pacing import Lease
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.throttle import Backoff
from scrapy_rfc9309.origins.ticket import Stage, Ticket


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
        self.activity = Activity(began=time.time())
        self.loader = Loader(engine, config, store)
        self._engine, self._store, self._rule_for, self._tell = engine, store, rule_for, tell
        retried = frozenset(map(int, crawler.settings.getlist("RETRY_HTTP_CODES")))
        self._rules = Rules(
            config.policy,
            config.holding,
            Backoff(config.policy.retry_delay, config.max_backoff, retried),
            config.max_crawl_delay if config.obey_crawl_delay else 0.0,
            config.fallback_agents,
            config.purpose,
            config.dry_run,
            HttpCache(crawler).is_replay,
        )
        # The origin of requests to which no rule applies, such as those for `data:` URLs.
        self.nowhere = Origin("", self._rules, self.activity, None)
        self._cache_size = config.cache_size
        # Every origin in memory. It stays while it is recent or in use, or while a request waits.
        self._origins: WeakValueDictionary[str, Origin] = WeakValueDictionary()
        self._recent: OrderedDict[str, Origin] = OrderedDict()
        self._in_use: set[Origin] = set()
        self._pauses: dict[str, Pause] = {}  # whoever met them
        self._sleepers: dict[Origin, dict[Callable[[], None], None]] = {}
        self._leased: set[Origin] = set()
        self._timers: dict[Origin, tuple[float, CallLaterResult]] = {}

    def origin(self, name: str) -> Origin:
        if (origin := self._recent.get(name)) is not None:
            self._recent.move_to_end(name)
            return origin
        if (origin := self._origins.get(name)) is None:
            origin = Origin(name, self._rules, self.activity, self._rule_for(name))
            self._origins[name] = origin
            if name in self._pauses:
                self.receive(origin, m.PauseShared(self._pauses[name]))
        self._recent[name] = origin
        if len(self._recent) > self._cache_size:
            self._keep_if_in_use(self._recent.popitem(last=False)[1])
        return origin

    def _keep_if_in_use(self, origin: Origin) -> None:
        if origin.name not in self._recent and origin.is_in_use(time.time()):
            self._in_use.add(origin)

    def has_site_rule(self, origin: str) -> bool:
        return self._rule_for(origin) is not None

    def is_open(self, origin: str, crawler: str) -> bool:
        """Whether a request need not be asked about before it reaches the middleware."""
        known = self._recent.get(origin) or self._origins.get(origin)
        return known is None or known.is_open(crawler, time.time())

    def status(self, origin: Origin, ticket: Ticket) -> Status:
        """For a request that is next in line. Unless it is queued, a Go is taken up at once."""
        # One moment for all three, or it could come to wait for what nothing has started.
        now = time.time()
        status = origin.status(ticket, now)
        if isinstance(status, Wait) or self._rules.is_dry_run:
            self.receive(origin, m.NextInLine(ticket), now)
            status = origin.status(ticket, now)
        if isinstance(status, Go) and status.is_paced and ticket.stage is not Stage.QUEUED:
            self.receive(origin, m.Released(ticket), now)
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
            case m.GetWitness():
                spawn(self._get_witness(origin, action))
            case m.ClaimTurn(delay):
                if self._store.is_shared:
                    spawn(self._claim(origin, delay))
                else:
                    self._turn_claimed(origin, True, 0.0)
            case m.ReleaseTurn(after, delay):
                self._store.release_turn(origin.name, delay, after)
            case m.SharePause(pause):
                if not self._rules.is_dry_run:
                    self._remember(pause)
                    self._store.add_pause(pause)
            case _:
                self._tell(origin.name, action)

    async def _get_witness(self, origin: Origin, get: m.GetWitness) -> None:
        reply = None
        with own_faults(), suppress(Abandoned):
            reply = await self.loader.fetcher.ask_page(get.url, get.like)
        self.receive(origin, m.WitnessAnswered(reply))

    async def _claim(self, origin: Origin, delay: float) -> None:
        is_granted, seconds, pause = await self._store.claim_turn(origin.name, delay)
        if pause:  # the turn's last holder may just have been refused
            self.take_over([pause])
        self._turn_claimed(origin, is_granted, seconds)
        if origin in self._timers:  # at once, or the engine takes it from those who go first
            self._wake(origin)

    def _turn_claimed(self, origin: Origin, is_granted: bool, seconds: float) -> None:
        if is_granted:
            self._leased.add(origin)
        self.receive(origin, m.TurnClaimed(is_granted, seconds))

    def check_leases(self) -> None:
        self._leased = {origin for origin in self._leased if origin.turn.lease is Lease.OURS}
        for origin in list(self._leased):
            self.receive(origin, m.LeaseChecked(self._engine.is_saturated))

    def take_over(self, pauses: list[Pause]) -> None:
        """What the store says of origins that refuse."""
        for pause in pauses:
            if self._remember(pause) and (origin := self._origins.get(pause.origin)):
                self.receive(origin, m.PauseShared(pause))

    def _remember(self, pause: Pause) -> bool:
        known = self._pauses.get(pause.origin)
        if known and known.at >= pause.at:
            return False
        self._pauses[pause.origin] = pause
        # One that the user lifted stays, or a store that comes back older would undo that.
        if pause.state == "over" and not pause.is_lifted:
            del self._pauses[pause.origin]
        return True

    @property
    def keeps_last_slot(self) -> bool:
        """While origins wait, or sites that hang could take every slot before they are due."""
        return bool(self._sleepers) and self._engine.is_at_last_slot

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
