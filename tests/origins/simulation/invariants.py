"""What must hold. It goes by what the sites received and answered, and by how each request ended.

1. Nothing forbidden is sent, and nothing on a decision that has expired.
2. Every Crawl-delay and Retry-After is kept, by the fleet as a whole.
3. Each request ends once, and for a true reason. No healthy page is lost to a limiter, to a short
   spell of trouble, or to other pages that are broken. But a worker cannot help it if a limiter's
   allowance goes to a token, a witness or another worker each time.
4. While a request waits, something is due to end that wait. Every crawl ends.
5. A ready origin is not left idle, and no worker keeps the turn from another.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.messages import Deny, Wait
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import DAY, HOUR, MINUTE
from scrapy_rfc9309.origins.reply import Reply
from scrapy_rfc9309.origins.staying import Close
from scrapy_rfc9309.origins.ticket import Stage

from .link import LEASE_SECONDS, READ_LAG, WRITE_LAG
from .sites import FILES, Spell, forbids
from .worker import RETRY_TIMES

# The tolerances. Besides these, a decision lasts while later middlewares have its request, a delay
# that changes counts at its lowest until the next request, and an expired tdmrep.json counts until
# one page has followed it, since it took that page's turn. A wait for the throttle's gap may be sat
# out although a served page has narrowed the gap meanwhile.
EXPIRY_LAG = 0.11  # those who waited for a file get to use it
PAUSE_LAG = WRITE_LAG + READ_LAG  # until a Retry-After reaches another worker
WAKE_LAG = 1.0  # until a kept queue notices that its origin is one dead link among many
IDLE_LAG = 7.0  # the longest wait between two claims, and a turn that was not used
TURNS_IN_A_ROW = 4
LONGEST_STANDSTILL = DAY
MOST_STEPS_IN_A_STANDSTILL = 100_000


class Broken(AssertionError):
    pass


def require(holds, number, words):
    if not holds:
        raise Broken(f"invariant {number}: {words}")


@dataclass
class Traffic:
    """What one site has seen of the fleet."""

    on_wire: dict = field(default_factory=dict)  # each request's worker and delay
    last_end: float = 0.0
    last_paced_end: float = 0.0
    delay: float = 0.0  # the lowest since the last request's turn was claimed
    used_until: float = 0.0  # a request was on its way, or a stopped worker's lease ran
    retry_afters: list = field(default_factory=list)  # of (worker, since, until)
    last_served: dict = field(default_factory=dict)  # for each worker: when, and the last GET
    last_trouble: float = 0.0  # when a healthy page last failed, and not for the limiter
    last_admitted: tuple = (None, "page")  # the worker and the kind of request
    failures: int = 0


class Judge:
    def __init__(self, fleet):
        self._fleet, self._rules, self.traffic = fleet, fleet.rules, defaultdict(Traffic)
        self.is_asking = True  # whether it calls `status` too, which must change nothing
        self._paced, self._passed_over, self._claimed_delay = {}, {}, {}
        self._tdmrep_is_unused, self._steps, self._moved_at = set(), 0, self.now
        self._failed_for = defaultdict(list)  # the cause of each failed try of a request
        self._given_up = set()
        self.ends, self.history, self.seen = {}, [], Counter()

    @property
    def now(self):
        return self._fleet.clock.now

    def _note(self, worker, *what):
        self.history.append((self.now, worker.name, *what))

    def _delay(self, worker, name):
        site, record = worker.origins[name].site, worker.records.get((name, "robots.txt"))
        version = record and record.last_good and record.last_good.version
        delay = min(float(version.split()[1]), self._rules.longest_delay) if version else 0.0
        if site is None:
            return delay
        delay = site.delay if site.delay is not None else delay if site.obey else 0.0
        return max(delay, site.min_delay)

    def received(self, worker, name, event, actions):
        key, traffic = (worker, name), self.traffic[name]
        if actions or not isinstance(event, m.NextInLine | m.LeaseChecked):
            self._note(worker, name, *map(_in_short, (event, *actions)))
        if isinstance(event, m.Released):
            traffic.used_until = max(traffic.used_until, self.now)
        if isinstance(event, m.FileArrived) and event.get.name == "tdmrep.json":
            self._tdmrep_is_unused.add(key)
        for action in actions:
            self.seen[type(action).__name__] += 1
            if isinstance(action, m.ClaimTurn):
                self._claimed_delay[key] = self._delay(*key)
                traffic.delay = min(traffic.delay, self._delay(*key))
            if isinstance(action, m.GivenUp) and isinstance(action.why, Pause):
                require(self._is_hopeless(*key), 3, f"{name} is given up, but is healthy")
                self._given_up.add(key)

    def decided(self, worker, request):
        """It has passed our middleware, or we have made it wait at the wire."""
        name, url, policy = request.origin, request.url, self._rules.policy
        site, robots = worker.origins[name].site, worker.records.get((name, "robots.txt"))
        if self._rules.is_dry_run or (site and not site.obey):
            return
        require(robots and robots.last_good, 1, f"{url} goes without robots.txt")
        require(not forbids(robots.last_good, url), 1, f"robots.txt forbids {url}")
        is_fresh = self.now <= robots.last_good.at + policy.ttl + EXPIRY_LAG
        is_long_outage = self.now >= (robots.outage_since or self.now) + policy.outage_stop
        is_kept = robots.outage_since and (is_long_outage or robots.last_attempt.challenge)
        require(is_fresh or is_kept, 1, f"{url} goes on an expired robots.txt")
        if self._rules.purposes and request.kind != "own":
            tdmrep = worker.records.get((name, "tdmrep.json"))
            require(tdmrep, 1, f"{url} goes although tdmrep.json was never asked for")
            require(not forbids(tdmrep.last_good, url), 1, f"tdmrep.json forbids {url}")
            lasts = policy.ttl if tdmrep.last_attempt.good else 30 * MINUTE
            is_fresh = self.now <= tdmrep.last_attempt.at + lasts + EXPIRY_LAG
            is_unused = (worker, name) in self._tdmrep_is_unused
            require(is_fresh or is_unused, 1, f"{url} goes on an expired tdmrep.json")

    def sent(self, worker, request):
        name, url, now = request.origin, request.url, self.now
        site, traffic = worker.origins[name].site, self.traffic[name]
        self._note(worker, "sends", url, request.kind, request.method)
        require(not self._rules.is_replay, 1, f"{url} is sent in a replay")
        require(not (site and site.block), 1, f"{url} is blocked")
        require(not (site and now < (site.hold_until or 0)), 1, f"{url} is held")
        if self._rules.is_dry_run:
            return
        delay = self._delay(worker, name)
        if kept := min(delay, traffic.delay):
            is_alone = not any(had_delay for _, had_delay in traffic.on_wire.values())
            after = now - traffic.last_paced_end if is_alone else 0.0
            require(after >= kept - 1e-3, 2, f"{url} follows after {after:.2f} s, not {kept}")
        traffic.retry_afters = [one for one in traffic.retry_afters if now < one[2] - 1e-3]
        for asked, since, until in traffic.retry_afters:
            is_news = asked is not worker and now <= since + PAUSE_LAG
            require(is_news, 2, f"{url} is sent {until - now:.2f} s before a Retry-After ends")
        traffic.on_wire[request] = worker, delay
        if delay:
            traffic.delay = min(delay, self._claimed_delay.get((worker, name), delay))
        self._count_turn(worker, name, delay)

    def _count_turn(self, worker, name, delay):
        for (other, waits_for), (_, their_delay, their_gap) in self._paced.items():
            if waits_for == name:
                last, turns = self._passed_over.get((other, name), (None, 0))
                is_as_quick = their_delay > 0 and their_gap <= delay
                turns = turns + 1 if last is worker and is_as_quick else 1
                self._passed_over[other, name] = worker, turns
                is_fair = other is worker or turns <= TURNS_IN_A_ROW
                require(is_fair, 5, f"{worker.name} keeps the turn at {name} from {other.name}")

    def answered(self, worker, request, answer):
        traffic, reply, now = self.traffic[request.origin], answer.reply, self.now
        self._note(worker, "gets", request.url, reply.words, reply.retry_after or "")
        _, had_delay = traffic.on_wire.pop(request, (None, 0))
        if had_delay:
            traffic.last_paced_end = now
        traffic.last_end = now
        if request.url.endswith(FILES):  # whose Retry-After is about that file
            return
        if reply.retry_after:
            seconds = min(reply.retry_after, self._rules.backoff.longest)
            traffic.retry_afters.append((worker, now, now + seconds))
        is_page = request.kind not in ("own", "awaited")
        if is_page:
            self._tdmrep_is_unused.discard((worker, request.origin))
        cause, (taker, taken_for) = answer.cause, traffic.last_admitted
        if cause != "limiter":
            traffic.last_admitted = worker, request.kind
        elif taken_for == "own":
            cause = "chance"
        elif taken_for == "awaited" or taker not in (worker, None):
            cause = "crowded out"
        if cause:
            traffic.failures += 1
            if cause not in ("page", "limiter"):
                traffic.last_trouble = now
            # A site that has not served this worker yet may be dead for all that it can know.
            is_known = worker in traffic.last_served
            self._failed_for[request].append(cause if is_known else "stranger")
        elif is_page:
            _, url = traffic.last_served.get(worker, (now, f"{request.origin}/"))
            traffic.last_served[worker] = now, request.url if request.method == "GET" else url

    def stopped(self, worker):
        self._note(worker, "stops")
        for name, traffic in self.traffic.items():
            traffic.on_wire = {r: sent for r, sent in traffic.on_wire.items() if sent[0] != worker}
            lease = LEASE_SECONDS + 1 + self._claimed_delay.get((worker, name), 0.0)
            traffic.used_until = max(traffic.used_until, self.now + lease)
            # What it had not written yet is lost.
            traffic.retry_afters = [
                (asked, since, until)
                for asked, since, until in traffic.retry_afters
                if asked is not worker or since + WRITE_LAG < self.now
            ]
            self._paced.pop((worker, name), None)

    def ended(self, worker, request, end):
        if isinstance(end, Reply):
            how = "served" if end.status == 200 else "failed"
        else:
            how = end.cause if isinstance(end, Deny) else end
        self._note(worker, "ends", request.url, how)
        require(request not in self.ends, 3, f"{request.url} ends twice")
        self.ends[request], self._steps, self._moved_at = how, 0, self.now
        self.seen[how] += 1
        require(self._is_true(worker, request, how), 3, f"{request.url} should not end as {how}")
        if isinstance(end, Deny):
            is_spared = self._rules.is_dry_run and how != "blocked"
            require(not is_spared, 3, f"a dry run drops {request.url}")
            has_rules = end.case.snapshot.last_good is not None
            is_lost = how == "refusing" or (how == "unreachable" and has_rules)
            can_keep = request.kind == "page" and self._fleet.crawl.can_keep
            is_keepable = is_lost and can_keep and self._rules.holding.timeout
            require(not is_keepable, 3, f"{request.url} could be kept for a resume")

    def _is_true(self, worker, request, how):
        site = worker.origins[request.origin].site
        robots, tdmrep = (worker.records.get((request.origin, file)) for file in FILES)
        is_unreachable = robots and not robots.last_attempt.good
        match how:
            case "blocked":
                return site and site.block
            case "disallowed":
                return robots and forbids(robots.last_good, request.url)
            case "usage":
                return tdmrep and forbids(tdmrep.last_good, request.url)
            case "unreachable":
                return is_unreachable
            case "closed":
                return worker.close != Close()
            case "failed":
                return self._may_fail(request)
            case "refusing":
                return (worker, request.origin) in self._given_up
            case "kept":
                return is_unreachable or (worker, request.origin) in self._given_up
        return True

    def _may_fail(self, request):
        causes = self._failed_for[request]
        if len(causes) <= RETRY_TIMES:  # Scrapy alone would have tried again
            return False
        if request.method == "POST" or self._rules.is_dry_run or not self._rules.backoff.longest:
            return True
        if "crowded out" in causes and len(causes) > 2 * (RETRY_TIMES + 1):
            return True
        # Otherwise a limiter is no reason, and a spell counts once, however often it was met.
        reasons = [cause for cause in causes if cause in ("chance", "stranger")]
        spells = {cause for cause in causes if isinstance(cause, Spell)}
        return "/broken/" in request.url or len(reasons) + len(spells) > 1

    def _is_hopeless(self, worker, name):
        """Whether the site has given a worker good reason to give it up."""
        traffic, timeout = self.traffic[name], self._rules.holding.timeout
        if traffic.failures <= 5:
            return False
        if worker not in traffic.last_served or not timeout:
            return True
        served_at, url = traffic.last_served[worker]
        robots = worker.records.get((name, "robots.txt"))
        # Broken pages are no reason, unless there is no other page to try. Nor is a limiter,
        # unless its window outlasts the user's patience.
        has_no_witness = url.endswith("/") or forbids(robots and robots.last_good, url)
        window = getattr(self._fleet.sites[name].limiter, "seconds", 0)
        is_sick = traffic.last_trouble > served_at or has_no_witness or window > timeout
        return is_sick and self.now >= served_at + timeout

    def before_step(self):
        self._steps += 1
        is_moving = self.now < self._moved_at + LONGEST_STANDSTILL
        require(is_moving and self._steps < MOST_STEPS_IN_A_STANDSTILL, 4, "no request ends")
        for (worker, name), (since, _, gap) in self._paced.items():
            traffic = self.traffic[name]
            idle = self.now - max(since, traffic.used_until, traffic.last_end) - gap
            is_served = idle <= IDLE_LAG or traffic.on_wire
            require(is_served, 5, f"{worker.name} leaves {name} idle for {idle:.1f} s")

    def after_step(self, worker):
        for name, origin in worker.origins.items():
            holder = origin.turn.holder
            is_stuck = holder is not None and holder.stage is Stage.ENDED
            require(not is_stuck, 5, "a request has ended without giving the turn back")
            self._note_pace(worker, name)
            if self.is_asking:
                self._ask_for_sleepers(worker, name)

    def _note_pace(self, worker, name):
        key, delay = (worker, name), self._delay(worker, name)
        waits = [one.wait for one in worker.sleepers[name] if one.wait.reason in ("pace", "turn")]
        if not waits or worker.close != Close():
            self._paced.pop(key, None)
            self._passed_over.pop(key, None)
            return
        # Only a site that has failed is given the throttle's gap, and twice that for a retry.
        found = worker.origins[name].pages.throttle.gap.seconds
        found = max(found, waits[0].gap) if waits[0].gap > delay else found
        gap = max(delay, 2 * found if self.traffic[name].failures else 0.0)
        if key not in self._paced or self._paced[key][1:] != (delay, gap):
            self._paced[key] = self.now, delay, gap

    def _ask_for_sleepers(self, worker, name):
        origin, sleepers = worker.origins[name], worker.sleepers[name]
        wakes_at = worker.wakes_at(name)
        for ticket, wait, _ in sleepers[:1] + sleepers[1:][-1:]:
            require(wakes_at <= wait.until < self.now + 2 * HOUR, 4, "a wait has no end")
            if self._steps % 4 == 0:
                origin.status(ticket, self.now + HOUR)
            is_due = wakes_at <= self.now + WAKE_LAG or (wait.file and wait.file.is_coming)
            is_sitting_out_gap = wait.answer and wakes_at <= self.now + 2 * wait.gap
            # What a cached page needs gets less as robots.txt expires, and no Wake tells of that.
            if not (is_due or is_sitting_out_gap or ticket.request.is_cached):
                has_to_wait = isinstance(origin.status(ticket, self.now), Wait)
                require(has_to_wait, 4, f"{ticket.url} sleeps on after its wait for {wait.reason}")


def _in_short(message):
    match message:
        case m.FileArrived(get, record) if record:
            return f"{get.name}: {record.last_attempt.version or record.last_attempt.outcome}"
        case m.SharePause(pause) | m.PauseShared(pause):
            left = max(pause.until - pause.at, 0)
            return f"{type(message).__name__}({pause.state}, {pause.pauses} failures, {left:.2f} s)"
        case m.SiteChanged() | m.TurnClaimed() | m.ClaimTurn() | m.ReleaseTurn():
            return message
    return type(message).__name__
