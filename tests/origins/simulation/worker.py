"""One crawl. It drives the machine as `crawl/gate/` does, with jobs in place of Scrapy."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import NamedTuple

from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins import pacing
from scrapy_rfc9309.origins.files import GetFile, newer
from scrapy_rfc9309.origins.holding import Activity
from scrapy_rfc9309.origins.machine import Origin
from scrapy_rfc9309.origins.messages import Deny, Go, Wait
from scrapy_rfc9309.origins.record import record_after
from scrapy_rfc9309.origins.reply import NO_REPLY, Reply
from scrapy_rfc9309.origins.staying import MOMENT, Close, is_brief, stays_until
from scrapy_rfc9309.origins.ticket import Stage, Ticket
from scrapy_rfc9309.stores.protocol import Lease

from .link import LEASE_SECONDS, Link
from .sites import parsed

RETRY_TIMES = 2  # Scrapy's default
TICK = 0.25


@dataclass(eq=False)
class Request:
    origin: str
    url: str
    kind: str = "page"
    method: str = "GET"
    is_cached: bool = False
    links_to: "Request | None" = None  # which is found once this one is served
    has_met_middlewares: bool = False
    # What a retry carries in its meta.
    retry_times: int = 0
    max_retry_times: int = RETRY_TIMES
    failed_at: float | None = None
    was_charged: bool = False


class Sleeper(NamedTuple):
    ticket: Ticket
    wait: Wait
    go_on: object

    @property
    def rank(self):
        return not self.ticket.is_awaited, -self.ticket.stage, self.ticket.kind == "page"


class Worker:
    def __init__(self, fleet, requests):
        self.fleet, self.name, self.is_running = fleet, f"w{len(fleet.workers)}", True
        self._rng, self._judge, self._crawl = fleet.rng, fleet.judge, fleet.crawl
        self.link, self._activity, self.close = Link(self), Activity(began=self.now), Close()
        self.origins = {
            name: Origin(name, fleet.rules, self._activity, fleet.site_rules.get(name))
            for name in fleet.sites
        }
        self.sleepers, self._timers = defaultdict(list), {}
        self._queues, self._arrivals = defaultdict(list), count()
        self._slots_taken, self._in_downloader = Counter(), 0
        self._connections, self._short_of_a_connection = Counter(), defaultdict(list)
        self.records, self.unfinished = {}, dict.fromkeys(requests)
        for name in fleet.sites:
            self.after(0, partial(self.link.read_pause, name))
        for request in requests:
            self.after(self._crawl.spread * self._rng.random(), partial(self._arrive, request))

    @property
    def now(self):
        return self.fleet.clock.now

    def after(self, seconds, step):
        self.fleet.clock.at(self.now + seconds, self, step)

    def start(self, job):
        self.after(0, lambda: self.fleet.clock.run(self, job))

    # The driver.

    def _ticket(self, request, stage):
        ticket = Ticket(request.kind, stage, request, request.url, "bot", "bot")
        ticket.method, ticket.has_met_middlewares = request.method, request.has_met_middlewares
        ticket.can_keep = self._crawl.can_keep and request.kind == "page"
        if self._crawl.has_cache:
            ticket.is_cached = lambda: request.is_cached
        return ticket

    def _status(self, ticket):
        origin = self.origins[ticket.request.origin]
        status = origin.status(ticket, self.now)
        if isinstance(status, Wait) or self.fleet.rules.is_dry_run:
            self.receive(origin, m.NextInLine(ticket))
            status = origin.status(ticket, self.now)
        if isinstance(status, Go) and status.is_paced:
            self.receive(origin, m.Released(ticket))
        return status

    def receive(self, origin, event):
        actions = origin.receive(event, self.now)
        self._judge.received(self, origin.name, event, actions)
        for action in actions:
            match action:
                case m.Wake():
                    self._set_timer(origin.name, self.now)
                case GetFile():
                    self.start(self._load(origin, action))
                case m.GetWitness(url):
                    self.start(self._get_witness(origin, url))
                case m.ClaimTurn(delay):
                    self.start(self._claim(origin, delay))
                case m.ReleaseTurn(after, delay):
                    self.link.release_turn(origin, delay, after)
                case m.SharePause(pause) if not self.fleet.rules.is_dry_run:
                    self.link.add_pause(pause)

    def _sleep(self, ticket, wait, until, go_on):
        self.sleepers[ticket.request.origin].append(Sleeper(ticket, wait, go_on))
        self._set_timer(ticket.request.origin, until)

    def wakes_at(self, name):
        return self._timers.get(name, float("inf"))

    def _set_timer(self, name, until):
        def wake():
            if self._timers.get(name) == until:
                del self._timers[name]
                for sleeper in sorted(self.sleepers.pop(name), key=lambda sleeper: sleeper.rank):
                    sleeper.go_on()

        if self.sleepers[name] and until < self.wakes_at(name):
            self._timers[name] = until
            self.fleet.clock.at(until + 0.001, self, wake)

    def _claim(self, origin, delay):
        is_granted, seconds, pause = self.link.claim(origin, delay)
        yield 0.02 * self._rng.random()
        if pause:
            self.receive(origin, m.PauseShared(pause))
        self.receive(origin, m.TurnClaimed(is_granted, seconds))
        leased_from = origin.turn.leased_from
        while origin.turn.lease is pacing.Lease.OURS and origin.turn.leased_from == leased_from:
            yield TICK
            self.receive(origin, m.LeaseChecked(is_crawl_busy=False))

    # The scheduler.

    def _arrive(self, request):
        if request.kind != "page":
            if self.close == Close():
                self.start(self._download_directly(request))
            return
        # Scrapy lowers the priority by one for each retry.
        place = request.retry_times, next(self._arrivals) * (-1 if self._crawl.is_lifo else 1)
        heapq.heappush(self._queues[request.origin], (place, request))
        self._serve_queue(request.origin)

    def _serve_queue(self, name):
        queue, origin = self._queues[name], self.origins[name]
        is_asleep = any(one.ticket.stage is Stage.QUEUED for one in self.sleepers[name])
        if is_asleep or self.close != Close():
            return
        while queue and self._slots_taken[name] < self._crawl.slots:
            ticket = self._ticket(queue[0][1], Stage.QUEUED)
            is_open = not ticket.has_met_middlewares and origin.is_open("bot", self.now)
            if not is_open and isinstance(wait := self._status(ticket), Wait):
                self._sleep(ticket, wait, wait.until, partial(self._serve_queue, name))
                return
            heapq.heappop(queue)
            self._slots_taken[name] += 1
            self._in_downloader += 1
            self.start(self._download_page(ticket))

    def _download_page(self, ticket):
        request = ticket.request
        end = yield from self._try(ticket)
        self._in_downloader -= 1
        if isinstance(end, Wait) or self._is_retried(request, end):
            self._arrive(request)
        else:
            self._end(request, end)
        self._free_slot(request.origin)

    def _free_slot(self, name):
        self._slots_taken[name] -= 1
        self.after(0, partial(self._serve_queue, name))

    def _download_directly(self, request):
        self._in_downloader += 1
        self._end(request, (yield from self._download(request)))
        self._in_downloader -= 1

    def _download(self, request):
        while True:
            end = yield from self._try(self._ticket(request, Stage.ENTERING))
            if not self._is_retried(request, end):
                return "closed" if isinstance(end, Wait) else end

    def _is_retried(self, request, end):
        """As Scrapy counts."""
        if not (
            isinstance(end, Reply) and end.is_failure(self.fleet.rules.backoff.retried_statuses)
        ):
            return False
        request.retry_times += 1
        return request.retry_times <= request.max_retry_times

    def _end(self, request, end):
        self._judge.ended(self, request, end)
        del self.unfinished[request]
        if request.links_to and end == Reply(200):
            self.unfinished[request.links_to] = None
            self._arrive(request.links_to)

    # The downloader.

    def _try(self, ticket):
        """Returns a Reply, a Deny, "cached", or a Wait if the request could stay no longer."""
        end = yield from self._pass_middlewares(ticket)
        if isinstance(end, Go):
            end = yield from self._pass_wire(ticket)
        ticket.stage = Stage.ENDED
        if ticket.is_released and not ticket.sent_at:
            self.receive(self.origins[ticket.request.origin], m.Left(ticket, may_have_asked=False))
        return end

    def _wait(self, ticket):
        arrived, is_page = self.now, ticket.kind == "page"
        is_for_a_moment = is_page and ticket.stage is Stage.CHECKING
        has_slot = True
        while isinstance(status := self._status(ticket), Wait):
            leaves = stays_until(ticket, status, arrived, self.close, self.now)
            if is_for_a_moment:
                leaves = min(arrived + MOMENT, leaves) if is_brief(status) else 0.0
            if leaves <= self.now:
                break
            if has_slot and is_page and not is_for_a_moment:
                has_slot = False
                self._free_slot(ticket.request.origin)
            yield partial(self._sleep, ticket, status, min(status.until, leaves))
        self._slots_taken[ticket.request.origin] += not has_slot
        return status

    def _pass_middlewares(self, ticket):
        request, origin = ticket.request, self.origins[ticket.request.origin]
        ticket.stage = Stage.CHECKING
        ticket.has_met_middlewares = request.has_met_middlewares = True
        status = yield from self._wait(ticket)
        if not isinstance(status, Go):
            return status
        ticket.stage, ticket.case = Stage.PASSED, status.case
        if not request.is_cached:
            self._judge.decided(self, request)
        if not (request.kind == "own" or origin.pages.is_failing):
            self._activity.has_pages = True
            if ticket.is_work:
                self._activity.note_busy(self.now)

        if ticket.is_work and self._rng.random() < self._crawl.tokens:
            token = Request(origin.name, f"{origin.name}/token", "awaited")
            token.is_cached = self.fleet.rules.is_replay
            yield from self._download(token)
        yield 2.0 if self._rng.random() < self._crawl.slow_middlewares else 0.001
        return "cached" if request.is_cached else status

    def _pass_wire(self, ticket):
        request, name = ticket.request, ticket.request.origin
        origin, in_line = self.origins[name], self._short_of_a_connection[name]
        ticket.failed_at, ticket.was_charged = request.failed_at, request.was_charged
        ticket.retry_times = request.retry_times
        end = None
        while end is None:
            ticket.stage = Stage.AT_WIRE
            if not origin.is_open("bot", self.now):
                status = yield from self._wait(ticket)
                if not isinstance(status, Go):
                    return status
                self._judge.decided(self, request)
            yield 0.001
            while self._connections[name] >= self._crawl.connections:
                yield in_line.append
            self._connections[name] += 1
            ticket.stage = Stage.SENDING
            if origin.is_open("bot", self.now) or isinstance(self._status(ticket), Go):
                end = yield from self._send(origin, ticket)
            self._connections[name] -= 1
            if in_line:
                self.after(0, in_line.pop(0))
        return end

    def _send(self, origin, ticket):
        request, ticket.sent_at = ticket.request, self.now
        self._judge.sent(self, request)
        answer = self.fleet.sites[origin.name].answer(request.url, self.now, self._rng)
        if ticket.is_work and not origin.pages.is_failing:
            self._activity.note_busy(self.now + answer.seconds)
        yield answer.seconds
        self._judge.answered(self, request, answer)
        ticket.stage = Stage.ANSWERED
        self.receive(origin, m.Answered(ticket, answer.reply))
        if ticket.has_failed and not self.fleet.rules.is_dry_run:
            request.failed_at = self.now
            request.was_charged |= not ticket.is_try_free
            request.max_retry_times += ticket.is_try_free
        return answer.reply

    # Our own fetches.

    def _get_own(self, origin, url):
        """None if the site was not asked."""
        end = yield from self._download(Request(origin.name, url, "own", max_retry_times=0))
        if isinstance(end, Deny):
            return None if end.cause in ("unreachable", "refusing") else NO_REPLY
        return None if end == "closed" else end

    def _get_witness(self, origin, url):
        self.receive(origin, m.WitnessAnswered((yield from self._get_own(origin, url))))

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
        if fetch is None or (not fetch.good and origin.site and origin.site.block):
            return arrive(as_of=self.now)
        if get.name == "robots.txt" or fetch.good or not (record and record.last_good):
            self.link.add_fetch(key, fetch)
        return arrive(record_after(origin.name, record, fetch), as_of=self.now, is_fetched=True)

    def _fetch(self, origin, get):
        site, url = self.fleet.sites[origin.name], f"{origin.name}/{get.name}"
        if get.name == "robots.txt":
            reply, seconds, _ = site.answer(url, self.now, self._rng)
            yield seconds
        else:
            reply = yield from self._get_own(origin, url)
        return reply and replace(site.fetch_of(get.name, reply, self.now), terms=get.policy.terms)

    # The end.

    def interrupt(self):
        """As Ctrl-C does."""
        self.close = Close(self.now, is_patient=self._crawl.can_keep)
        for name in self.origins:
            self._set_timer(name, self.now)

    @property
    def is_done(self):
        """Whether all that is left has to wait for a resume."""
        if self._in_downloader or self.close != Close():
            return not self._in_downloader
        kept = [
            name
            for name, sleepers in self.sleepers.items()
            if any(sleeper.wait.reason == "resume" for sleeper in sleepers)
        ]
        return sum(len(self._queues[name]) for name in kept) == len(self.unfinished)

    def shut_down(self):
        for origin in self.origins.values():
            self.receive(origin, m.Closing())
        self.link.write()
