"""Requests between the scheduler and the wire that others wait for: turns, and our own fetches.

Such a request may be dropped or answered by a middleware, or wait there for another download
from the same site, such as a token. None of that may keep the site's other requests waiting.
"""

import time
from collections.abc import Callable
from contextvars import ContextVar
from weakref import WeakKeyDictionary, WeakSet

from scrapy import Request, signals
from scrapy.utils.httpobj import urlparse_cached

from scrapy_rfc9309.crawl.scrapy_private.engine import FETCH_KEY, Engine
from scrapy_rfc9309.crawl.store.link import LEASE_SECONDS
from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.machine import Origin

_UNUSED_TURN_LASTS = 0.5
# The request whose later middlewares are running, and so have made whatever comes by now.
_outer: ContextVar[Request | None] = ContextVar("rfc9309_outer", default=None)


class UnderWay:
    def __init__(self, engine: Engine, receive: Callable[[Origin, m.Event], None]) -> None:
        self._engine, self._receive = engine, receive
        self._turns: dict[Origin, float] = {}  # that are ours, by when they last changed hands
        self._holders: dict[Request, Origin] = {}
        self._in_middlewares: dict[Request, float] = {}  # since when
        self._made_for: WeakKeyDictionary[Request, Request] = WeakKeyDictionary()
        # They gave up the turn on their way. Sent back, they would only lose it again.
        self.had_turn: WeakSet[Request] = WeakSet()
        # On their way back to wait, which is no new scheduling and no failure.
        self.sent_back: WeakSet[Request] = WeakSet()
        # Middlewares see them a second time: those before ours or, if true, all.
        self.returning: WeakKeyDictionary[Request, bool] = WeakKeyDictionary()
        # Neither pages nor media files. Tokens or heartbeats would prolong every hold.
        self.side_calls: WeakSet[Request] = WeakSet()
        self._is_listening = False

    def turn_claimed(self, origin: Origin, is_granted: bool, seconds: float) -> None:
        if is_granted:
            self._turns[origin] = time.monotonic() + seconds
        self._receive(origin, m.TurnClaimed(is_granted, seconds))

    def take_turn(self, ask: m.Ask) -> None:
        if not self._is_listening:  # which costs every page a signal
            self._is_listening = True
            self._engine.crawler.signals.connect(self.arrive, signals.request_reached_downloader)
        request, turn = ask.request, ask.origin.turn
        if turn.holder is not request and isinstance(turn.holder, Request):
            self._give_up_turn(turn.holder)
        if ask.is_sending:
            self._holders.pop(request, None)
        elif request not in self._holders:
            self._holders[request], self._in_middlewares[request] = ask.origin, time.monotonic()
        self._receive(ask.origin, m.TurnTaken(ask))

    def enter(self, request: Request) -> bool:
        """At our middleware. Returns whether a request that is under way waits for this one."""
        outer = _outer.get()
        if outer is None or outer is request or outer not in self._in_middlewares:
            return request in self._made_for
        if urlparse_cached(request)[:2] != urlparse_cached(outer)[:2]:
            return False
        self._made_for[request] = outer
        if outer in self._holders:
            self._give_up_turn(outer)
        return True

    def waits_for(self, request: Request) -> Request | None:
        """The request for which a middleware has made this one."""
        return self._made_for.get(request) if self._made_for else None

    def pass_on(self, request: Request) -> None:
        """It has passed our middleware."""
        if self.returning.get(request) is False:
            del self.returning[request]
        if FETCH_KEY in request.meta:
            self._in_middlewares[request] = time.monotonic()
            self._engine.discount_size(request)
        if self._in_middlewares and request in self._in_middlewares:
            _outer.set(request)

    def arrive(self, request: Request) -> None:
        """It has passed all middlewares."""
        self._in_middlewares.pop(request, None)

    def leave(self, request: Request, *, is_spent: bool = False) -> None:
        """It has ended, or gone back to wait, without having been on the wire."""
        self._in_middlewares.pop(request, None)
        if (origin := self._holders.pop(request, None)) and origin.turn.holder is request:
            self._turns[origin] = time.monotonic()
            self._receive(origin, m.TurnUnused(is_spent))

    def send_back(self, request: Request, *, from_wire: bool = False) -> Request:
        """The result is for the engine, which schedules it or downloads it again."""
        self.leave(request)
        self.sent_back.add(request)
        self.returning[request] = from_wire or self.returning.get(request, False)
        request.dont_filter |= not self._engine.can("scheduler")
        return request

    def _give_up_turn(self, request: Request) -> None:
        since = self._in_middlewares.get(request)
        self.had_turn.add(request)
        self.leave(request)
        if since and FETCH_KEY in request.meta:
            self._in_middlewares[request] = since

    def tick(self) -> None:
        now = time.monotonic()
        for request in [*self._holders, *self._in_middlewares]:
            origin = self._holders.get(request)
            waited = now - self._in_middlewares.get(request, now)
            if not self._engine.is_under_way(request):  # a middleware made another of it
                self.leave(request, is_spent=True)
            # A middleware may be downloading it by itself, so it keeps the turn for a whole gap.
            elif origin and waited > max(_UNUSED_TURN_LASTS, origin.turn.gap):
                self._give_up_turn(request)
        # A busy engine will come for its turn with its next free slot.
        lasts = LEASE_SECONDS if self._turns and self._engine.is_saturated else _UNUSED_TURN_LASTS
        for origin, since in list(self._turns.items()):
            if origin.turn.state != "ours":
                del self._turns[origin]
            elif origin.turn.holder is None and now - since > lasts:
                self._receive(origin, m.TurnUnused(is_spent=False))
