"""One crawl. It drives the machine as `crawl/` does, with jobs in place of Scrapy."""

from collections import Counter, deque
from dataclasses import dataclass, replace
from functools import partial

from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.files import GetFile, newer
from scrapy_rfc9309.origins.holding import Activity
from scrapy_rfc9309.origins.machine import Origin
from scrapy_rfc9309.origins.messages import Ask, Deny, Go, Wait
from scrapy_rfc9309.origins.pause import NO_REPLY, Reply
from scrapy_rfc9309.origins.record import Fetch, record_after
from scrapy_rfc9309.stores.protocol import Lease

from .link import LEASE_SECONDS, Link
from .world import parsed

STAYS = ("first", "turn", "moment", "row", "queue")  # in the order in which they are woken
UNUSED_TURN_LASTS = 0.7


@dataclass(eq=False)
class Request:
    origin: str
    url: str
    kind: str  # "page" is scheduled, "direct" is not, and a middleware awaits a "token"
    is_own: bool = False
    is_cached: bool = False
    is_unseen: bool = True
    had_turn: bool = False
    retries: int = 0


class Worker:
    def __init__(self, fleet, requests):
        self.fleet, self.name, self.is_running = fleet, f"w{len(fleet.workers)}", True
        self.link, self._rng, self._judge = Link(self), fleet.rng, fleet.judge
        self._activity, self._busy, self._timers = Activity(), Counter(), {}
        self._holders, self._turn_moved = set(), {}
        self.origins = {
            name: Origin(name, fleet.rules, self._activity, fleet.site_rules.get(name))
            for name in fleet.sites
        }
        self.sleepers = {name: [] for name in fleet.sites}  # of (stay, ask, wait, go_on)
        self.queues = {name: deque() for name in fleet.sites}
        self.records, self.unfinished = {}, dict.fromkeys(requests)
        for name in fleet.sites:
            self.after(0, partial(self.link.read_refusal, name))
        for request in requests:
            self.after(fleet.spread * self._rng.random(), partial(self._arrive, request))

    @property
    def now(self):
        return self.fleet.clock.now

    def after(self, seconds, step):
        self.fleet.clock.at(self.now + seconds, self, step)

    def start(self, job):
        self.after(0, lambda: self.fleet.clock.run(self, job))

    # The driver.

    def _ask(self, request, **stage):
        ask = Ask(self.origins[request.origin], request, request.url, "bot", "bot", **stage)
        ask.is_own, ask.is_awaited = request.is_own, request.kind == "token"
        if self.fleet.has_cache and not ask.is_sending:
            ask.is_cached = lambda: request.is_cached
        return ask

    def _status(self, ask):
        status = ask.origin.status(ask, self.now)
        if isinstance(status, Wait) or self.fleet.rules.is_dry_run:
            self.receive(ask.origin, m.NextInLine(ask))
            status = ask.origin.status(ask, self.now)
        if isinstance(status, Go) and status.takes_turn:
            self._take_turn(ask)
        return status

    def receive(self, origin, event):
        actions = origin.receive(event, self.now)
        self._judge.received(self, origin, event, actions)
        for action in actions:
            match action:
                case m.Wake():
                    self._set_timer(origin.name, self.now)
                case GetFile():
                    self.start(self._load(origin, action))
                case m.GetHome():
                    self.start(self._get_home(origin))
                case m.ClaimTurn(gap):
                    self.start(self._claim(origin, gap))
                case m.ReleaseTurn(after, gap):
                    self.link.release_turn(origin, gap, after)
                case m.SharePause(refusal) if not self.fleet.rules.is_dry_run:
                    self.link.add_pause(refusal)

    def _sleep(self, stay, ask, wait, until, go_on):
        self.sleepers[ask.origin.name].append((stay, ask, wait, go_on))
        self._set_timer(ask.origin.name, until)

    def wakes_at(self, name):
        return self._timers.get(name, float("inf"))

    def _set_timer(self, name, until):
        def wake():
            if self._timers.get(name) == until:
                del self._timers[name]
                woken, self.sleepers[name] = self.sleepers[name], []
                for *_, go_on in sorted(woken, key=lambda sleeper: STAYS.index(sleeper[0])):
                    go_on()

        if self.sleepers[name] and until < self.wakes_at(name):
            self._timers[name] = until
            self.fleet.clock.at(until + 0.001, self, wake)

    # The turn, on its way to the wire.

    def _claim(self, origin, gap):
        is_granted, seconds, refusal = self.link.claim(origin, gap)
        yield 0.02 * self._rng.random()
        if refusal:
            self.receive(origin, m.PauseShared(refusal))
        self.receive(origin, m.TurnClaimed(is_granted, seconds))
        if is_granted:
            self.start(self._watch_unused_turn(origin, seconds))

    def _watch_unused_turn(self, origin, begins_in=0.0):
        self._turn_moved[origin] = moved = object()
        yield begins_in + UNUSED_TURN_LASTS
        turn = origin.turn
        if self._turn_moved[origin] is moved and turn.state == "ours" and turn.holder is None:
            self.receive(origin, m.TurnUnused(is_spent=False))

    def _take_turn(self, ask):
        request, holder = ask.request, ask.origin.turn.holder
        if holder is not None and holder is not request:
            self._leave(holder, had_turn=True)
        if ask.is_sending:
            self._holders.discard(request)
        elif request not in self._holders:
            self._holders.add(request)
            lasts = max(UNUSED_TURN_LASTS, ask.origin.turn.gap)
            self.after(lasts, partial(self._leave, request, had_turn=True))
        self.receive(ask.origin, m.TurnTaken(ask))

    def _leave(self, request, had_turn=False):
        if request in self._holders:
            self._holders.remove(request)
            request.had_turn |= had_turn
            if (origin := self.origins[request.origin]).turn.holder is request:
                self.receive(origin, m.TurnUnused(is_spent=False))
                self.start(self._watch_unused_turn(origin))

    # A request's way.

    def _arrive(self, request):
        if request.kind == "page":
            self.queues[request.origin].append(request)
            self._serve_queue(request.origin)
        else:
            self.start(self._download_directly(request))

    def _serve_queue(self, name):
        queue = self.queues[name]
        if any(stay == "queue" for stay, *_ in self.sleepers[name]):
            return
        while queue and self._busy[name] < self.fleet.slots:
            stage = {"is_unseen": queue[0].is_unseen, "can_keep": self.fleet.can_keep}
            ask = self._ask(queue[0], is_queued=True, **stage)
            is_open = ask.is_unseen and ask.origin.is_open("bot", self.now)
            if not is_open and isinstance(wait := self._status(ask), Wait):
                self._sleep("queue", ask, wait, wait.until, partial(self._serve_queue, name))
                return
            self._busy[name] += 1
            self.start(self._download_scheduled(queue.popleft()))

    def _download_scheduled(self, request):
        request.is_unseen, queue = False, self.queues[request.origin]
        is_probe = self.origins[request.origin].pages.pause(self.now)
        end = yield from self._try(request, "turn" if request.had_turn else "moment")
        if end is not None:
            self._end(request, end)
        else:
            (queue.append if is_probe else queue.appendleft)(request)
        self._busy[request.origin] -= 1
        self._serve_queue(request.origin)

    def _download_directly(self, request):
        self._end(request, (yield from self._download(request, "row")))

    def _download(self, request, stay):
        while (end := (yield from self._try(request, stay))) is None:
            yield 0.001
        return end

    def _end(self, request, end):
        self._judge.ended(self, request, end)
        del self.unfinished[request]

    def _wait(self, ask, stay):
        """In the middleware. Returns a Wait if the request may stay no longer."""
        leaves = self.now + 0.5 if stay == "moment" else float("inf")
        stays_for = {"moment": ("fetch", "turn"), "turn": ("fetch", "turn", "pace")}.get(stay)
        while isinstance(status := self._status(ask), Wait):
            if self.now >= leaves or (stays_for and status.reason not in stays_for):
                break
            yield partial(self._sleep, stay, ask, status, min(status.until, leaves))
        return status

    def _try(self, request, stay):
        """Returns a Reply, a Deny, "cached", or None if the request is to come again."""
        origin, fleet = self.origins[request.origin], self.fleet
        status = yield from self._wait(self._ask(request), stay)
        if not isinstance(status, Go):
            self._leave(request)
            return status if isinstance(status, Deny) else None
        if not request.is_cached:
            self._judge.decided(self, request)
        if not (request.is_own or origin.pages.pause(self.now)):
            self._activity.has_pages = True
            self._activity.note_busy(self.now)

        if request.kind != "token" and self._rng.random() < fleet.tokens:
            is_awaited = request.is_own or request in self._holders
            self._leave(request, had_turn=True)
            token = Request(origin.name, f"{origin.name}/token", "token", request.is_own)
            token.is_cached = fleet.rules.is_replay
            yield from self._download(token, "first" if is_awaited else "row")
        yield 2.0 if self._rng.random() < fleet.slow_middlewares else 0.001
        if request.is_cached:
            self._leave(request)
            return "cached"

        ask, arrived = self._ask(request, is_sending=True), self.now
        if isinstance(status := self._status(ask), Wait) and request.had_turn:
            status = yield from self._wait(replace(ask, has_waited=True), "turn")
        if not isinstance(status, Go):
            self._leave(request)
            return None
        if self.now > arrived:
            self._judge.decided(self, request)
        return (yield from self._send(ask))

    def _send(self, ask):
        request, origin, sent_at = ask.request, ask.origin, self.now
        self._judge.sent(self, request)
        reply, seconds = self.fleet.sites[origin.name].answer(request.url, self._rng)
        if not (request.is_own or origin.pages.pause(sent_at)):
            self._activity.note_busy(sent_at + seconds)
        yield seconds
        self._judge.answered(self, request, reply, sent_at)
        self.receive(origin, m.Answered(ask, reply, sent_at))
        if reply.kind in ("served", "denied") or request.kind == "file":
            return reply
        is_spared = request.retries and not request.is_own and origin.pages.holds_back(self.now)
        request.retries += not is_spared or self.fleet.rules.is_dry_run
        request.had_turn = False
        return reply if request.retries > 2 else None

    # Our own fetches.

    def _get_own(self, origin, path):
        return self._download(Request(origin.name, origin.name + path, "file", True), "first")

    def _get_home(self, origin):
        end = yield from self._get_own(origin, "/")
        reply = end if isinstance(end, Reply) else NO_REPLY
        is_unasked = isinstance(end, Deny) and end.cause in ("unreachable", "refusing")
        self.receive(origin, m.HomeAnswered(None if is_unasked else reply))

    def _load(self, origin, get):
        def arrive(record=None, **how):
            good = record and record.last_good
            if record and how:
                self.records[key] = record
            content = parsed(get.name, good.version) if good else None
            self.receive(origin, m.FileArrived(get, record, content, **how))

        key, record, store = (origin.name, get.name), get.known, self.fleet.store
        lease = Lease(f"{key}", self.name, LEASE_SECONDS)
        while True:
            yield 0.02 * self._rng.random()
            if origin.site and origin.site.block:
                return arrive(as_of=self.now)
            if (stored := newer(record, store.records.get(key), self.now)) is not record:
                arrive(record := stored)
            if not get.is_due(record, self.now):
                return arrive(record, as_of=self.now)
            if not store.lease(lease):
                break
            yield self._rng.random()
        self.link.keep(lease)
        fetch = yield from self._fetch(origin, get)
        self.link.release(replace(lease, seconds=0.0))
        is_unasked = fetch.error in ("unreachable", "refusing")
        if is_unasked or (not fetch.good and origin.site and origin.site.block):
            return arrive(as_of=self.now)
        if get.name == "robots.txt" or fetch.good or not (record and record.last_good):
            self.link.add_fetch(key, fetch)
        return arrive(record_after(origin.name, record, fetch), as_of=self.now, is_fetched=True)

    def _fetch(self, origin, get):
        site = self.fleet.sites[origin.name]
        if get.name == "robots.txt":
            end, seconds = site.answer(get.name, self._rng)
            yield seconds
        elif isinstance(end := (yield from self._get_own(origin, "/tdmrep.json")), Deny):
            return Fetch("unreachable", self.now, "bot", error=end.cause)
        return replace(site.fetch_of(get.name, end, self.now), terms=get.policy.terms)

    @property
    def is_idle(self):
        """Whether all that is left is kept for a resume."""
        sleepers = [sleeper for some in self.sleepers.values() for sleeper in some]
        kept = [ask.origin.name for _, ask, wait, _ in sleepers if wait.reason == "resume"]
        count_kept = sum(len(self.queues[name]) for name in kept)
        return len(kept) == len(sleepers) and count_kept == len(self.unfinished)

    def close(self):
        for origin in self.origins.values():
            self.receive(origin, m.Closing())
        self.link.write()
        self.is_running = False
